//! Changing a running host to a new manifest.

use std::sync::Arc;
use std::time::Instant;

use cotillion_lifecycle::{Error, ErrorKind, Event, EventKind};

use crate::loader::Problems;
use crate::version::Version;
use crate::{Diagnostic, Host, Manifest, Plan};

/// What a reload touched, by name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reloaded {
    /// Components that are new.
    pub added: Vec<String>,
    /// Those that had changed, or kept a resource of one that had.
    pub replaced: Vec<String>,
    /// Those that are gone.
    pub removed: Vec<String>,
}

/// Why a reload changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// The manifest or a component was refused before anything started.
    #[error(transparent)]
    Refused(Diagnostic),
    /// A new version did not start, or a stop came first.
    #[error(transparent)]
    Failed(Error),
}

/// The running plan, to a plan that is to follow it.
#[derive(Clone, Copy)]
pub(crate) struct Previous<'a> {
    pub plan: &'a Plan,
    pub only: Option<&'a str>,
}

impl<'a> Previous<'a> {
    /// The running version of a component whose changes are to be left for another reload.
    pub fn untouched(self, name: &str) -> Option<&'a Arc<Version>> {
        self.plan.version(name).filter(|_| self.only.is_some_and(|only| only != name))
    }
}

pub(crate) async fn run(host: Host, manifest: Manifest, only: Option<String>) -> Result<Reloaded, ReloadError> {
    let _one_at_a_time = host.0.reloading.lock().await;
    let (began, old) = (Instant::now(), host.plan());
    let new = match plan(Previous { plan: &old, only: only.as_deref() }, manifest).await {
        Ok(new) => Arc::new(new),
        Err(problems) => {
            for (name, diagnostic) in &problems.0 {
                let error = Error::new(ErrorKind::Host, diagnostic.message());
                host.system()
                    .emit(Event::new(name, EventKind::ComponentReloadFailed { duration: began.elapsed(), error }));
            }
            return Err(ReloadError::Refused(problems.into()));
        }
    };

    let mut reloaded = Reloaded::default();
    let mut handovers = Vec::new();
    for version in new.versions() {
        match old.version(version.name()) {
            None => reloaded.added.push(version.name().to_owned()),
            Some(running) if Arc::ptr_eq(running, version) => {}
            Some(running) => {
                reloaded.replaced.push(version.name().to_owned());
                handovers.push(running.hand_over_to(version));
            }
        }
    }
    let gone = old.versions().map(|version| version.name()).filter(|name| new.version(name).is_none());
    reloaded.removed.extend(gone.map(str::to_owned));

    let steps = new.steps_after(Some(&old));
    let commit = {
        let host = host.clone();
        move || {
            new.take_over();
            *host.0.plan.write() = new;
            drop(handovers);
        }
    };
    host.system().reload(steps, commit).await.map_err(ReloadError::Failed)?;
    Ok(reloaded)
}

async fn plan(previous: Previous<'_>, manifest: Manifest) -> Result<Plan, Problems> {
    let mut problems = Problems::default();
    let running = previous.plan.manifest();
    for refusal in running.reload_refusals(&manifest, previous.only) {
        problems.add(&running.name, refusal);
    }
    problems.or(())?;
    let platform = previous.plan.platform.clone();
    let programs = platform.programs(&manifest, |name| Some(previous.untouched(name)?.program.clone())).await?;
    Plan::new(platform, manifest, &programs, Some(previous))
}
