//! One version of one component, and its instances.

mod checks;
mod failures;
mod hooks;
mod start;
mod stop;

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use self::failures::Failures;
use self::hooks::Hooks;
pub(crate) use self::start::{NotStarted, Terms};
use crate::component::Options;
use crate::engine::{Common, Run};
use crate::pending::Wait;
use crate::scope::{Call, tracker};
use crate::tree::Slot;
use crate::{
    ComponentState, ComponentStatus, Context, Driver, Error, ErrorKind, Event, EventKind, Instance, OnFailure, Reason,
    Signal, Value,
};

pub(crate) struct Member {
    pub name: String,
    pub options: Options,
    pub slot: Arc<Slot>,
    pub common: Arc<Common>,
    pub driver: Arc<dyn Driver>,
    /// The requests that this version's instances began by themselves.
    pub requests: TaskTracker,
    /// The tasks that replace or bury its instances.
    pub repairs: TaskTracker,
    /// Taken after the engine's lock, never before. No component's value is dropped under it.
    state: Mutex<State>,
}

pub(crate) struct State {
    pub stage: Stage,
    /// Rule 4.
    pub status: Reason,
    pub role: Role,
    pub tenure: Option<Tenure>,
    pub failures: Failures,
    pub last_error: Option<Error>,
    /// How many of its instances are being replaced.
    pub replacing: u32,
    /// How many of those wait for dependents to stop, whose calls must not wait for them in turn.
    pub refusing: u32,
    seats: Vec<Option<Seat>>,
    value: Option<Value>,
    dependencies: HashSet<String>,
    hooks: Hooks,
    listening: bool,
    drained: bool,
    published: ComponentState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Stopped,
    Starting,
    Running,
    /// Being stopped and started again, while its callers wait. The start waits out the delay.
    Suspended {
        since: Instant,
        delay: Duration,
    },
    Stopping,
    Failed,
}

/// Where a version stands in a reload.
#[derive(Clone)]
pub(crate) enum Role {
    Current,
    /// It has yet to take over. The signal fails the reload.
    Candidate(Signal),
    Superseded,
}

/// The time from a component's start to its stop, in which its instances are replaced.
#[derive(Clone)]
pub(crate) struct Tenure {
    pub run: Arc<Run>,
    /// Ends the replacements that back off.
    pub no_retries: Signal,
    /// Ends those that are made at once, which go on through a drain.
    pub no_repairs: Signal,
}

/// The place of one instance, from before its start until it has stopped or been killed.
pub(crate) struct Seat {
    pub context: Context,
    pub standing: Standing,
    pub since: Instant,
    /// Its stop, while that runs or nobody has taken its result.
    pub stop: Option<Call<()>>,
    started: Option<(Arc<dyn Instance>, Value)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Not yet admitted, so a report fails its start.
    Starting,
    Serving,
    /// A replacement is on its way.
    Condemned,
}

impl Seat {
    fn lives(&self) -> bool {
        self.started.is_some() && !self.context.0.died.has_fired()
    }

    fn is_up(&self) -> bool {
        self.standing != Standing::Starting && self.lives() && !self.context.0.stop.has_fired()
    }
}

impl State {
    /// The seat of this very instance, if it still has one.
    pub fn seat(&mut self, context: &Context) -> Option<&mut Seat> {
        let seat = self.seats.get_mut(context.instance() as usize)?.as_mut()?;
        (seat.context.0.id == context.0.id).then_some(seat)
    }

    fn occupied(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().flatten()
    }

    fn component_state(&self) -> ComponentState {
        let stopping = || self.tenure.as_ref().is_none_or(|tenure| tenure.run.stopping.has_fired());
        match self.stage {
            Stage::Stopped => ComponentState::Stopped,
            Stage::Starting => ComponentState::Starting,
            Stage::Running if self.occupied().any(Seat::is_up) => ComponentState::Running,
            Stage::Running if self.replacing > 0 && self.refusing == 0 => ComponentState::Restarting,
            Stage::Running | Stage::Failed => ComponentState::Failed,
            Stage::Suspended { .. } if !stopping() => ComponentState::Restarting,
            Stage::Suspended { .. } | Stage::Stopping => ComponentState::Stopping,
        }
    }
}

/// A member's state, to change. The driver is told what that came to when this is dropped.
pub(crate) struct Editing<'a> {
    driver: &'a dyn Driver,
    state: MutexGuard<'a, State>,
}

impl Deref for Editing<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Editing<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        let now = self.component_state();
        if std::mem::replace(&mut self.published, now) != now {
            self.driver.state_changed(now);
        }
    }
}

/// A component's start or stop, from its `initiated` event to its outcome.
pub(crate) struct Turn<'a> {
    _wait: Option<Wait<'a>>,
    began: Instant,
    announced: bool,
}

impl Member {
    pub fn new(
        name: String,
        driver: Arc<dyn Driver>,
        options: Options,
        slot: Arc<Slot>,
        common: Arc<Common>,
    ) -> Arc<Self> {
        let state = State {
            stage: Stage::Stopped,
            status: Reason::Stopped,
            role: Role::Current,
            tenure: None,
            failures: Failures::new(options.backoff),
            last_error: None,
            replacing: 0,
            refusing: 0,
            seats: (0..options.instances).map(|_| None).collect(),
            value: None,
            dependencies: HashSet::new(),
            hooks: Hooks::default(),
            listening: false,
            drained: true,
            published: ComponentState::Stopped,
        };
        let (requests, repairs) = (tracker(), tracker());
        Arc::new(Self { name, options, slot, common, driver, requests, repairs, state: Mutex::new(state) })
    }

    pub fn edit(&self) -> Editing<'_> {
        Editing { driver: &*self.driver, state: self.state.lock() }
    }

    /// Tells the driver of a change that came from outside the state.
    pub fn publish(&self) {
        drop(self.edit());
    }

    /// Queues an event of this component. A flush must follow, with no lock held.
    pub fn queue(&self, kind: EventKind) {
        self.common.bus.queue(Event::new(&self.name, kind));
    }

    pub fn emit(&self, kind: EventKind) {
        self.common.bus.emit(&self.name, kind);
    }

    pub fn stage(&self) -> Stage {
        self.state.lock().stage
    }

    pub fn is_up(&self) -> bool {
        self.state.lock().published == ComponentState::Running
    }

    pub fn is_candidate(&self) -> bool {
        matches!(self.state.lock().role, Role::Candidate(_))
    }

    /// Whether its dependents must wait before they start again.
    pub fn is_recovering(&self) -> bool {
        let state = self.state.lock();
        matches!(state.stage, Stage::Suspended { .. })
            || (state.replacing > 0 && self.options.on_failure == OnFailure::RestartDependents)
    }

    /// Why a stop would skip it, unless it is running (rules 4 and 26).
    pub fn not_running(&self) -> Option<Reason> {
        let state = self.state.lock();
        match state.status {
            Reason::Started if state.occupied().any(Seat::lives) => None,
            Reason::Started => Some(Reason::Failure),
            status => Some(status),
        }
    }

    pub fn value(&self) -> Option<Value> {
        self.state.lock().value.clone()
    }

    /// Every instance, dead or alive.
    pub fn contexts(&self) -> Vec<Context> {
        self.state.lock().occupied().map(|seat| seat.context.clone()).collect()
    }

    /// The instances that take calls.
    pub fn serving(&self) -> Vec<Context> {
        let state = self.state.lock();
        state.occupied().filter(|seat| seat.is_up()).map(|seat| seat.context.clone()).collect()
    }

    pub fn depend_on(&self, name: &str) {
        let dependencies = &mut self.state.lock().dependencies;
        if !dependencies.contains(name) {
            dependencies.insert(name.to_owned());
        }
    }

    pub fn dependencies(&self) -> Vec<String> {
        self.state.lock().dependencies.iter().cloned().collect()
    }

    /// Counts a restart that began at `began`, and tells of it.
    pub fn restarted(&self, began: Instant) {
        self.slot.restarts.fetch_add(1, Relaxed);
        self.emit(EventKind::ComponentRestarted { duration: began.elapsed() });
    }

    /// Tells of a failure that came with no report: that of a replacement's start, say.
    pub fn failed(&self, error: Error) {
        self.state.lock().last_error = Some(error.clone());
        self.emit(EventKind::ComponentFailed { error });
    }

    pub fn status(&self) -> ComponentStatus {
        let state = self.state.lock();
        ComponentStatus {
            name: self.name.clone(),
            state: state.published,
            critical: self.options.critical,
            instances: state.occupied().filter(|seat| seat.is_up()).count() as u32,
            desired_instances: self.options.instances,
            restarts: self.slot.restarts.load(Relaxed),
            in_flight_requests: self.slot.traffic.in_flight(),
            last_error: state.last_error.clone(),
        }
    }

    /// Rule 20.
    fn timed_out(&self, limit: Duration, doing: &str) -> Error {
        let limit = crate::wording::millis(limit);
        Error::new(ErrorKind::Timeout, format!("The component {} timed out after {limit}ms while {doing}", self.name))
    }
}
