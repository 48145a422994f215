//! One life of the system, from a start to the stop that ends it.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::coop::unconstrained;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::operation::Outcome;
use crate::scope::tracker;
use crate::{Error, Signal};

pub(crate) struct Run {
    pub runtime: Handle,
    /// The start has succeeded.
    pub started: CancellationToken,
    /// The warm-up has ended.
    pub warm: Outcome<()>,
    /// Readiness probes that have passed in a row.
    pub passes: AtomicU32,
    /// The parent of every instance's drain signal.
    pub drain: Signal,
    /// The end of the drain hooks, once they have begun.
    pub drain_hooks: OnceLock<Outcome<()>>,
    /// A stop has begun. Its reason is what interrupted starts are given.
    pub stopping: Signal,
    /// That stop has drained, so no instance is replaced any more.
    pub ending: Signal,
    /// Nobody will try again, so every wait needs a limit (rule 10).
    pub bounded: CancellationToken,
    /// The system's stop limit has run out: kill whatever the stop is waiting for.
    pub cut: Signal,
    /// Replacements, restarts and reloads, which end before the first component is stopped.
    pub tasks: TaskTracker,
    /// Held while a reload switches versions, so that a stop sees the one or the other.
    pub switching: parking_lot::Mutex<()>,
    floor: Mutex<()>,
}

impl Run {
    pub fn new(runtime: &Handle, warm: Outcome<()>) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.clone(),
            started: CancellationToken::new(),
            warm,
            passes: AtomicU32::new(0),
            drain: Signal::new(),
            drain_hooks: OnceLock::new(),
            stopping: Signal::new(),
            ending: Signal::new(),
            bounded: CancellationToken::new(),
            cut: Signal::new(),
            tasks: tracker(),
            switching: parking_lot::Mutex::new(()),
            floor: Mutex::new(()),
        })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(unconstrained(task), &self.runtime);
    }

    /// The right to stop and start whole components, which one task has at a time, after the start.
    /// It is never held through a backoff, so a reload can mend a component that keeps failing.
    pub async fn floor(&self, unless: &Signal) -> Result<MutexGuard<'_, ()>, Error> {
        let granted = async {
            self.started.cancelled().await;
            self.floor.lock().await
        };
        unless.unless_fired(granted).await
    }
}
