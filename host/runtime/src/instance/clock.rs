//! How much of the time that passes is an instance's own, and the calls that are in it.
//!
//! Waiting for a core or for `limits.cpu` is nobody's time, and waiting for a callee is the callee's. While one task of an
//! async instance holds the store, wasmtime does not say which, so that time is divided among all its calls.
//!
//! Only a call that has had to wait comes here, so a quick one costs nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::Summary;

pub(crate) struct Clock(Mutex<State>);

/// What an instance is doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Each of its calls is waiting for something of its own.
    Waiting,
    /// One task is computing or is in a plain import, and the others cannot run.
    Held,
    /// It is waiting for its turn on a core.
    Preempted,
}

struct State {
    /// When the totals were last brought up to date.
    at: Instant,
    phase: Phase,
    /// The whole instance is waiting for a callee.
    is_blocked: bool,
    /// A call's part of the time that has passed, with and without the time that the instance was blocked.
    active: Duration,
    own: Duration,
    /// Its own time since an async instance's event loop last turned.
    unyielded: Duration,
    calls: BTreeMap<u64, Call>,
    last_id: u64,
}

struct Call {
    summary: Summary,
    /// Its own time up to when the instance's was `mark`.
    own: Duration,
    mark: Duration,
    /// How many async imports it is waiting in.
    waits: u32,
    is_overdue: bool,
}

impl State {
    fn advance(&mut self, now: Instant) {
        let passed = now.saturating_duration_since(self.at);
        self.at += passed;
        let part = match self.phase {
            Phase::Waiting => passed,
            Phase::Held => passed / self.calls.len().max(1) as u32,
            Phase::Preempted => return,
        };
        self.active += part;
        if !self.is_blocked {
            self.own += part;
            self.unyielded += if self.phase == Phase::Held { passed } else { Duration::ZERO };
        }
    }

    /// A call that is in progress, with its own time up to date.
    fn call(&mut self, id: u64) -> Option<&mut Call> {
        let call = self.calls.get_mut(&id)?;
        let passed = self.own - std::mem::replace(&mut call.mark, self.own);
        call.own += if call.waits == 0 { passed } else { Duration::ZERO };
        Some(call)
    }
}

impl Clock {
    pub(super) fn new() -> Self {
        let (active, own, unyielded, calls) = Default::default();
        let (at, phase) = (Instant::now(), Phase::Waiting);
        Self(Mutex::new(State { at, phase, is_blocked: false, active, own, unyielded, calls, last_id: 0 }))
    }

    fn now(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock();
        state.advance(Instant::now());
        state
    }

    /// Records a poll that has just ended, if there was one, and what the instance does next.
    pub(super) fn record(&self, poll_began: Option<Instant>, next: Phase) {
        let mut state = self.0.lock();
        if let Some(began) = poll_began {
            state.advance(began);
            state.phase = Phase::Held;
        }
        state.advance(Instant::now());
        state.phase = next;
    }

    /// An async instance's event loop has turned.
    pub(super) fn turned(&self) {
        self.0.lock().unyielded = Duration::ZERO;
    }

    pub(super) fn unyielded(&self) -> Duration {
        self.now().unyielded
    }

    /// It grows by a call's part of the time, which includes that of its callees.
    pub fn active(&self) -> Duration {
        self.now().active
    }

    /// Lists a call until the guard is dropped. All its time so far is its own.
    pub(super) fn enter(&self, summary: Summary) -> Entry<'_> {
        let mut state = self.now();
        state.last_id += 1;
        let (id, own, mark) = (state.last_id, state.at.saturating_duration_since(summary.began), state.own);
        state.calls.insert(id, Call { summary, own, mark, waits: 0, is_overdue: false });
        Entry { clock: self, id }
    }

    /// Says that a call, or with `None` the whole instance, has begun or ended a wait for a callee.
    pub(super) fn set_waiting(&self, call: Option<u64>, is_waiting: bool) {
        let mut state = self.now();
        match call.map(|id| state.call(id)) {
            None => state.is_blocked = is_waiting,
            Some(Some(call)) => call.waits = if is_waiting { call.waits + 1 } else { call.waits - 1 },
            Some(None) => {}
        }
    }

    /// The calls in progress, oldest first, each with whether it is overdue.
    pub(super) fn calls<T>(&self, read: impl Fn(&Summary, bool) -> T) -> Vec<T> {
        self.0.lock().calls.values().map(|call| read(&call.summary, call.is_overdue)).collect()
    }
}

/// A call in progress.
pub(super) struct Entry<'a> {
    clock: &'a Clock,
    /// It is never 0.
    pub id: u64,
}

impl Entry<'_> {
    pub fn own_time(&self) -> Duration {
        self.clock.now().call(self.id).map_or(Duration::ZERO, |call| call.own)
    }

    pub fn set_overdue(&self) {
        self.clock.0.lock().calls.entry(self.id).and_modify(|call| call.is_overdue = true);
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        // What the call holds is dropped after the lock.
        let _call = self.clock.now().calls.remove(&self.id);
    }
}
