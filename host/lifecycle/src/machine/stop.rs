//! The drain and the stop of the whole system, and the exit.

use std::collections::HashSet;
use std::time::Duration;

use super::job::{Job, Outcome, Work};
use super::start::{StartRequest, aborted, timed_out};
use super::version::StopCause;
use super::{Action, Effect, Machine, Milestone, Phase, Rollback, START, STOP, Ticket, Time, not_running};
use crate::order::{Direction, Failure, Next, Walk};
use crate::{DrainPhase, Error, ErrorKind, EventKind, HookKind, OnStopFailure, Reason, defaults};

pub(super) struct Stop {
    step: Step,
    reason: String,
    began: Time,
    tickets: Vec<Ticket>,
    /// The callers of a start that this stop interrupted or rolls back, and the error that they get after it.
    pub failed_start: Option<(Vec<Ticket>, Error)>,
    /// What interrupted starts and reloads are given.
    interruption: Error,
    /// Whether it kills a component that fails to stop, where an ordinary stop halts.
    carries_on: bool,
    /// When the system's limit began to run.
    limited: Option<Time>,
    /// One for the system's limit, and a second for the overtime that the rest share after it.
    timeouts: Vec<Failure>,
    /// When starts and replacements are killed, so that the components' own stops still fit in the longest shutdown.
    cutoff: Option<(Time, Duration)>,
}

enum Step {
    DrainHooks,
    FlipWindow(Time),
    Requests(Ticket),
    ShutdownHooks(Ticket),
    /// Waiting for the start, and for replacements.
    Settling,
    /// With the positions that were skipped before the walk began.
    Stopping(Walk, HashSet<usize>),
    /// Killing so many components that there was no time left to stop.
    Abandoning(Option<Failure>, usize),
}

impl Machine {
    pub(super) fn ask_to_drain(&mut self, ticket: Ticket, reason: &str) {
        match (self.phase, &self.drain_hooks.0, &mut self.stop) {
            (Phase::Running | Phase::Draining | Phase::Stopping, Milestone::Passed, _) => self.reply([ticket], &Ok(())),
            (Phase::Running | Phase::Draining, ..) => {
                self.drain_hooks.1.push(ticket);
                self.begin_drain(reason);
            }
            (_, _, Some(stop)) => stop.tickets.push(ticket),
            _ => self.reply([ticket], &Err(not_running())),
        }
    }

    pub(super) fn ask_to_stop(&mut self, ticket: Ticket, reason: &str) {
        self.refuse_next_start(aborted(&[]));
        self.ensure_stop(reason).tickets.push(ticket);
    }

    pub(super) fn begin_exit(&mut self, reason: &str, error: Option<Error>) {
        let earlier = self.exit.take();
        let joins = earlier.is_some();
        self.exit = Some(earlier.unwrap_or(Ok(())).and(error.map_or(Ok(()), Err)));
        if !joins {
            self.refuse_next_start(aborted(&[]));
            self.ensure_last_stop(reason, self.settings.on_stop_failure == OnStopFailure::Continue);
        }
    }

    pub(super) fn restart_system(&mut self, name: String, delay: Duration) {
        self.ensure_last_stop("restart", true);
        self.next.get_or_insert(StartRequest::new(Rollback::Recover(name), delay, true));
    }

    /// Sees to a stop that nobody will try again, and which must therefore end.
    fn ensure_last_stop(&mut self, reason: &str, carry_on: bool) {
        self.ensure_stop(reason).carries_on |= carry_on;
        let (now, time) = (self.now, self.shutdown_time());
        let allowed = if self.phase == Phase::Draining { time.longest() - time.stops } else { time.awaited_start };
        self.ensure_stop(reason).cutoff.get_or_insert((now + allowed, allowed));
        self.bound();
    }

    pub(super) fn bound(&mut self) {
        self.bounded.get_or_insert(self.now);
        self.wake(STOP);
        self.wake_all();
    }

    /// Returns the stop that is under way, or a new one.
    pub(super) fn ensure_stop(&mut self, reason: &str) -> &mut Stop {
        let stop = self.stop.take().unwrap_or_else(|| self.begin_stop(reason));
        self.stop.insert(stop)
    }

    fn begin_stop(&mut self, reason: &str) -> Stop {
        let interruption = self.abort_start().unwrap_or(Error::new(ErrorKind::Abort, "The system is stopping"));
        self.emit_for_system(EventKind::SystemStopInitiated);
        if let Milestone::UnderWay(ticket) = self.warm_up.0 {
            self.cancel(ticket);
        }
        let waiting = std::mem::take(&mut self.warm_up.1);
        self.reply(waiting, &Err(interruption.clone()));
        self.interrupt_reload(&interruption);
        let mut stop = Stop {
            step: Step::DrainHooks,
            reason: reason.to_owned(),
            began: self.now,
            tickets: Vec::new(),
            failed_start: None,
            interruption,
            carries_on: false,
            limited: None,
            timeouts: Vec::new(),
            cutoff: None,
        };
        if self.phase == Phase::Running {
            self.phase = Phase::Draining;
            self.begin_drain(reason);
        } else {
            stop.step = self.end_drain(&mut stop);
        }
        self.wake(STOP);
        self.wake_replacements();
        stop
    }

    fn begin_drain(&mut self, reason: &str) {
        if let Milestone::Ahead = self.drain_hooks.0 {
            self.act(Action::SignalDrain { version: None, reason: reason.to_owned(), leaves: true });
            self.emit_for_system(EventKind::SystemDraining { reason: reason.to_owned() });
            self.drain_hooks.0 = Milestone::UnderWay(self.run_for_all(HookKind::Drain, reason));
        }
    }

    pub(super) fn end_drain_hooks(&mut self) {
        let (_, tickets) = std::mem::replace(&mut self.drain_hooks, (Milestone::Passed, Vec::new()));
        self.reply(tickets, &Ok(()));
        self.wake(STOP);
    }

    /// Nothing needs to serve any more, so nothing starts unless another component's stop may need it.
    fn end_drain(&mut self, stop: &mut Stop) -> Step {
        (self.phase, stop.limited) = (Phase::Stopping, Some(self.now));
        self.interrupt_jobs(&stop.interruption, |machine, Job { scope, work }| match work {
            Work::Launch(_) if scope.parent.0 != START && scope.index.is_none() => {
                !(machine.is_critical(scope.version) && machine.has_running_dependents(scope.version))
            }
            Work::Retirement(retirement) => retirement.is_recalling(),
            _ => true,
        });
        self.wake_replacements();
        Step::Settling
    }

    pub(super) fn advance_stop(&mut self) {
        let Some(mut stop) = self.stop.take() else { return };
        self.time_stop(&mut stop);
        match self.take_steps(&mut stop) {
            Some(failure) => self.end_stop(stop, failure),
            None => self.stop = Some(stop),
        }
    }

    /// Returns `Some` when the stop is over.
    fn take_steps(&mut self, stop: &mut Stop) -> Option<Option<Failure>> {
        loop {
            stop.step = match &mut stop.step {
                Step::DrainHooks if !matches!(self.drain_hooks.0, Milestone::Passed) => return None,
                Step::DrainHooks if self.exit.is_some() && !self.settings.flip_window.is_zero() => {
                    Step::FlipWindow(self.now)
                }
                Step::DrainHooks => Step::Requests(self.run(Effect::DrainAll)),
                Step::FlipWindow(began) if !self.reached(*began + self.settings.flip_window) => return None,
                Step::FlipWindow(began) => {
                    let (phase, duration) = (DrainPhase::FlipWindow, self.now - *began);
                    self.emit_for_system(EventKind::DrainPhaseFinished { phase, duration, timed_out: false });
                    Step::Requests(self.run(Effect::DrainAll))
                }
                Step::Requests(ticket) => {
                    _ = self.result_of(*ticket)?;
                    Step::ShutdownHooks(self.run(Effect::Hooks(None, HookKind::Shutdown, stop.reason.clone())))
                }
                Step::ShutdownHooks(ticket) => {
                    _ = self.result_of(*ticket)?;
                    self.versions.values_mut().for_each(|version| version.needs_drain = false);
                    // This sets the timer of the system's limit.
                    self.wake(STOP);
                    self.end_drain(stop)
                }
                Step::Settling if self.start.is_some() || self.is_replacing() => return None,
                Step::Settling => {
                    let versions = self.tree.versions.iter().enumerate().rev();
                    let idle: Vec<_> =
                        versions.filter_map(|(at, id)| Some((at, self.versions[id].not_running()?))).collect();
                    idle.iter().for_each(|(position, reason)| self.skip_stop(*position, *reason));
                    let skipped = idle.into_iter().map(|(position, _)| position).collect();
                    Step::Stopping(Walk::new(&self.tree.order.root, Direction::Stop), skipped)
                }
                Step::Stopping(..) => self.stop_components(stop)?,
                Step::Abandoning(failure, left) => {
                    *left -= self.ended_jobs().count();
                    return (*left == 0).then(|| failure.take());
                }
            };
        }
    }

    /// Returns the next step once the walk is over.
    fn stop_components(&mut self, stop: &mut Stop) -> Option<Step> {
        let (is_overdue, tree) = (stop.is_overdue(), self.tree.clone());
        let Stop { step: Step::Stopping(walk, skipped), timeouts, carries_on, reason, .. } = stop else { return None };
        for (position, outcome) in self.ended_jobs() {
            let version = &self.versions[&tree.versions[position]];
            match outcome {
                Outcome::Aborted => walk.leave_out(position),
                _ if !version.options.critical => walk.finish(position, None),
                // The system's timeout is one error, however many stops it ends.
                Outcome::Failed(error) if !timeouts.iter().any(|it| it.error.message() == error.message()) => {
                    // Halting is for the sake of a next try, and one that died in its stop can have none.
                    let halts = version.not_running().is_none() || self.exit.is_some();
                    walk.finish(position, Some(Failure { names: vec![version.name.clone()], error, halts }));
                }
                _ => walk.finish(position, None),
            }
        }
        while let Some(next) = walk.next(is_overdue, *carries_on) {
            match next {
                Next::Skip(position) if skipped.contains(&position) => {}
                Next::Skip(position) => self.skip_stop(position, Reason::Failure),
                Next::Visit(position) => {
                    let scope = self.scope(tree.versions[position], None, position, !skipped.contains(&position));
                    self.retire(scope, StopCause::Shutdown, reason);
                }
            }
        }
        let (failure, unreached) = walk.outcome()?;
        unreached.iter().filter(|at| !skipped.contains(at)).for_each(|at| self.skip_stop(*at, Reason::Timeout));
        let abandoned = if *carries_on { unreached } else { Vec::new() };
        for version in abandoned.iter().map(|position| tree.versions[*position]) {
            self.act(Action::Cut { version, close: true });
            (self.edit(version).status, self.edit(version).needs_drain) = (Reason::Timeout, false);
            self.retire(self.scope(version, None, 0, false), StopCause::Shutdown, reason);
        }
        Some(Step::Abandoning(failure, abandoned.len()))
    }

    fn skip_stop(&mut self, position: usize, reason: Reason) {
        self.emit(self.tree.versions[position], EventKind::ComponentStopSkipped { reason });
    }

    fn time_stop(&mut self, stop: &mut Stop) {
        let overtimes = stop.timeouts.len() as u32;
        if let (Some(since), Some(limit), 0..2) = (stop.limited, self.settings.timeouts.stop, overtimes)
            && let limit = limit + defaults::OVERTIME * overtimes
            && self.reached(since + limit)
        {
            let failure = self.overdue(limit);
            self.interrupt_jobs(&failure.error, |_, job| job.scope.parent.0 == STOP);
            self.cut_short(failure.error.clone());
            stop.timeouts.push(failure);
            self.wake(STOP);
        }
        if let Some((cutoff, allowed)) = stop.cutoff.filter(|_| self.cut.is_none())
            && self.reached(cutoff)
        {
            self.cut_short(self.overdue(allowed).error);
        }
    }

    fn overdue(&self, limit: Duration) -> Failure {
        let (names, verb) = match self.names_in_flight(|work| matches!(work, Work::Launch(_))) {
            starting if starting.is_empty() => (self.names_in_flight(|_| true), "stop"),
            starting => (starting, "start"),
        };
        Failure { error: timed_out("stop", limit, &names, verb), names, halts: true }
    }

    fn cut_short(&mut self, error: Error) {
        self.cut.get_or_insert(error);
        self.wake_all();
    }

    /// Moves on to whatever follows the stop.
    fn end_stop(&mut self, stop: Stop, failure: Option<Failure>) {
        let Stop { mut timeouts, carries_on, reason, began, tickets, failed_start, .. } = stop;
        if timeouts.is_empty() || carries_on {
            timeouts.extend(failure);
        }
        let result = Failure::combine(timeouts, Direction::Stop).map_or(Ok(()), |failure| Err(failure.error));
        let duration = self.now - began;
        self.emit_for_system(match result.clone() {
            Ok(()) => EventKind::SystemStopSucceeded { duration },
            Err(error) => EventKind::SystemStopFailed { duration, error },
        });
        self.reply(tickets, &result);
        failed_start.into_iter().for_each(|(tickets, error)| self.reply(tickets, &Err(error)));

        let is_halted = self.versions.values().any(|version| version.not_running().is_none());
        self.phase = if is_halted { Phase::Halted } else { Phase::Stopped };
        (self.warm_up.0, self.drain_hooks.0, self.cut) = (Milestone::Ahead, Milestone::Ahead, None);
        (self.bounded, self.is_awaited) = (None, false);
        for version in self.versions.values_mut().filter(|_| !is_halted) {
            version.status = Reason::Stopped;
            version.dependencies.clear();
        }
        // A reload that was waiting for this goes ahead of the next start. Waking itself drops its timer.
        self.wake_replacements();
        self.woken.extend([STOP, START]);

        let recovers = self.next.as_ref().is_some_and(|next| matches!(next.rollback, Rollback::Recover(_)));
        match (self.exit.take().map(|exit| exit.and(result.clone())), result) {
            (Some(exit), _) => {
                self.exit = Some(exit.clone());
                match is_halted && self.settings.on_stop_failure == OnStopFailure::Continue {
                    // The exit joined this stop too late to keep it from halting.
                    true => self.ensure_last_stop(&reason, true),
                    false => self.act(Action::Exit(exit)),
                }
            }
            (None, Err(error)) if is_halted || !recovers => self.refuse_next_start(error),
            (None, _) => self.next.iter_mut().for_each(|next| next.due = self.now + next.delay),
        }
    }

    pub(super) fn is_stop_overdue(&self) -> bool {
        self.stop.as_ref().is_some_and(Stop::is_overdue)
    }

    /// When the system's limit on the stop under way runs out, with its overtime once that has begun.
    pub(super) fn stop_deadline(&self) -> Option<Time> {
        let stop = self.stop.as_ref()?;
        Some(stop.limited? + self.settings.timeouts.stop? + defaults::OVERTIME * stop.timeouts.len().min(1) as u32)
    }

    pub(super) fn stop_carries_on(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.carries_on)
    }

    pub(super) fn flip_window_began(&self) -> Option<Time> {
        if let Step::FlipWindow(began) = self.stop.as_ref()?.step { Some(began) } else { None }
    }

    /// Whether an exit has yet to serve out its flip window.
    pub(super) fn is_flip_window_ahead(&self) -> bool {
        let is_early = |stop: &Stop| matches!(stop.step, Step::DrainHooks | Step::FlipWindow(_));
        self.exit.is_some() && !self.settings.flip_window.is_zero() && self.stop.as_ref().is_some_and(is_early)
    }
}

impl Stop {
    /// Whether no more components may begin to stop.
    fn is_overdue(&self) -> bool {
        self.timeouts.len() > usize::from(self.carries_on)
    }
}
