//! Draining the instances of one version, stopping them, and killing what is left.

use std::time::Duration;

use super::job::{Outcome, Scope, Work};
use super::version::{Instance, InstanceState, Stage, StopCause};
use super::{Action, Effect, InstanceId, Machine, Phase, Ticket};
use crate::{Error, ErrorKind, EventKind, HookKind, Reason, defaults};

pub(super) struct Retirement {
    cause: StopCause,
    reason: String,
    step: Step,
}

enum Step {
    New,
    DrainHooks(Ticket),
    Draining(Ticket),
    ShutdownHooks(Ticket),
    /// Draining one instance that has been renewed.
    Recalling(Ticket),
    /// Waiting for the repairs of its instances to end.
    Settling,
    /// With the first failure so far.
    Stopping(Option<Error>),
    /// With the result of the stop, or else the reason why there was none.
    Killing(Result<Result<(), Error>, Reason>),
}

impl Retirement {
    pub fn is_stopping(&self) -> bool {
        matches!(self.step, Step::Stopping(_) | Step::Killing(_))
    }

    pub fn is_recalling(&self) -> bool {
        matches!(self.step, Step::Recalling(_))
    }
}

impl Machine {
    pub(super) fn retire(&mut self, scope: Scope, cause: StopCause, reason: &str) {
        if cause != StopCause::Failed {
            self.edit(scope.version).enter(Stage::Retiring(cause));
        }
        let id = self.operation_id();
        self.spawn(id, scope, Work::Retirement(Retirement { cause, reason: reason.to_owned(), step: Step::New }));
    }

    pub(super) fn instance_stopped(&mut self, id: InstanceId, result: Result<(), Error>, lives: bool) {
        if let Some(Instance { state: InstanceState::Stopping, .. }) = self.instance(id) {
            self.set_state(id, InstanceState::Stopped { result, lives });
        }
    }

    pub(super) fn advance_retirement(&mut self, scope: &mut Scope, retirement: &mut Retirement) -> Option<Outcome> {
        let Retirement { cause, reason, step } = retirement;
        let (version, cause) = (scope.version, *cause);
        let (close, leaves) = (cause != StopCause::Restarted, cause.is_final());
        let hooks = |kind| Effect::Hooks(Some(version), kind, reason.clone());
        // The system's own stops have its limit and its overtime, and are told by an interruption when either ends.
        let mut cut = if cause == StopCause::Shutdown { scope.interruption.take() } else { self.cut.clone() };
        loop {
            *step = match step {
                Step::New if cause == StopCause::Failed => {
                    match self.select(scope, |it| matches!(it.state, InstanceState::Draining))[..] {
                        [id] if self.phase != Phase::Stopping => Step::Recalling(self.run(Effect::Recall(id))),
                        _ => self.begin_stops(scope),
                    }
                }
                Step::Recalling(ticket) => {
                    match cut.is_some() || scope.interruption.is_some() {
                        true => self.cancel(*ticket),
                        // Its stop may call what that operation has closed.
                        false if self.versions[&version].lock.is_some() => return None,
                        false => _ = self.result_of(*ticket)?,
                    }
                    self.begin_stops(scope)
                }
                Step::New if cause == StopCause::Shutdown && !self.versions[&version].needs_drain => Step::Settling,
                Step::New if self.versions[&version].tied.iter().any(|it| self.retiring.contains(it)) => return None,
                Step::New => {
                    self.act(Action::SignalDrain { version: Some(version), reason: reason.clone(), leaves });
                    match cause {
                        // Neither has been ready, so nobody needs notice.
                        StopCause::Undone | StopCause::Shutdown => self.begin_drain_of(scope, close, leaves),
                        _ => Step::DrainHooks(self.run(hooks(HookKind::Drain))),
                    }
                }
                Step::DrainHooks(ticket) | Step::Draining(ticket) | Step::ShutdownHooks(ticket) if cut.is_some() => {
                    self.cancel(*ticket);
                    self.act(Action::Cut { version, close });
                    cut.take_if(|_| cause == StopCause::Shutdown);
                    Step::Settling
                }
                Step::DrainHooks(ticket) => {
                    _ = self.result_of(*ticket)?;
                    self.begin_drain_of(scope, close, leaves)
                }
                Step::Draining(ticket) => {
                    _ = self.result_of(*ticket)?;
                    Step::ShutdownHooks(self.run(hooks(HookKind::Shutdown)))
                }
                Step::ShutdownHooks(ticket) => self.result_of(*ticket).map(|_| Step::Settling)?,
                Step::Settling if !self.end_repairs(scope) => return None,
                Step::Settling => match self.versions[&version].not_running() {
                    Some(reason) => {
                        if cause == StopCause::Shutdown && scope.announces {
                            self.emit(version, EventKind::ComponentStopSkipped { reason });
                        }
                        Step::Killing(Err(reason))
                    }
                    None if cause == StopCause::Shutdown && self.is_stop_overdue() => {
                        return Some(Outcome::Aborted);
                    }
                    None => self.begin_stops(scope),
                },
                Step::Stopping(failure) => {
                    let is_over = self.collect_stops(scope, failure);
                    let late =
                        if is_over { None } else { Some(cut.take().or_else(|| self.stop_expiry(scope, cause))?) };
                    let result = late.or(failure.take()).map_or(Ok(()), Err);
                    let is_left_up = self.is_critical(version) && self.instances_in(scope).any(Instance::needs_stop);
                    if is_left_up && cause == StopCause::Shutdown && !self.stop_carries_on() {
                        return Some(self.end_stops(scope, result));
                    }
                    Step::Killing(Ok(result))
                }
                Step::Killing(result) => {
                    self.kill_all(scope)?;
                    if cause != StopCause::Failed {
                        let version = self.edit(version);
                        version.enter(Stage::Stopped);
                        version.status = match result {
                            Ok(Err(_)) => Reason::Failure,
                            Err(reason) if cause == StopCause::Shutdown => *reason,
                            _ => Reason::Stopped,
                        };
                    }
                    return Some(result.clone().map_or(Outcome::Done, |result| self.end_stops(scope, result)));
                }
            };
        }
    }

    fn begin_drain_of(&mut self, scope: &Scope, close: bool, leaves: bool) -> Step {
        self.edit(scope.version).needs_drain = false;
        Step::Draining(self.run(Effect::Drain { version: scope.version, close, leaves }))
    }

    /// Lets no more instances be replaced, and returns whether the replacements under way have ended.
    fn end_repairs(&mut self, scope: &Scope) -> bool {
        let version = self.edit(scope.version);
        let jobs = version.jobs.clone();
        if version.is_supervised {
            version.end_supervision();
            self.wake_replacements();
            jobs.iter()
                .for_each(|job| self.interrupt(*job, &Error::new(ErrorKind::Abort, "The component is stopping")));
        }
        jobs.len() == 1
    }

    fn begin_stops(&mut self, scope: &mut Scope) -> Step {
        let has_stop = self.versions[&scope.version].options.has_stop;
        if scope.announces {
            let missing = EventKind::ComponentStopSkipped { reason: Reason::Missing };
            self.emit(scope.version, if has_stop { EventKind::ComponentStopInitiated } else { missing });
        }
        (scope.began, scope.announces) = (self.now, scope.announces && has_stop);
        for id in self.select(scope, |_| true) {
            let job = Some(self.current);
            let Some(instance) = self.instance(id) else { continue };
            instance.job = job;
            match instance.state {
                // An earlier stop of the system ran out of time, and left this one running.
                InstanceState::Stopping | InstanceState::Stopped { .. } => {}
                _ if has_stop && instance.needs_stop() => {
                    self.set_state(id, InstanceState::Stopping);
                    self.act(Action::Stop(id));
                }
                _ => self.kill(id),
            }
        }
        Step::Stopping(None)
    }

    /// Takes the results of the stops, puts the first error in `failure`, and returns whether all have ended.
    fn collect_stops(&mut self, scope: &Scope, failure: &mut Option<Error>) -> bool {
        for id in self.select(scope, |instance| matches!(instance.state, InstanceState::Stopped { .. })) {
            let Some(Instance { state: InstanceState::Stopped { result, lives }, .. }) = self.instance(id) else {
                continue;
            };
            let (error, lives) = (result.clone().err(), *lives);
            match error {
                None => self.instance_killed(id),
                Some(_) if lives => self.set_state(id, InstanceState::Refused),
                Some(_) => self.kill(id),
            }
            *failure = failure.take().or(error);
        }
        !self.instances_in(scope).any(|instance| matches!(instance.state, InstanceState::Stopping))
    }

    /// Returns the error once the version's own limit, or the one that stands in for it, has run out.
    fn stop_expiry(&mut self, scope: &Scope, cause: StopCause) -> Option<Error> {
        let (system, options) = (self.settings.timeouts.stop, &self.versions[&scope.version].options);
        let (since, limit) = match options.timeouts.stop {
            // However many of these hang, most of the system's limit is left for the others.
            _ if cause == StopCause::Shutdown
                && let Some(patience) = options.patience() =>
            {
                let left = self.stop_deadline().map_or(Duration::MAX, |end| end.saturating_sub(scope.began));
                (scope.began, patience.min(left / 4))
            }
            Some(own) => (scope.began, own),
            None if cause != StopCause::Shutdown => (scope.began, system.unwrap_or(defaults::AWAITED_STOP)),
            None if system.is_some() => return None,
            None if options.is_bounded => (scope.began, defaults::AWAITED_STOP),
            None => (self.bounded?.max(scope.began), defaults::AWAITED_STOP),
        };
        self.reached(since + limit).then(|| self.versions[&scope.version].timed_out(limit, "stopping"))
    }

    /// Returns `Some` once none of the instances is executing.
    fn kill_all(&mut self, scope: &Scope) -> Option<()> {
        for id in self.select(scope, |_| true) {
            self.instance(id)?.job = Some(self.current);
            self.kill(id);
        }
        self.instances_in(scope).next().is_none().then_some(())
    }

    fn end_stops(&mut self, scope: &Scope, result: Result<(), Error>) -> Outcome {
        let (version, duration) = (scope.version, self.now - scope.began);
        match result.clone() {
            Ok(()) if scope.announces => self.emit(version, EventKind::ComponentStopSucceeded { duration }),
            Ok(()) => {}
            Err(error) if scope.announces => {
                self.edit(version).last_error = Some(error.clone());
                self.emit(version, EventKind::ComponentStopFailed { duration, error });
            }
            Err(error) => self.record_failure(version, error),
        }
        result.map_or_else(Outcome::Failed, |()| Outcome::Done)
    }
}
