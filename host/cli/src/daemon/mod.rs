//! `run`: loads a system, starts it, and stays with it until the process should end.

mod admin;
mod args;
mod control;
mod dev;
mod plugins;
mod process;
mod progress;
mod reload;
mod signals;
mod status;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::{Event, Status, System};
use cotillion_runtime::{Host, Manifest};
use futures::TryFutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;

use crate::load;
use crate::output::log::Log;
use crate::output::text::short_list;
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
    match outcome {
        Err(error) if error.is::<dev::StartOver>() => Err(dev::start_over().into()),
        outcome => outcome,
    }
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
        Some(path) => Some(ControlSocket::open(path, process.clone())?),
        None => None,
    };
    let admin = match manifest.admin.listen {
        Some(address) => Some(admin::open(address, process.clone()).await?),
        None => None,
    };
    admin.inspect(|address| process.on_event(&Event::listening("admin", *address)));
    tokio::spawn(progress::report(process.clone()));
    tokio::spawn(give_memory_back());
    let watched = process.clone();
    tokio::spawn(async move { systemd::run_watchdog(|| watched.is_healthy()).await });

    systemd::status("loading");
    let loader = process.loader().schedules(!process.args.no_schedules);
    let mut builder = process.args.is_dev.then(dev::Builder::default);
    let load = async {
        match (&process.args.job, &mut builder) {
            (Some(job), _) => loader.load_job(manifest, job).await,
            (None, Some(builder)) => Ok(builder.first_plan(process, &loader).await),
            (None, None) => loader.load(manifest).await,
        }
    };
    let unrun = || {
        process.args.job.as_ref().map_or(Ok(()), |job| Err(anyhow::anyhow!("exiting: {job} has not run to its end")))
    };
    let host = tokio::select! {
        biased;
        () = signals.until_exit(&process.reload_requested) => return unrun(),
        plan = load => Host::new(plan?),
    };
    admin.inspect(|address| host.admin_is_at(*address));
    let system = process.set_host(host.clone());

    // Both operations begin at the call, so the next signal finds them under way.
    if signals.asked_to_stop() {
        drop(system.stop());
    } else if process.args.is_dev && !process.args.once {
        drop(system.start());
    } else {
        drop(system.start_or_exit());
    }
    if process.args.once {
        tokio::spawn(exit_when_warm(system.clone()));
    }
    let job = process.args.job.clone().map(|job| tokio::spawn(run_job(host, job)));
    tokio::select! {
        // A build that is under way ends when this is dropped.
        () = reload::on_request(process, builder), if job.is_none() => Err(dev::StartOver.into()),
        outcome = system.exited() => match (outcome, losses(&system.status())) {
            (Err(error), _) => Err(anyhow::anyhow!("exiting: {error}")),
            (Ok(()), losses) if !losses.is_empty() => Err(anyhow::anyhow!("exiting: the shutdown {}", short_list(&losses))),
            (Ok(()), _) => match job {
                Some(job) => job.await?,
                None => Ok(()),
            },
        },
        () = signals.dispatch(&system, &process.reload_requested) => unrun(),
    }
}

/// The allocator does so only in the course of other work, and after a burst there may be none.
async fn give_memory_back() {
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        mimalloc::collect(true);
    }
}

/// What the last drain left undone for critical components. The system's own result is only that of its stops.
fn losses(status: &Status) -> Vec<String> {
    let is_critical = |name: &String| !status.components.iter().any(|it| it.name == *name && !it.critical);
    let hooks = [&status.drain, &status.shutdown].into_iter().flatten().flat_map(|report| &report.hooks);
    let skipped = hooks.filter(|hook| hook.skipped && is_critical(&hook.component));
    let cut = status.requests.iter().flat_map(|report| &report.cut_in).filter(|name| is_critical(name));
    let skipped = skipped.map(|hook| format!("skipped the hook {} of {}", hook.name, hook.component));
    cut.map(|name| format!("cut requests to {name}")).chain(skipped).collect()
}

async fn exit_when_warm(system: System) {
    // If the start fails, its own exit is under way, and this one joins it.
    _ = system.warmed().await;
    system.exit("once");
}

async fn run_job(host: Host, name: String) -> anyhow::Result<()> {
    let outcome = host.system().warmed().and_then(|()| host.run(&name)).await;
    host.system().exit("job");
    outcome.map_err(|error| anyhow::anyhow!("exiting: {error}"))
}
