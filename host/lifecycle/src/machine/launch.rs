//! Starting the instances of one version: all of them, or none.

use std::time::Duration;

use super::job::{Outcome, Scope, Work};
use super::version::{Instance, InstanceState, Stage, StopCause};
use super::{Action, Effect, InstanceId, Machine, Options, START, Ticket};
use crate::pool::OperationId;
use crate::{Error, ErrorKind, EventKind, Reason, defaults};

pub(super) struct Launch {
    step: Step,
    /// The first failure, which makes the other instances give up too.
    failure: Option<Error>,
    is_aborted: bool,
    /// Its own limit ran out before any abort signal, so whatever its starts do now is too late.
    is_overdue: bool,
}

enum Step {
    Starting,
    Opening(Ticket),
    /// Only in a system that is up. The system's start warms all its components together, afterwards.
    WarmingUp(Ticket),
    /// Stopping the instances that did start.
    Discarding,
}

impl Machine {
    pub(super) fn launch(&mut self, mut scope: Scope) -> OperationId {
        let order = self.versions[&scope.version].order.clone().unwrap_or_else(|| self.tree.order.clone());
        let (id, version_id) = (self.operation_id(), scope.version);
        let version = self.edit(version_id);
        let (options, operation) = (&version.options, version.paused.unwrap_or(scope.parent.0));
        let (has_start, is_abortable, count) = (options.has_start, options.abortable == Some(true), options.instances);
        if scope.index.is_none() {
            version.enter(Stage::Starting);
        }
        if scope.announces {
            let missing = EventKind::ComponentStartSkipped { reason: Reason::Missing };
            self.emit(version_id, if has_start { EventKind::ComponentStartInitiated } else { missing });
        }
        scope.announces &= has_start;
        for index in scope.index.map_or(0..count, |index| index..index + 1) {
            let instance = InstanceId { version: version_id, index, number: index % count, serial: self.ticket().0 };
            let state = InstanceState::Starting { is_abortable, aborted: None };
            self.edit(version_id).slots[index as usize].instance = Some(Instance::new(instance, state, Some(id)));
            self.act(Action::Start { instance, order: order.clone(), operation });
        }
        let launch = Launch { step: Step::Starting, failure: None, is_aborted: false, is_overdue: false };
        self.spawn(id, scope, Work::Launch(launch));
        id
    }

    pub(super) fn set_abortable(&mut self, id: InstanceId, is_abortable: bool) {
        if let Some(Instance { state: InstanceState::Starting { aborted: None, .. }, .. }) = self.instance(id)
            && self.versions[&id.version].options.abortable.is_none()
        {
            self.set_state(id, InstanceState::Starting { is_abortable, aborted: None });
        }
    }

    pub(super) fn instance_started(&mut self, id: InstanceId, result: Result<(), Error>) {
        if let Some(Instance { state: InstanceState::Starting { .. }, .. }) = self.instance(id) {
            match result {
                Ok(()) => self.set_state(id, InstanceState::Started),
                Err(error) => self.fail_launch(id, error, false),
            }
        }
    }

    /// An instance that has not been admitted has failed. After its abort signal, any error counts as giving up.
    pub(super) fn fail_launch(&mut self, id: InstanceId, error: Error, lives: bool) {
        let Some(instance) = self.instance(id) else { return };
        let (job, has_started) = (instance.job, matches!(instance.state, InstanceState::Started));
        let gave_up = matches!(instance.state, InstanceState::Starting { aborted: Some(_), .. });
        if let Some(Work::Launch(launch)) = job.and_then(|job| Some(&mut self.jobs.get_mut(&job)?.work)) {
            launch.is_aborted |= gave_up;
            launch.failure = launch.failure.take().or((!gave_up).then_some(error));
        }
        self.woken.extend(job);
        if !(has_started && lives) {
            self.kill(id);
        }
    }

    pub(super) fn advance_launch(&mut self, scope: &Scope, launch: &mut Launch) -> Option<Outcome> {
        loop {
            if matches!(launch.step, Step::Starting) && !self.await_starts(scope, launch) {
                return None;
            }
            let is_failing = launch.failure.is_some() || launch.is_aborted;
            launch.step = match launch.step {
                Step::Starting if is_failing => self.discard(scope),
                // A start that was interrupted is about to be stopped, and listeners may have closed already.
                Step::Starting if scope.interruption.is_some() => return Some(self.admit(scope)),
                Step::Starting if scope.index.is_none() => Step::Opening(self.run(Effect::Open(scope.version))),
                Step::Starting => self.warm_up_instances(scope),
                Step::Opening(ticket) | Step::WarmingUp(ticket) if is_failing => {
                    self.cancel(ticket);
                    self.discard(scope)
                }
                Step::Opening(ticket) => match self.result_of(ticket)? {
                    Ok(()) if scope.parent.0 == START => return Some(self.admit(scope)),
                    Ok(()) => self.warm_up_instances(scope),
                    Err(error) => {
                        launch.failure = Some(error);
                        self.discard(scope)
                    }
                },
                Step::WarmingUp(ticket) => {
                    // It has started all the same, so one that is interrupted is admitted, to be stopped.
                    match scope.interruption.is_some() || self.cut.is_some() {
                        true => self.cancel(ticket),
                        false => _ = self.result_of(ticket)?,
                    }
                    return Some(self.admit(scope));
                }
                Step::Discarding => {
                    _ = self.ended_jobs().next()?;
                    return Some(self.abandon_launch(scope, launch.failure.take()));
                }
            };
        }
    }

    /// Signals and kills the starts that should end, and returns whether all have.
    fn await_starts(&mut self, scope: &Scope, launch: &mut Launch) -> bool {
        let is_starting = |instance: &Instance| matches!(instance.state, InstanceState::Starting { .. });
        let is_unsignalled = |it: &Instance| matches!(it.state, InstanceState::Starting { aborted: None, .. });
        if self.instances_in(scope).any(is_unsignalled)
            && !launch.is_overdue
            && let Some(error) = self.start_expiry(scope)
        {
            launch.failure.get_or_insert(error);
            launch.is_overdue = true;
        }
        if let Some(error) = self.cut.clone().filter(|_| self.instances_in(scope).any(is_starting)) {
            launch.failure.get_or_insert(error);
        }
        if let Some(reason) = scope.interruption.clone().or(launch.failure.clone()) {
            let Options { abort_grace: grace, critical, .. } = self.versions[&scope.version].options;
            let is_abandoned = !critical
                && scope.interruption.is_some()
                && self.is_stopping()
                && self.instances_in(scope).any(is_starting)
                && self.reached(scope.began + defaults::NOT_CRITICAL);
            for id in self.select(scope, |_| true) {
                let now = self.now;
                let is_over = match self.instance(id).map(|instance| &mut instance.state) {
                    Some(InstanceState::Starting { is_abortable: true, aborted }) => {
                        let (is_new, at) = (aborted.is_none(), *aborted.get_or_insert(now));
                        self.actions.extend(is_new.then(|| Action::Abort(id, reason.clone())));
                        let is_over = self.reached(at + grace) || self.cut.is_some();
                        launch.is_aborted |= is_over;
                        is_over
                    }
                    Some(InstanceState::Starting { .. }) => {
                        launch.is_aborted |= is_abandoned;
                        is_abandoned || launch.is_overdue || self.cut.is_some()
                    }
                    _ => false,
                };
                if is_over {
                    self.kill(id);
                }
            }
        }
        !self.instances_in(scope).any(is_starting)
    }

    /// Returns the error once the version's own limit, or the one that stands in for it, has run out.
    fn start_expiry(&mut self, scope: &Scope) -> Option<Error> {
        let (system, options) = (self.settings.timeouts, &self.versions[&scope.version].options);
        let (since, limit): (_, Duration) = match options.timeouts.start {
            Some(own) => (scope.began, own),
            None if scope.parent.0 != START => (scope.began, system.start.unwrap_or(defaults::AWAITED_START)),
            None if system.stop.is_some() && self.is_stopping() => return None,
            None if options.is_bounded && system.start.is_none() => (scope.began, defaults::AWAITED_START),
            None => (self.bounded?.max(scope.began), defaults::AWAITED_START),
        };
        self.reached(since + limit).then(|| self.versions[&scope.version].timed_out(limit, "starting"))
    }

    fn warm_up_instances(&mut self, scope: &Scope) -> Step {
        Step::WarmingUp(self.run(Effect::WarmUp(self.select(scope, |_| true))))
    }

    fn discard(&mut self, scope: &Scope) -> Step {
        self.retire(self.scope(scope.version, scope.index, 0, false), StopCause::Failed, "");
        Step::Discarding
    }

    fn admit(&mut self, scope: &Scope) -> Outcome {
        for id in self.select(scope, |_| true) {
            let instance = Instance::new(id, InstanceState::Serving { since: self.now }, None);
            let slot = &mut self.edit(id.version).slots[id.index as usize];
            (slot.instance, slot.repair) = (Some(instance), None);
            self.act(Action::Admit(id));
            if scope.interruption.is_none() {
                self.recall_predecessor(id);
            }
        }
        if scope.index.is_none() {
            let version = self.edit(scope.version);
            version.enter(Stage::Serving);
            version.returning = None;
        }
        if scope.announces {
            self.emit(scope.version, EventKind::ComponentStartSucceeded { duration: self.now - scope.began });
        }
        Outcome::Done
    }

    fn abandon_launch(&mut self, scope: &Scope, failure: Option<Error>) -> Outcome {
        let duration = self.now - scope.began;
        let timed_out = scope.interruption.as_ref().is_some_and(|error| error.kind() == ErrorKind::Timeout);
        let reason = if timed_out { Reason::Timeout } else { Reason::Abort };
        let version = self.edit(scope.version);
        version.last_error = failure.clone().or(version.last_error.take());
        if scope.index.is_none() {
            version.enter(Stage::Stopped);
            version.status = if failure.is_some() { Reason::Failure } else { Reason::Abort };
        }
        let (outcome, event) = match failure {
            Some(error) => (Outcome::Failed(error.clone()), EventKind::ComponentStartFailed { duration, error }),
            None => (Outcome::Aborted, EventKind::ComponentStartAborted { reason, duration }),
        };
        if scope.announces {
            self.emit(scope.version, event);
        }
        outcome
    }
}
