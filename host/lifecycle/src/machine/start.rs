//! The start of the whole system, and its warm-up.

use std::collections::VecDeque;
use std::time::Duration;

use super::job::{Outcome, Work};
use super::{Action, Effect, Machine, Milestone, Phase, START, STOP, Ticket, Time, not_running};
use crate::model::wording::{list, millis};
use crate::order::{Direction, Failure, Next, Walk};
use crate::pool::OperationId;
use crate::{Error, ErrorKind, EventKind, HookKind, Reason, defaults};

/// What the stop after a failed start is.
#[derive(Clone, PartialEq)]
pub(crate) enum Rollback {
    /// An ordinary one.
    Stop,
    /// The process's last.
    Exit,
    /// The first half of another automatic restart, for the sake of the component of this name.
    Recover(String),
}

/// A start that has been asked for.
pub(super) struct StartRequest {
    pub rollback: Rollback,
    /// How long it waits after the stop.
    pub delay: Duration,
    /// When that wait ends, once it has begun.
    pub due: Time,
    pub tickets: Vec<Ticket>,
    pub warm_tickets: Vec<Ticket>,
    is_restart: bool,
}

impl StartRequest {
    pub fn new(rollback: Rollback, delay: Duration, is_restart: bool) -> Self {
        Self { rollback, delay, due: Time::ZERO, tickets: Vec::new(), warm_tickets: Vec::new(), is_restart }
    }
}

pub(super) struct Start {
    request: StartRequest,
    walk: Walk,
    began: Time,
    /// The first of a stop, the system's limit and a report, which fixes the skips' reason and the caller's error.
    interruption: Option<(Reason, Error)>,
    /// The launches of components that are not critical: each one's position, and when the walk goes on without it.
    optional: VecDeque<(OperationId, usize, Time)>,
}

impl Machine {
    pub(super) fn ask_to_start(&mut self, ticket: Ticket, rollback: Rollback) {
        match (self.phase, &mut self.start) {
            _ if self.exit.is_some() => self.reply([ticket], &Err(exiting())),
            (Phase::Starting, Some(start)) => start.request.tickets.push(ticket),
            (Phase::Running, _) => {
                self.emit_for_system(EventKind::SystemStartInitiated);
                for version in self.tree.versions.clone().iter() {
                    self.emit(*version, EventKind::ComponentStartSkipped { reason: Reason::Started });
                }
                self.emit_for_system(EventKind::SystemStartSucceeded { duration: Duration::ZERO });
                self.reply([ticket], &Ok(()));
            }
            (Phase::Halted, _) => {
                let message = "The system cannot start: its last stop failed, and a stop must succeed first";
                self.reply([ticket], &Err(Error::new(ErrorKind::Host, message)));
            }
            _ => {
                self.next.get_or_insert(StartRequest::new(rollback, Duration::ZERO, false)).tickets.push(ticket);
                if !self.is_stopping() {
                    self.begin_start();
                }
            }
        }
    }

    pub(super) fn ask_to_restart(&mut self, ticket: Ticket) {
        match &mut self.start {
            _ if self.exit.is_some() => self.reply([ticket], &Err(exiting())),
            Some(Start { request, interruption: None, .. }) if request.is_restart => request.tickets.push(ticket),
            _ => {
                self.ensure_stop("restart");
                self.next.get_or_insert(StartRequest::new(Rollback::Stop, Duration::ZERO, true)).tickets.push(ticket);
            }
        }
    }

    pub(super) fn ask_if_warm(&mut self, ticket: Ticket) {
        match (self.phase, &mut self.next) {
            (_, Some(next)) => next.warm_tickets.push(ticket),
            (Phase::Running, _) if matches!(self.warm_up.0, Milestone::Passed) => self.reply([ticket], &Ok(())),
            (Phase::New | Phase::Starting | Phase::Running, _) => self.warm_up.1.push(ticket),
            _ => self.reply([ticket], &Err(not_running())),
        }
    }

    pub(super) fn refuse_next_start(&mut self, error: Error) {
        if let Some(StartRequest { tickets, warm_tickets, .. }) = self.next.take() {
            self.reply(warm_tickets.into_iter().chain(tickets), &Err(error));
            self.wake(START);
            self.wake_replacements();
        }
    }

    pub(super) fn begin_start(&mut self) {
        let Some(mut request) = self.next.take() else { return };
        if !matches!(request.rollback, Rollback::Recover(_)) {
            self.versions.values_mut().for_each(|version| version.failures.forget());
        }
        self.warm_up.1.append(&mut request.warm_tickets);
        let walk = Walk::new(&self.tree.order.root, Direction::Start);
        self.start = Some(Start { request, walk, began: self.now, interruption: None, optional: VecDeque::new() });
        (self.phase, self.passes) = (Phase::Starting, 0);
        self.act(Action::Reset);
        self.emit_for_system(EventKind::SystemStartInitiated);
        self.wake(START);
    }

    /// A stop has come. Returns the reason for the abort signals.
    pub(super) fn abort_start(&mut self) -> Option<Error> {
        let starting = self.names_in_flight(|work| matches!(work, Work::Launch(_)));
        let (reason, error) = self.start.as_mut()?.interruption.get_or_insert((Reason::Abort, aborted(&starting)));
        Some(if *reason == Reason::Timeout { error.clone() } else { aborted(&starting) })
    }

    /// A running component has reported a failure.
    pub(super) fn fail_start(&mut self, error: Error) {
        let Some(start) = &mut self.start else { return };
        start.interruption.get_or_insert((Reason::Failure, error));
        if start.request.rollback != Rollback::Stop {
            self.bound();
        }
    }

    pub(super) fn advance_start(&mut self) {
        if let (Phase::Stopped, Some(at)) = (self.phase, self.next.as_ref().map(|next| next.due))
            && self.reached(at)
        {
            return self.begin_start();
        }
        self.time_start();
        let Some(mut start) = self.start.take() else { return };
        let tree = self.tree.clone();
        for (position, outcome) in self.ended_jobs() {
            let (version, names) = (tree.versions[position], vec![tree.order.names[position].clone()]);
            let mut error = if let Outcome::Failed(error) = outcome { Some(error) } else { None };
            if let Some(error) = error.take_if(|_| !self.is_critical(version)).filter(|_| !self.is_stopping()) {
                self.adopt(version, Err(error));
            }
            start.walk.finish(position, error.map(|error| Failure { names, error, halts: true }));
        }
        // However many of them hang, the others have a good part of the system's limit.
        let left = self.settings.timeouts.start.map(|limit| (start.began + limit).saturating_sub(self.now));
        let patience = defaults::NOT_CRITICAL.min(left.unwrap_or(Duration::MAX) / 4);
        loop {
            while let Some(next) = start.walk.next(start.interruption.is_some(), false) {
                match next {
                    Next::Visit(position) => {
                        let version = tree.versions[position];
                        let job = self.launch(self.scope(version, None, position, true));
                        start.optional.extend((!self.is_critical(version)).then_some((
                            job,
                            position,
                            self.now + patience,
                        )));
                    }
                    Next::Skip(position) => self.skip_start(position, Reason::Failure),
                }
            }
            while start.optional.pop_front_if(|(job, ..)| !self.jobs.contains_key(job)).is_some() {}
            let is_late = |(.., end): &mut (_, _, Time)| !self.is_stopping() && self.reached(*end);
            let Some((job, position, _)) = start.optional.pop_front_if(is_late) else { break };
            self.adopt(tree.versions[position], Ok(job));
            start.walk.finish(position, None);
        }
        match start.walk.outcome() {
            Some((failure, unreached)) => self.end_start(start, failure, unreached),
            None => self.start = Some(start),
        }
    }

    /// The system's limit acts as a stop.
    fn time_start(&mut self) {
        let (Phase::Starting, Some(start), Some(limit)) = (self.phase, &self.start, self.settings.timeouts.start)
        else {
            return;
        };
        if self.reached(start.began + limit) {
            let error =
                timed_out("start", limit, &self.names_in_flight(|work| matches!(work, Work::Launch(_))), "start");
            self.interrupt_jobs(&error, |_, job| matches!(job.work, Work::Launch(_)));
            let Some(Start { interruption, request, .. }) = &mut self.start else { return };
            let (first, rollback) =
                (interruption.get_or_insert((Reason::Timeout, error)).1.clone(), request.rollback.clone());
            self.roll_back(rollback, first);
        }
    }

    fn skip_start(&mut self, position: usize, reason: Reason) {
        let version = self.tree.versions[position];
        self.edit(version).status = reason;
        self.emit(version, EventKind::ComponentStartSkipped { reason });
    }

    fn end_start(&mut self, start: Start, failure: Option<Failure>, unreached: Vec<usize>) {
        let Start { request: StartRequest { rollback, tickets, .. }, began, interruption, .. } = start;
        let duration = self.now - began;
        // This drops the timer of the system's limit.
        self.wake(START);
        let Some((reason, error)) = interruption.or(failure.map(|failure| (Reason::Failure, failure.error))) else {
            self.phase = Phase::Running;
            self.emit_for_system(EventKind::SystemStartSucceeded { duration });
            self.warm_up.0 = Milestone::UnderWay(self.run_for_all(HookKind::Warmup, ""));
            if let Rollback::Recover(name) = rollback
                && let Some(version) = self.tree.get(&name)
            {
                self.record_restart(version, began);
            }
            self.wake_replacements();
            return self.reply(tickets, &Ok(()));
        };
        unreached.into_iter().for_each(|position| self.skip_start(position, reason));
        if reason != Reason::Abort {
            self.emit_for_system(EventKind::SystemStartFailed { duration, error: error.clone() });
            self.roll_back(rollback, error.clone());
        }
        self.ensure_stop(START_FAILED).failed_start = Some((tickets, error));
        self.wake(STOP);
    }

    /// Sees to the stop that follows a failed start, which may have begun already.
    fn roll_back(&mut self, rollback: Rollback, error: Error) {
        let tickets = std::mem::take(&mut self.warm_up.1);
        self.reply(tickets, &Err(error.clone()));
        match rollback {
            Rollback::Exit => self.begin_exit(START_FAILED, Some(error)),
            Rollback::Recover(name) if self.phase == Phase::Starting => {
                match self.tree.get(&name).and_then(|version| self.count_failure(version, 0, Duration::ZERO)) {
                    Some(delay) => self.restart_system(name, delay),
                    None => self.begin_exit(START_FAILED, Some(error)),
                }
            }
            _ => _ = self.ensure_stop(START_FAILED),
        }
    }

    /// Runs every component's hooks of a kind. No operation owns the effect, as it marks a [`Milestone`].
    pub(super) fn run_for_all(&mut self, kind: HookKind, reason: &str) -> Ticket {
        let ticket = self.ticket();
        self.act(Action::Run(ticket, Effect::Hooks(None, kind, reason.to_owned())));
        ticket
    }

    pub(super) fn end_warm_up(&mut self) {
        let (_, tickets) = std::mem::replace(&mut self.warm_up, (Milestone::Passed, Vec::new()));
        if matches!(self.drain_hooks.0, Milestone::Ahead) {
            self.emit_for_system(EventKind::SystemReady);
        }
        self.reply(tickets, &Ok(()));
    }
}

const START_FAILED: &str = "the start failed";

pub(super) fn aborted(starting: &[String]) -> Error {
    let message = match starting {
        [] => "The start was aborted".to_owned(),
        names => format!("The start was aborted while waiting for {} to start", list(names)),
    };
    Error::new(ErrorKind::Abort, message)
}

pub(super) fn timed_out(operation: &str, limit: Duration, names: &[String], verb: &str) -> Error {
    let mut message = format!("The {operation} timed out after {}ms", millis(limit));
    if !names.is_empty() {
        message = format!("{message} waiting for {} to {verb}", list(names));
    }
    Error::new(ErrorKind::Timeout, message)
}

fn exiting() -> Error {
    Error::new(ErrorKind::Abort, "The system is exiting")
}
