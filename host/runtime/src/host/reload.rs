//! Changing a running host to a new manifest.

use std::sync::Arc;
use std::time::Instant;

use cotillion_lifecycle::{Error, ErrorKind, Event, EventKind};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OwnedMutexGuard;

use super::loader::Problems;
use super::plan::Previous;
use super::{Host, Plan};
use crate::manifest::{Diagnostic, Manifest};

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

/// The right to make the next reload, from [`Host::next_reload`].
pub struct Reloading {
    host: Host,
    turn: OwnedMutexGuard<()>,
}

impl Host {
    /// Changes the running system to match `manifest`, reading every component's file again, or
    /// that of `only` one. Once it has begun, it goes on if the future is dropped. On an error nothing has changed.
    pub async fn reload(&self, manifest: Manifest, only: Option<&str>) -> Result<Reloaded, ReloadError> {
        self.next_reload().await.begin(manifest, only).await
    }

    /// Waits until every earlier reload has switched or failed. Their old versions may still be draining.
    pub async fn next_reload(&self) -> Reloading {
        Reloading { host: self.clone(), turn: self.0.reloading.clone().lock_owned().await }
    }
}

impl Reloading {
    /// The host that it is for.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Begins a [reload](Host::reload). The future resolves once the old versions have stopped.
    pub fn begin(self, manifest: Manifest, only: Option<&str>) -> BoxFuture<'static, Result<Reloaded, ReloadError>> {
        let task = tokio::spawn(self.run(manifest, only.map(str::to_owned)));
        task.map(|joined| joined.unwrap_or_else(|error| Err(ReloadError::Failed(Error::component(error))))).boxed()
    }

    async fn run(self, manifest: Manifest, only: Option<String>) -> Result<Reloaded, ReloadError> {
        let (Self { host, turn }, began) = (self, Instant::now());
        let old = host.plan();
        let new = plan(Previous { plan: &old, only: only.as_deref() }, manifest).await.map_err(|problems| {
            for (name, diagnostic) in &problems.0 {
                let (duration, error) = (began.elapsed(), Error::new(ErrorKind::Host, diagnostic.message()));
                host.system().emit(Event::new(name, EventKind::ComponentReloadFailed { duration, error }));
            }
            ReloadError::Refused(problems.into())
        })?;
        let changed = new.entries.iter().filter(|(_, version)| !old.has(version)).map(|(name, _)| name.clone());
        let (replaced, added) = changed.partition(|name| old.entries.contains_key(name));
        let removed = old.entries.keys().filter(|name| !new.entries.contains_key(*name)).cloned().collect();

        let (steps, system) = (new.steps_after(Some(&old)), host.system().clone());
        drop(old);
        let commit = move || {
            new.take_over();
            let _old = std::mem::replace(&mut *host.0.plan.write(), Arc::new(new));
            drop(turn);
        };
        system.reload(steps, commit).await.map_err(ReloadError::Failed)?;
        Ok(Reloaded { added, replaced, removed })
    }
}

async fn plan(previous: Previous<'_>, manifest: Manifest) -> Result<Plan, Problems> {
    let running = previous.plan.manifest();
    let refusals = running.reload_refusals(&manifest, previous.only);
    Problems(refusals.into_iter().map(|refusal| (running.name.clone(), refusal)).collect()).or(())?;
    let platform = previous.plan.platform.clone();
    let codes = platform.codes(&manifest, |name| Some(previous.untouched(name)?.code.clone())).await?;
    Plan::new(platform, manifest, &codes, Some(previous))
}
