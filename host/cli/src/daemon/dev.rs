//! `dev`: building what has changed before each load.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use cotillion_runtime::manifest::Build;
use cotillion_runtime::{Diagnostic, Loader, Manifest, Plan};
use futures::future::OptionFuture;
use tracing::{Level, error, info};

use super::process::Process;
use super::watch::{Snapshot, Watcher};
use crate::build;

/// For each component: the command that last built it, and its sources as they were just before.
#[derive(Default)]
pub struct Builder(HashMap<String, (Build, Snapshot)>);

impl Builder {
    /// Loads the first plan. There is no version to fall back on yet, so a failure waits for the next edit.
    pub async fn first_plan(&mut self, process: &Process, loader: &Loader) -> Plan {
        loop {
            self.catch_up(process).await;
            let load = async { loader.load(process.args.manifest()?).await };
            match load.await {
                Ok(plan) => {
                    let warnings = Diagnostic::merge(plan.warnings().iter().cloned());
                    warnings.iter().for_each(|it| process.log.diagnostic(Level::WARN, it));
                    return plan;
                }
                Err(diagnostic) => process.log.diagnostic(Level::ERROR, &diagnostic),
            }
            info!("waiting for a change");
            OptionFuture::from(process.watcher.as_ref().map(Watcher::changed)).await;
        }
    }

    /// Builds each component whose sources have changed since it last built. Returns false if a build has failed.
    pub async fn catch_up(&mut self, process: &Process) -> bool {
        // The load that follows reports a bad manifest.
        let (Ok(manifest), Some(watcher)) = (process.args.manifest(), &process.watcher) else { return true };
        watcher.add(&manifest);
        let now = sources(&manifest);
        watcher.set_sources(now.values().map(|(_, sources)| sources.clone()).collect());
        let stale = build::all(&manifest).filter(|(name, _)| self.0.get(*name) != now.get(*name));
        let built = build::each(stale.collect::<Vec<_>>().into_iter(), &manifest.folder, &process.log).await;
        // What the builds wrote is about to be loaded, so it is no reason for another reload.
        watcher.accept_code(&manifest);
        built.map(|()| self.0 = now).inspect_err(|error| error!("{error:#}")).is_ok()
    }
}

fn sources(manifest: &Manifest) -> HashMap<String, (Build, Snapshot)> {
    build::all(manifest).map(|(name, it)| (name.to_owned(), (it.clone(), Snapshot::of(&it.watch)))).collect()
}

/// Ends the daemon when an edit follows a failed start.
#[derive(Debug, thiserror::Error)]
#[error("starting over")]
pub struct StartOver;

/// Replaces this process with a new run of the same command. Returns only why it could not.
pub fn start_over() -> io::Error {
    env::current_exe().map_or_else(|error| error, |program| Command::new(program).args(env::args_os().skip(1)).exec())
}
