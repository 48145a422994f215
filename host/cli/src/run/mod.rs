//! `run`: loads a system, starts it, and stays with it until the process should end.

mod admin;
mod control;
mod events;
mod metrics;
mod narrate;
mod process;
mod reload;
mod signals;
mod status;
mod systemd;
mod timeline;
mod traces;
mod waits;
mod watch;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use cotillion_lifecycle::{Event, System};
use cotillion_runtime::manifest::Reader;
use cotillion_runtime::{Diagnostic, Host, Manifest};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::{CacheArgs, DEFAULT_FILE};
use crate::failure::Failure;
use crate::load;
use crate::log::{self, Log};
use control::ControlSocket;
use process::Process;
use signals::Signals;

#[derive(clap::Args)]
pub struct Args {
    /// A manifest, its folder, or a lone component
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Stop as soon as the system has started
    #[arg(long)]
    once: bool,
    /// Reload when the manifest, or a file that it names, changes
    #[arg(long, conflicts_with = "once")]
    watch: bool,
    /// Append each event to this file as a line of JSON; `-` is stdout
    #[arg(long, value_name = "PATH")]
    events: Option<PathBuf>,
    /// At the exit, draw the start and the shutdown in this SVG file
    #[arg(long, value_name = "PATH")]
    timeline: Option<PathBuf>,
    /// Where a lone component serves HTTP [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    pub log: log::Options,
    #[command(flatten)]
    cache: CacheArgs,
}

impl Args {
    fn manifest(&self) -> Result<Manifest, Diagnostic> {
        let mut manifest = load::manifest(&self.file, &Reader::new())?;
        match self.listen {
            Some(address) if manifest.lone => manifest.components[0].settings.listen = Some(address),
            Some(_) => {
                let error = Diagnostic::new("--listen is for a lone component");
                return Err(error.help("in a manifest, set the component's `listen` key"));
            }
            None => {}
        }
        Ok(manifest)
    }
}

pub fn run(args: Args, log: &Log) -> Result<(), Failure> {
    raise_descriptor_limit();
    let manifest = args.manifest()?;
    load::warn_if_empty(&manifest);
    let process = Arc::new(Process::new(args, &manifest, log)?);
    let outcome = crate::runtime()?.block_on(serve(&process, manifest));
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

async fn serve(process: &Arc<Process>, manifest: Manifest) -> Result<(), Failure> {
    let mut signals = Signals::install(&manifest.shutdown)?;
    let _control = match &manifest.admin.control {
        Some(path) => Some(ControlSocket::open(path, process.clone()).await?),
        None => None,
    };
    let admin = match manifest.admin.listen {
        Some(address) => Some(admin::open(address, process.clone()).await?),
        None => None,
    };
    admin.inspect(|address| process.see(&Event::listening("admin", *address)));
    tokio::spawn(waits::report(process.clone()));
    tokio::spawn(systemd::feed_watchdog(process.clone()));

    systemd::status("loading");
    let loader = process.loader();
    let host = tokio::select! {
        biased;
        () = signals.until_exit(&process.reload_wanted) => return Ok(()),
        plan = loader.load(manifest) => Host::new(plan?),
    };
    admin.inspect(|address| host.admin_is_at(*address));
    let system = process.adopt(host);

    // Both begin at the call, so the next signal finds them under way.
    if signals.asked_to_stop() {
        drop(system.stop());
    } else {
        drop(system.start_or_exit());
    }
    if process.args.once {
        tokio::spawn(exit_when_warm(system.clone()));
    }
    tokio::spawn(reload::when_wanted(process.clone()));
    tokio::select! {
        outcome = system.exited() => outcome.map_err(|error| Failure::Operation(format!("exiting: {error}"))),
        () = signals.steer(&system, &process.reload_wanted) => Ok(()),
    }
}

async fn exit_when_warm(system: System) {
    // If the start fails, its own exit is under way, and this one joins it.
    _ = system.warmed().await;
    system.exit("once");
}
