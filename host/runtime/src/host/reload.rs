//! Changing a running host to a new manifest.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cotillion_lifecycle::{Error, ErrorKind, Event, EventKind};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::loader::Problems;
use super::plan::Previous;
use super::{Host, Plan};
use crate::manifest::{Diagnostic, Manifest};
use crate::plan::Code;

/// A reload that has been pulling or compiling for this long gives way to a newer one.
const SLOW_LOAD: Duration = Duration::from_millis(500);

/// The reading and compiling of a reload's files. One that gives way leaves this to the next, which may want the same.
pub(super) type Loading = AbortOnDropHandle<Result<Vec<Code>, Problems>>;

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
    /// A new version did not start, or a stop or a newer reload came first.
    #[error(transparent)]
    Failed(Error),
}

/// The right to make the next reload, from [`Host::next_reload`].
pub struct Reloading {
    host: Host,
    only: Option<String>,
    turn: OwnedMutexGuard<Option<Loading>>,
}

impl Host {
    /// Changes the running system to match `manifest`, reading every component's file again, or
    /// that of `only` one. Once it has begun, it goes on if the future is dropped. On an error nothing has changed.
    pub async fn reload(&self, manifest: Manifest, only: Option<&str>) -> Result<Reloaded, ReloadError> {
        self.next_reload(only).await.begin(manifest).await
    }

    /// Waits until every earlier reload has switched or failed. Their old versions may still be draining.
    ///
    /// Unless it is of `only` one component, it makes an earlier one fail that is still compiling.
    pub async fn next_reload(&self, only: Option<&str>) -> Reloading {
        let (waiting, weight) = (&self.0.waiting, usize::from(only.is_none()));
        waiting.send_modify(|count| *count += weight);
        let _counted = scopeguard::guard((), |()| waiting.send_modify(|count| *count -= weight));
        Reloading {
            host: self.clone(),
            only: only.map(str::to_owned),
            turn: self.0.reloading.clone().lock_owned().await,
        }
    }
}

impl Reloading {
    /// The host that it is for.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Begins a [reload](Host::reload). The future resolves once the old versions have stopped.
    pub fn begin(self, manifest: Manifest) -> BoxFuture<'static, Result<Reloaded, ReloadError>> {
        let task = tokio::spawn(self.run(manifest));
        task.map(|joined| joined.unwrap_or_else(|error| Err(ReloadError::Failed(Error::component(error))))).boxed()
    }

    async fn run(self, manifest: Manifest) -> Result<Reloaded, ReloadError> {
        let (Self { host, only, mut turn }, began) = (self, Instant::now());
        let old = host.plan();
        let previous = Previous { plan: &old, only: only.as_deref() };
        let refuse = |problems: Problems| {
            for (name, diagnostic) in &problems.0 {
                let (duration, error) = (began.elapsed(), Error::new(ErrorKind::Host, diagnostic.message()));
                host.system().emit(Event::new(name, EventKind::ComponentReloadFailed { duration, error }));
            }
            ReloadError::Refused(problems.into())
        };
        let mut loading = load(previous, &manifest, turn.take()).map_err(refuse)?;
        let mut waiting = host.0.waiting.subscribe();
        let codes = tokio::select! {
            biased;
            loaded = &mut loading => loaded.map_err(|panic| ReloadError::Failed(Error::component(panic)))?,
            () = tokio::time::sleep(SLOW_LOAD).then(|()| waiting.wait_for(|count| *count > 0).map(drop)) => {
                *turn = Some(loading);
                return Err(ReloadError::Failed(Error::new(ErrorKind::Abort, "A newer reload has taken its place")));
            }
        };
        let new = codes
            .and_then(|codes| Plan::new(old.platform.clone(), manifest, &codes, Some(previous)))
            .map_err(refuse)?;
        let (before, after) = (old.versions(), new.versions());
        let changed = after.iter().filter(|(name, id)| before.get(*name) != Some(id)).map(|(name, _)| name.clone());
        let (replaced, added) = changed.partition(|name| before.contains_key(name));
        let removed = before.into_keys().filter(|name| !after.contains_key(name)).collect();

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

fn load(previous: Previous<'_>, manifest: &Manifest, earlier: Option<Loading>) -> Result<Loading, Problems> {
    let running = previous.plan.manifest();
    let refusals = running.reload_refusals(manifest, previous.only);
    Problems(refusals.into_iter().map(|refusal| (running.name.clone(), refusal)).collect()).or(())?;
    let kept = manifest.components.keys().map(|name| Some(previous.untouched(name)?.code.clone())).collect();
    let (platform, manifest) = (previous.plan.platform.clone(), manifest.clone());
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        let _earlier = earlier;
        platform.codes(&manifest, kept).await
    })))
}
