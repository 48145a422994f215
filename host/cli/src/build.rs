//! Running the `build` commands of a manifest.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, ensure};
use cotillion_runtime::manifest::Build;
use cotillion_runtime::{Diagnostic, Manifest};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use crate::load::{self, SystemArgs};
use crate::output::log::Log;
use crate::output::text;

/// The `build` command.
pub async fn once(args: &SystemArgs, log: &Log) -> anyhow::Result<()> {
    // A build needs none of the secrets.
    let manifest = load::manifest(&args.file, &args.variables.reader()?.skip_secrets())?;
    if all(&manifest).next().is_none() {
        let help = r#"give a component `build = { command = "./build.sh", watch = ["src"] }`"#;
        return Err(Diagnostic::new("no component has a `build` key").help(help).into());
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        outcome = each(all(&manifest), &manifest.folder, log) => outcome,
        _ = async { tokio::select! { it = interrupt.recv() => it, it = terminate.recv() => it } } => {
            Err(anyhow::anyhow!("the build was interrupted"))
        }
    }
}

/// Each component that has a `build` key, with that.
pub fn all(manifest: &Manifest) -> impl Iterator<Item = (&str, &Build)> {
    manifest.components.iter().filter_map(|(name, it)| Some((name.as_str(), it.settings.build.as_ref()?)))
}

/// Runs them in turn, as far as the first that fails. A command that several components share runs once.
pub async fn each<'a>(
    builds: impl Iterator<Item = (&'a str, &'a Build)>,
    folder: &Path,
    log: &Log,
) -> anyhow::Result<()> {
    let mut done = std::collections::HashSet::new();
    for (component, Build { command, .. }) in builds {
        if done.insert(command) {
            let began = Instant::now();
            log.show_activity(component, Some(format!("building {component}")));
            info!(component, "building");
            let outcome = run(component, command, folder).await;
            log.show_activity(component, None);
            outcome.with_context(|| format!("cannot build {component}"))?;
            info!(component, "built in {}", text::duration(began.elapsed()));
        }
    }
    Ok(())
}

/// What it prints goes to the log. Dropping the future ends it, with whatever it has started.
async fn run(component: &str, command: &str, folder: &Path) -> anyhow::Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!("exec 2>&1\n{command}")).current_dir(folder);
    let mut child = shell.stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0).spawn()?;
    let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    let group = scopeguard::guard(group, |group| _ = group.map(|it| kill_process_group(it, Signal::TERM)));
    let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n');
    // A daemon that the build starts may keep the pipe open, so the end of the output is not waited for.
    let relay = tokio::spawn({
        let component = component.to_owned();
        async move {
            while let Ok(Some(line)) = lines.next_segment().await {
                info!(component, "{}", console::strip_ansi_codes(String::from_utf8_lossy(&line).trim_end()));
            }
        }
    });
    let status = child.wait().await?;
    scopeguard::ScopeGuard::into_inner(group);
    _ = tokio::time::timeout(std::time::Duration::from_millis(200), relay).await;
    ensure!(status.success(), "`{command}` ended with {status}");
    Ok(())
}
