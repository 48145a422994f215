//! `deploy systemd`: a unit for the manifest where it is.

use std::path::{Path, PathBuf};

use cotillion_runtime::manifest::{Diagnostic, Manifest, Signal, Wasm};

use super::{grace_seconds, has_privileged_port, plain_variables, system_label, written_folders};
use crate::load::DEFAULT_FILE;

/// `MemoryDenyWriteExecute` is missing on purpose: the host maps the code that it compiles.
const HARDENING: &str = "\
NoNewPrivileges=yes
PrivateDevices=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectKernelLogs=yes
ProtectControlGroups=yes
ProtectClock=yes
RestrictNamespaces=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
LockPersonality=yes
SystemCallArchitectures=native";

#[derive(clap::Args)]
pub struct Args {
    /// The manifest, in the place where the service will read it
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    /// The host's path in the unit [default: this program's]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn render(manifest: &Manifest, args: &Args) -> Result<String, Diagnostic> {
    let name = system_label(manifest)?;
    let binary = args.binary.as_ref().map_or_else(std::env::current_exe, std::path::absolute);
    let binary = path(&binary.map_err(|error| Diagnostic::new(format!("cannot find the host's path: {error}")))?)?;
    // Only in a command's arguments does systemd expand variables.
    let file = path(manifest.path.as_deref().unwrap_or(&args.file))?.replace('$', "$$");
    let shutdown = &manifest.shutdown;
    let Some(kill_signal) = shutdown.exit_on.first() else {
        let error =
            manifest.system_diagnostic("shutdown.exit-on", "no signal ends this host, so systemd would kill it");
        return Err(error.help("add \"SIGTERM\" to `exit-on`"));
    };

    let mut service = vec!["Type=notify".to_owned(), format!("ExecStart={binary} run {file}")];
    if manifest.admin.control.is_some() {
        service.push(format!("ExecReload={binary} ctl --file {file} reload"));
    } else if !shutdown.exit_on.contains(&Signal::Hup) && !shutdown.stop_on.contains(&Signal::Hup) {
        service.push("ExecReload=/bin/kill -HUP $MAINPID".to_owned());
    }
    service.push(format!("Environment=COTILLION_CACHE_DIR=%C/{name}"));
    for (variable, value) in plain_variables(manifest) {
        service.push(format!("Environment={}", quoted(&format!("{variable}={value}"))?));
    }
    let inputs = &manifest.inputs;
    if !inputs.secret_variables.is_empty() {
        let names: Vec<_> = inputs.secret_variables.iter().map(String::as_str).collect();
        let optional = if inputs.secret_variables.is_disjoint(&inputs.required_variables) { "-" } else { "" };
        service.push(format!("# Set these there: {}", names.join(", ")));
        service.push(format!("EnvironmentFile={optional}/etc/cotillion/{name}.env"));
    }
    service.extend([
        format!("KillSignal={kill_signal}"),
        "# The manifest's own timeouts limit the start.\nTimeoutStartSec=infinity".to_owned(),
        format!("TimeoutStopSec={}", grace_seconds(manifest)),
        "WatchdogSec=30\nRestart=on-failure\nRestartSec=5".to_owned(),
    ]);
    // A pull that fails has the same status, and may well work later.
    if !manifest.components.values().any(|it| matches!(it.settings.wasm, Wasm::Oci(_))) {
        service.push("# Status 2 is a bad manifest or component, which a restart does not mend.".to_owned());
        service.push("RestartPreventExitStatus=2".to_owned());
    }
    // systemd takes an existing user of this name, so it must not be one such as `root` or `postgres`.
    let user = format!("cotillion-{name:.21}");
    service.extend([
        format!("\n# To give it files of its own, create this user; systemd then uses that one.\nUser={user}"),
        format!("DynamicUser=yes\nCacheDirectory={name}"),
    ]);
    for folder in written_folders(manifest) {
        service.push(writable(folder)?);
    }
    let capabilities = if has_privileged_port(manifest) { "CAP_NET_BIND_SERVICE" } else { "" };
    service.push(format!("CapabilityBoundingSet={capabilities}\nAmbientCapabilities={capabilities}"));

    Ok(format!(
        "# Save as /etc/systemd/system/{name}.service\n\
         [Unit]\nDescription={name} (cotillion-host)\nWants=network-online.target\nAfter=network-online.target\n\
         # It keeps trying through an outage of any length.\nStartLimitIntervalSec=0\n\n\
         [Service]\n{}\n{HARDENING}\n\n\
         [Install]\nWantedBy=multi-user.target\n",
        service.join("\n")
    ))
}

/// Under `/run` and `/var/lib`, systemd makes the folder and gives it to the service.
fn writable(folder: &Path) -> Result<String, Diagnostic> {
    for (root, setting) in [("/run", "RuntimeDirectory"), ("/var/lib", "StateDirectory")] {
        if let Some(rest) = folder.strip_prefix(root).ok().filter(|rest| rest.file_name().is_some()) {
            return Ok(format!("{setting}={}", path(rest)?));
        }
    }
    // systemd refuses a path with `..` in it.
    Ok(format!("ReadWritePaths={}", path(&folder.canonicalize().unwrap_or_else(|_| folder.to_owned()))?))
}

fn path(path: &Path) -> Result<String, Diagnostic> {
    quoted(path.to_str().ok_or_else(|| Diagnostic::new(format!("the path {} is not UTF-8", path.display())))?)
}

/// One word of a setting, which systemd will take literally.
fn quoted(word: &str) -> Result<String, Diagnostic> {
    if word.contains(char::is_control) {
        return Err(Diagnostic::new(format!("a unit cannot hold {word:?}, which has a control character")));
    }
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-=:".contains(c));
    let escaped = word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    Ok(if is_plain { escaped } else { format!("\"{escaped}\"") })
}
