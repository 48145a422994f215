//! The stop of the system (rules 8 to 12, 16, 19 and 35).

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::drain::Departure;
use super::start::{Request, Start};
use super::walk::{Direction, Failure, Pass, Visit, walk};
use super::{Engine, Phase, Run, State, StopMode, timed_out};
use crate::member::Member;
use crate::operation::Outcome;
use crate::scope::{expiry, watched};
use crate::tree::Tree;
use crate::{Error, ErrorKind, EventKind, Reason, Signal, defaults};

pub(super) struct Stop {
    pub run: Arc<Run>,
    pub stopped: Outcome<()>,
    reason: String,
    tree: Arc<Tree>,
    began: Instant,
    from: Origin,
    /// Set at any time, since an exit may join a stop.
    carries_on: AtomicBool,
    /// The system's limit has run out.
    expired: Signal,
    /// So has the time that the rest share after that.
    overtime_expired: Signal,
    timeouts: Mutex<Vec<Failure>>,
}

enum Origin {
    Running,
    Starting(Arc<Start>),
    Idle,
}

impl Stop {
    /// Makes it a stop with no next try (rule 10).
    pub fn bound(&self, carry_on: bool) {
        self.carries_on.fetch_or(carry_on, SeqCst);
        self.run.bounded.cancel();
    }

    fn carries_on(&self) -> bool {
        self.carries_on.load(SeqCst)
    }

    /// What ends a wait that begins now.
    fn deadline(&self) -> &Signal {
        if self.expired.has_fired() && self.carries_on() { &self.overtime_expired } else { &self.expired }
    }
}

impl Engine {
    /// The stop that is under way, or a new one.
    pub(super) fn ensure_stop(self: &Arc<Self>, state: &mut State, reason: &str) -> Arc<Stop> {
        let (run, from) = match &state.phase {
            Phase::Stopping(stop) => return stop.clone(),
            Phase::Starting(start) => (start.run.clone(), Origin::Starting(start.clone())),
            Phase::Running(run) => (run.clone(), Origin::Running),
            Phase::Halted(run) => (run.clone(), Origin::Idle),
            Phase::New(warm) => (Run::new(self.runtime(), warm.clone()), Origin::Idle),
            Phase::Stopped => (Run::new(self.runtime(), Outcome::new()), Origin::Idle),
        };
        // Before anything is woken, since that may take this thread's core.
        let began = Instant::now();
        let interruption = match &from {
            Origin::Starting(start) => start.abort(self),
            _ => Error::new(ErrorKind::Abort, "The system is stopping"),
        };
        self.queue(EventKind::SystemStopInitiated);
        if matches!(from, Origin::Running) {
            self.begin_drain(&run, &state.tree, reason);
        }
        run.warm.set(Err(interruption.clone()));
        run.stopping.fire(interruption);

        let stop = Arc::new(Stop {
            run,
            stopped: Outcome::new(),
            reason: reason.to_owned(),
            tree: state.tree.clone(),
            began,
            from,
            carries_on: AtomicBool::new(false),
            expired: Signal::new(),
            overtime_expired: Signal::new(),
            timeouts: Mutex::default(),
        });
        state.phase = Phase::Stopping(stop.clone());
        self.spawn(self.clone().run_stop(stop.clone()));
        stop
    }

    async fn run_stop(self: Arc<Self>, stop: Arc<Stop>) {
        let Stop { run, tree, .. } = &*stop;
        drop(run.switching.lock());
        // No restart of a whole component will finish now, so its callers need not wait.
        tree.members.iter().for_each(|member| member.publish());
        if matches!(stop.from, Origin::Running) {
            self.finish_drain(run, tree, &stop.reason).await;
        }
        run.ending.fire(run.stopping.fired().await);

        let failure = watched(self.stop_components(&stop), self.time_stop(&stop)).await;
        let mut failures = std::mem::take(&mut *stop.timeouts.lock());
        if failures.is_empty() || stop.carries_on() {
            failures.extend(failure);
        }
        let result = Failure::combine(failures, Direction::Stop).map_or(Ok(()), |failure| Err(failure.error));

        let left_up = tree.members.iter().any(|member| member.not_running().is_none());
        let halted = result.is_err() && (left_up || !stop.carries_on());
        if !halted {
            tree.members.iter().for_each(|member| member.reset());
        }
        let exited = self.change(|state| self.end_stop(state, &stop, &result, halted));
        self.common.bus.delivered().await;
        stop.stopped.set(result);
        if let Origin::Starting(start) = &stop.from
            && let Err(error) = start.ended.operation().await
        {
            start.request.refuse(error);
        }
        if let Some(result) = exited {
            self.exited.set(result);
        }
    }

    async fn stop_components(&self, stop: &Stop) -> Option<Failure> {
        if let Origin::Starting(start) = &stop.from {
            _ = start.ended.operation().await;
        }
        stop.run.tasks.wait().await;

        let mut skipped = HashSet::new();
        for member in stop.tree.members.iter().rev() {
            if let Some(reason) = member.not_running() {
                skipped.insert(member.name.as_str());
                member.emit(EventKind::ComponentStopSkipped { reason });
            }
        }
        let pass = Stopping { engine: self, stop, skipped };
        let walked = walk(&stop.tree, &self.common.bus, &pass).await;
        walked.unreached.iter().for_each(|member| pass.skip_as(member, Reason::Timeout));
        if stop.carries_on() {
            join_all(walked.unreached.iter().map(|member| abandon(member))).await;
        }
        walked.failure
    }

    /// Rules 10, 16 and 19.
    async fn time_stop(&self, stop: &Stop) {
        let limit = expiry(self.common.settings.timeouts.stop).await;
        let expire = |limit, signal: &Signal| {
            // Under the lock, so that no stop begins between the naming and the signal.
            let _state = self.state.lock();
            let (names, verb) = match self.starts_in_flight(&stop.tree) {
                starting if starting.is_empty() => (self.in_flight(&stop.tree, |_| true), "stop"),
                starting => (starting, "start"),
            };
            let error = timed_out("stop", limit, &names, verb);
            stop.timeouts.lock().push(Failure { names, error: error.clone() });
            signal.fire(error.clone());
            stop.run.cut.fire(error);
        };
        expire(limit, &stop.expired);
        sleep(defaults::OVERTIME).await;
        expire(limit.saturating_add(defaults::OVERTIME), &stop.overtime_expired);
    }

    /// Moves on to whatever follows the stop. Gives the result of the exit, if this was it.
    fn end_stop(
        self: &Arc<Self>,
        state: &mut State,
        stop: &Stop,
        result: &Result<(), Error>,
        halted: bool,
    ) -> Option<Result<(), Error>> {
        let duration = stop.began.elapsed();
        self.queue(match result.clone() {
            Ok(()) => EventKind::SystemStopSucceeded { duration },
            Err(error) => EventKind::SystemStopFailed { duration, error },
        });
        state.phase = if halted { Phase::Halted(stop.run.clone()) } else { Phase::Stopped };

        if let Some(exit) = state.exit.clone() {
            if !(halted && self.exit_carries_on()) {
                return Some(exit.and(result.clone()));
            }
            // The exit joined this stop too late to keep it from halting.
            state.exit = Some(exit.and(result.clone()));
            self.ensure_stop(state, &stop.reason).bound(true);
        } else if let Some(next) = state.next.take() {
            match result {
                Err(error) if halted || !matches!(next.mode, StopMode::Recover(_)) => next.refuse(error.clone()),
                _ if next.delay.is_zero() => self.begin_start(state, next),
                _ => self.start_after_delay(state, next),
            }
        }
        None
    }

    fn start_after_delay(self: &Arc<Self>, state: &mut State, next: Arc<Request>) {
        state.next = Some(next.clone());
        let engine = self.clone();
        self.spawn(async move {
            tokio::select! {
                _ = next.started.operation() => return,
                () = sleep(next.delay) => {}
            }
            engine.change(|state| {
                let idle = matches!(state.phase, Phase::Stopped);
                if let Some(next) = state.next.take_if(|waiting| idle && Arc::ptr_eq(waiting, &next)) {
                    engine.begin_start(state, next);
                }
            });
        });
    }
}

struct Stopping<'a> {
    engine: &'a Engine,
    stop: &'a Stop,
    /// Those in the first batch of skips.
    skipped: HashSet<&'a str>,
}

impl Stopping<'_> {
    fn skip_as(&self, member: &Member, reason: Reason) {
        if !self.skipped.contains(member.name.as_str()) {
            member.emit(EventKind::ComponentStopSkipped { reason });
        }
    }
}

impl Pass for Stopping<'_> {
    const DIRECTION: Direction = Direction::Stop;

    async fn visit(&self, member: &Arc<Member>) -> Visit {
        let Self { engine, stop, .. } = *self;
        if self.interrupted() {
            return Visit::Unreached;
        }
        if member.take_undrained() {
            engine.wind_down(member, Departure::Unready, &stop.reason, stop.deadline()).await;
        }
        // A restart may have opened them again just as the drain began.
        drop(member.close());
        member.end_repairs().await;
        if let Some(reason) = member.not_running() {
            member.kill_instances(&member.contexts()).await;
            member.settle(reason);
            self.skip_as(member, reason);
            return Visit::Done;
        }

        let begun = engine.change(|_| (!self.interrupted()).then(|| (member.begin_stop(true), stop.deadline())));
        let Some((turn, deadline)) = begun else { return Visit::Unreached };
        let contexts = member.contexts();
        // The system's timeout is one error, however many stops it ends.
        let (result, own) = tokio::select! {
            biased;
            result = member.stop_instances(&contexts) => (result, true),
            error = deadline.fired() => (Err(error), false),
            error = member.stop_expiry(&stop.run) => (Err(error), true),
        };
        if result.is_err() && stop.carries_on() {
            member.kill_instances(&contexts).await;
        }
        member.end_stop(turn, &result);
        result.err().filter(|_| own).map_or(Visit::Done, Visit::Failed)
    }

    fn interrupted(&self) -> bool {
        self.stop.deadline().has_fired()
    }

    fn carries_on(&self) -> bool {
        self.stop.carries_on()
    }

    fn skip(&self, member: &Member) {
        self.skip_as(member, Reason::Failure);
    }
}

/// Ends a component that there is no time left to stop.
async fn abandon(member: &Member) {
    if member.close().is_some() {
        member.driver.cut();
    }
    member.kill_instances(&member.contexts()).await;
    member.settle(Reason::Timeout);
}
