//! What is known of one member. This is all that an idle one costs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Instant;

use cotillion_lifecycle::Error;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use tokio::sync::{Notify, oneshot};

use super::folder::Stamp;
use super::run::Running;
use crate::component::Component;
use crate::instance::Definition;
use crate::program::Name;
use crate::telemetry::Journal;

/// Where a member of a plugin set is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginState {
    /// It has no instance. The next call starts one.
    #[default]
    Idle,
    /// It is being compiled or started.
    Starting,
    /// It takes calls.
    Running,
    /// It has no version that starts.
    Failed,
    /// Its settings have `enabled = false`.
    Disabled,
}

impl PluginState {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        ["idle", "starting", "running", "failed", "disabled"][self as usize]
    }
}

pub(super) struct Member {
    /// Within its set.
    pub name: String,
    pub component: Arc<Component>,
    pub journal: Arc<Journal>,
    /// Held while it is started, replaced or stopped.
    pub turn: tokio::sync::Mutex<()>,
    /// Is notified of each change to its record.
    pub changed: Notify,
    /// When its latest call came, in milliseconds since its set was made.
    pub used: AtomicU64,
    /// How many calls are waiting for its start.
    pub waiting: AtomicU32,
    is_open: AtomicBool,
    /// Its set's, which each change adds to.
    generation: Arc<AtomicU64>,
    /// No event is emitted under it.
    record: Mutex<Record>,
}

#[derive(Default)]
pub(super) struct Record {
    pub state: PluginState,
    /// Its files, as they were when they were last acted on. It has none until its first upload has started.
    pub stamp: Stamp,
    /// Those files were refused, or are still being tried, so a start takes the last good version.
    pub is_suspect: bool,
    /// It should be started even if nothing calls it, to learn whether it can be.
    pub wants_trial: bool,
    /// Whether `plugin_added` has been emitted.
    pub is_announced: bool,
    /// How many members had its name before it.
    pub generation: Option<u64>,
    /// The digest and the exports of the version that takes its calls, once they have been read.
    pub version: Option<(String, Vec<Name>)>,
    pub running: Option<Running>,
    /// Why its latest install or start failed.
    pub error: Option<Error>,
    /// The same, or any later crash.
    pub last_failure: Option<Error>,
    /// How many starts have failed in a row, and when to try another.
    pub failures: u32,
    pub retry: Option<Instant>,
    /// For each change that has been accepted and has not ended, the digest that it installs.
    pub changes: VecDeque<Option<String>>,
    /// Resolves when the last of those has ended.
    pub last_change: Option<oneshot::Receiver<()>>,
    /// How many of them will disable or remove it. It takes no calls meanwhile.
    pub closings: u32,
    /// The digests that the compile cache may hold for its sake.
    pub cached: Vec<String>,
}

impl Record {
    /// The files that it knows of, and whether they are suspect.
    pub fn trust(&self) -> (Stamp, bool) {
        (self.stamp, self.is_suspect)
    }

    pub fn note_cached(&mut self, digests: impl IntoIterator<Item = String>) {
        self.cached.extend(digests);
        self.cached.sort_unstable();
        self.cached.dedup();
    }

    pub fn is_due(&self) -> bool {
        self.retry.is_some_and(|at| at <= Instant::now())
    }

    /// As callers see it.
    pub fn shown_state(&self) -> PluginState {
        if self.closings > 0 { PluginState::Disabled } else { self.state }
    }
}

impl Member {
    pub fn new(name: &str, record: Record, generation: &Arc<AtomicU64>) -> Arc<Self> {
        let (component, journal, turn, changed, used, waiting, is_open) = Default::default();
        let (name, generation, record) = (name.to_owned(), generation.clone(), record.into());
        Arc::new(Self { name, component, journal, turn, changed, used, waiting, is_open, generation, record })
    }

    /// For reading. Make changes with [`update`](Self::update).
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Record) -> T) -> T {
        let mut record = self.record.lock();
        let output = change(&mut record);
        self.is_open.store(record.shown_state() == PluginState::Running, SeqCst);
        self.generation.fetch_add(1, SeqCst);
        drop(record);
        self.changed.notify_waiters();
        output
    }

    /// Changes its state if that is `from`, and returns whether it was.
    pub fn shift(&self, from: PluginState, to: PluginState) -> bool {
        self.update(|record| (record.state == from).then(|| record.state = to).is_some())
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// The version that takes its calls, if it has an instance.
    #[inline]
    pub fn serving(&self) -> Option<Arc<Definition>> {
        self.is_open().then(|| self.component.serving()).flatten()
    }

    pub fn note_failure(&self, error: &Error) {
        self.journal.add(&format!("failed: {}", error.details()));
        self.record().last_failure = Some(error.clone());
    }
}
