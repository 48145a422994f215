//! `run`: loads a system, starts it, and stays with it until the process should end.

mod admin;
mod args;
mod control;
mod process;
mod progress;
mod reload;
mod signals;
mod status;
mod watch;

use std::sync::Arc;

use cotillion_lifecycle::{Event, System};
use cotillion_runtime::{Host, Manifest};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;

use crate::load;
use crate::output::log::Log;
use crate::telemetry::systemd;
pub use args::Args;
use control::ControlSocket;
use process::Process;
use signals::Signals;

pub fn run(args: Args, log: &Log, runtime: &Runtime) -> anyhow::Result<()> {
    raise_descriptor_limit();
    let manifest = args.manifest()?;
    load::warn_if_empty(&manifest);
    let process = Arc::new(Process::new(args, &manifest, log)?);
    let outcome = runtime.block_on(serve(&process, manifest));
    process.close();
    outcome
}

/// The usual soft limit of 1024 is there for programs that use `select`, and would cap the connections.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

async fn serve(process: &Arc<Process>, manifest: Manifest) -> anyhow::Result<()> {
    let mut signals = Signals::install(&manifest.shutdown)?;
    let _control = match &manifest.admin.control {
        Some(path) => Some(ControlSocket::open(path, process.clone()).await?),
        None => None,
    };
    let admin = match manifest.admin.listen {
        Some(address) => Some(admin::open(address, process.clone()).await?),
        None => None,
    };
    admin.inspect(|address| process.on_event(&Event::listening("admin", *address)));
    tokio::spawn(progress::report(process.clone()));
    let watched = process.clone();
    tokio::spawn(async move { systemd::run_watchdog(|| watched.is_healthy()).await });

    systemd::status("loading");
    let loader = process.loader();
    let host = tokio::select! {
        biased;
        () = signals.until_exit(&process.reload_requested) => return Ok(()),
        plan = loader.load(manifest) => Host::new(plan?),
    };
    admin.inspect(|address| host.admin_is_at(*address));
    let system = process.set_host(host);

    // Both operations begin at the call, so the next signal finds them under way.
    if signals.asked_to_stop() {
        drop(system.stop());
    } else {
        drop(system.start_or_exit());
    }
    if process.args.once {
        tokio::spawn(exit_when_warm(system.clone()));
    }
    tokio::spawn(reload::on_request(process.clone()));
    tokio::select! {
        outcome = system.exited() => outcome.map_err(|error| anyhow::anyhow!("exiting: {error}")),
        () = signals.dispatch(&system, &process.reload_requested) => Ok(()),
    }
}

async fn exit_when_warm(system: System) {
    // If the start fails, its own exit is under way, and this one joins it.
    _ = system.warmed().await;
    system.exit("once");
}
