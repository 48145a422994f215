//! One version of a component, and its instances.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::failures::Failures;
use super::{Action, Dependency, InstanceId, Machine, Options, Time};
use crate::model::wording::millis;
use crate::order::Order;
use crate::pool::{OperationId, Route, VersionId};
use crate::{ComponentState, ComponentStatus, Error, ErrorKind, EventKind, OnFailure, Reason};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Stopped,
    Starting,
    Serving,
    /// It still works, for as long as something needs it.
    Retiring(StopCause),
}

/// Why instances are stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StopCause {
    /// They have failed, or their start has. This is of some instances, and the rest are of a whole version.
    Failed,
    /// It, or a successor, will start behind the same listeners.
    Restarted,
    /// Another version has taken its callers.
    Replaced,
    /// A reload has dropped its name.
    Removed,
    /// It is a new version that will not take over.
    Undone,
    /// The system is stopping.
    Shutdown,
}

impl StopCause {
    /// Whether its name goes with it, so that it is the last chance of those who are waiting.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Removed | Self::Shutdown)
    }
}

pub(super) struct Version {
    pub name: String,
    pub options: Options,
    stage: Stage,
    /// What it sees, if it is not in the tree.
    pub order: Option<Arc<Order>>,
    /// `Started`, or else the reason with which a stop skips it.
    pub status: Reason,
    /// One for each instance that it should have. Once any is renewed, each has a twin in a second half.
    pub slots: Vec<Slot>,
    pub dependencies: BTreeMap<String, Dependency>,
    /// The versions that were retiring already when it was replaced, and that cannot work without it.
    pub tied: BTreeSet<VersionId>,
    pub failures: Failures,
    pub last_error: Option<Error>,
    pub restarts: u64,

    /// The replacement that alone may start or stop it.
    pub lock: Option<OperationId>,
    /// The replacement whose calls alone it takes.
    pub paused: Option<OperationId>,
    /// The replacement that will start it again, or start its successor.
    pub returning: Option<OperationId>,
    /// The jobs at work on it.
    pub jobs: BTreeSet<OperationId>,
    /// Whether an instance that fails is replaced.
    pub is_supervised: bool,
    /// How many repairs wait for its dependents to stop, whose calls must not wait for those repairs in turn.
    pub blocked_repairs: u32,
    /// Whether it has served since its requests and shutdown hooks were last seen to.
    pub needs_drain: bool,
    /// Whether the system's start has gone on without waiting for this one's.
    pub is_late: bool,
    route: Route,
}

#[derive(Default)]
pub(super) struct Slot {
    pub instance: Option<Instance>,
    /// The replacement that will fill it again.
    pub repair: Option<OperationId>,
}

pub(super) struct Instance {
    pub id: InstanceId,
    pub state: InstanceState,
    /// The job to wake when its state changes.
    pub job: Option<OperationId>,
    pub renewal: Option<Renewal>,
    /// Its death would be the same failure again.
    pub is_overdue: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Renewal {
    /// Its predecessor still has the twin slot.
    Wanted,
    Begun,
}

pub(super) enum InstanceState {
    /// `aborted` is when its abort signal fired.
    Starting {
        is_abortable: bool,
        aborted: Option<Time>,
    },
    /// It takes no call until the others of its launch have started, and all are warm.
    Started,
    Serving {
        since: Time,
    },
    /// Its successor has taken its callers.
    Draining,
    Stopping,
    /// Its stop has ended, and no job has taken the result.
    Stopped {
        result: Result<(), Error>,
        lives: bool,
    },
    /// Its stop failed. It takes no call, and the next stop tries again.
    Refused,
    Dying,
}

impl Instance {
    pub fn new(id: InstanceId, state: InstanceState, job: Option<OperationId>) -> Self {
        Self { id, state, job, renewal: None, is_overdue: false }
    }

    pub fn is_serving(&self) -> bool {
        matches!(self.state, InstanceState::Serving { .. })
    }

    /// Whether a stop has anything to do for it.
    pub fn needs_stop(&self) -> bool {
        !matches!(self.state, InstanceState::Starting { .. } | InstanceState::Dying)
    }
}

impl Version {
    pub fn new(name: &str, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            stage: Stage::Stopped,
            order: None,
            status: Reason::Stopped,
            slots: (0..options.instances).map(|_| Slot::default()).collect(),
            dependencies: BTreeMap::new(),
            tied: BTreeSet::new(),
            failures: Failures::new(options.backoff),
            last_error: None,
            restarts: 0,
            lock: None,
            paused: None,
            returning: None,
            jobs: BTreeSet::new(),
            is_supervised: false,
            blocked_repairs: 0,
            needs_drain: false,
            is_late: false,
            route: Route::Down,
            options,
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The only place where the stage changes.
    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        match stage {
            Stage::Starting => self.needs_drain = true,
            Stage::Serving => (self.status, self.is_supervised) = (Reason::Started, true),
            Stage::Retiring(_) => {}
            Stage::Stopped => self.end_supervision(),
        }
    }

    /// The repairs that are under way find that their slots are no longer theirs, and end.
    pub fn end_supervision(&mut self) {
        self.is_supervised = false;
        self.slots.iter_mut().for_each(|slot| slot.repair = None);
    }

    pub fn depend_on(&mut self, name: String, how: Dependency) {
        let known = self.dependencies.entry(name).or_insert(how);
        *known = how.max(*known);
    }

    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.slots.iter().filter_map(|slot| slot.instance.as_ref())
    }

    pub fn is_being_repaired(&self) -> bool {
        let is_covered = |index| self.serving_twin(index).is_some();
        (0..).zip(&self.slots).any(|(index, slot)| slot.repair.is_some() && !is_covered(index))
    }

    pub fn twin_of(&self, index: u32) -> u32 {
        (index + self.options.instances) % (2 * self.options.instances)
    }

    pub fn serving_twin(&self, index: u32) -> Option<&Instance> {
        self.slots.get(self.twin_of(index) as usize)?.instance.as_ref().filter(|it| it.is_serving())
    }

    /// Whether another instance is coming to take the place of this one.
    pub fn has_successor_for(&self, index: u32) -> bool {
        let slot = &self.slots[index as usize];
        let is_renewed = slot.instance.as_ref().is_some_and(|it| it.renewal == Some(Renewal::Begun));
        let twin = self.slots.get(self.twin_of(index) as usize);
        slot.repair.is_some() || is_renewed && twin.is_some_and(|twin| twin.repair.is_some())
    }

    /// Whether its dependents must wait for it before they start again.
    pub fn is_recovering(&self) -> bool {
        self.returning.is_some() && self.stage != Stage::Serving
            || self.options.on_failure == OnFailure::RestartDependents && self.is_being_repaired()
    }

    /// Why a stop would skip it, unless it is running.
    pub fn not_running(&self) -> Option<Reason> {
        match self.status {
            Reason::Started if self.instances().any(Instance::needs_stop) => None,
            Reason::Started => Some(Reason::Failure),
            status => Some(status),
        }
    }

    fn state(&self) -> ComponentState {
        match self.stage {
            Stage::Serving if self.instances().any(Instance::is_serving) => ComponentState::Running,
            Stage::Serving if self.blocked_repairs == 0 && self.is_being_repaired() => ComponentState::Restarting,
            Stage::Serving => ComponentState::Failed,
            _ if self.returning.is_some() && !self.is_late => ComponentState::Restarting,
            Stage::Starting => ComponentState::Starting,
            Stage::Retiring(_) => ComponentState::Stopping,
            Stage::Stopped if self.status == Reason::Failure => ComponentState::Failed,
            Stage::Stopped => ComponentState::Stopped,
        }
    }

    /// Returns whom it takes now, if that has changed.
    pub fn new_route(&mut self) -> Option<Route> {
        let can_serve = self.stage == Stage::Starting
            || self.instances().any(Instance::is_serving)
            || self.blocked_repairs == 0 && self.is_being_repaired();
        let route = match (self.stage, self.paused) {
            (_, Some(operation)) if can_serve => Route::Paused(operation),
            (Stage::Retiring(cause), _) if can_serve && !cause.is_final() => Route::Draining,
            _ if can_serve => Route::Open,
            _ if self.returning.is_some() => Route::Draining,
            _ => Route::Down,
        };
        (std::mem::replace(&mut self.route, route) != route).then_some(route)
    }

    pub fn status(&self) -> ComponentStatus {
        ComponentStatus {
            name: self.name.clone(),
            state: self.state(),
            critical: self.options.critical,
            instances: self.instances().filter(|instance| instance.is_serving()).count() as u32,
            desired_instances: self.options.instances,
            restarts: self.restarts,
            in_flight_requests: 0,
            last_error: self.last_error.clone(),
        }
    }

    pub fn timed_out(&self, limit: Duration, doing: &str) -> Error {
        let message = format!("The component {} timed out after {}ms while {doing}", self.name, millis(limit));
        Error::new(ErrorKind::Timeout, message)
    }
}

impl Machine {
    /// This very instance, if it has not ended.
    pub(super) fn instance(&mut self, id: InstanceId) -> Option<&mut Instance> {
        let slot = &mut self.versions.get_mut(&id.version)?.slots[id.index as usize];
        slot.instance.as_mut().filter(|instance| instance.id == id)
    }

    pub(super) fn set_state(&mut self, id: InstanceId, state: InstanceState) {
        let Some(instance) = self.instance(id) else { return };
        instance.state = state;
        let job = instance.job;
        self.edited.insert(id.version);
        self.woken.extend(job);
    }

    pub(super) fn kill(&mut self, id: InstanceId) {
        if self.instance(id).is_some_and(|instance| !matches!(instance.state, InstanceState::Dying)) {
            self.set_state(id, InstanceState::Dying);
            self.act(Action::Kill(id));
        }
    }

    pub(super) fn instance_killed(&mut self, id: InstanceId) {
        if let Some(job) = self.instance(id).map(|instance| instance.job) {
            self.edit(id.version).slots[id.index as usize].instance = None;
            self.woken.extend(job);
        }
    }

    pub(super) fn record_failure(&mut self, version: VersionId, error: Error) {
        self.edit(version).last_error = Some(error.clone());
        self.emit(version, EventKind::ComponentFailed { error });
    }

    pub(super) fn record_restart(&mut self, version: VersionId, began: Time) {
        self.edit(version).restarts += 1;
        self.emit(version, EventKind::ComponentRestarted { duration: self.now - began });
    }
}
