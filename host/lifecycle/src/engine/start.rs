//! The start of the system, and its warm-up (rules 7, 13 to 18, 26 and 32).

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::walk::{Direction, Pass, Visit, Walked, walk};
use super::{Engine, Phase, Run, State, aborted, timed_out};
use crate::member::{Member, NotStarted, Terms};
use crate::operation::Outcome;
use crate::scope::{expiry, watched};
use crate::tree::Tree;
use crate::{Components, Error, EventKind, HookKind, Operation, Reason, Report};

/// What the stop after a failed start is.
#[derive(Clone)]
pub(crate) enum StopMode {
    /// An ordinary one.
    Halt,
    /// The process's last.
    Exit,
    /// The first half of another automatic restart, for this component's sake.
    Recover(Arc<Member>),
}

/// A start that has been asked for.
pub(super) struct Request {
    pub mode: StopMode,
    /// How long it waits after the stop.
    pub delay: Duration,
    pub started: Outcome<Components>,
    pub warm: Outcome<()>,
    is_restart: bool,
}

impl Request {
    pub fn start(mode: StopMode) -> Arc<Self> {
        Self::new(mode, Duration::ZERO, false)
    }

    pub fn restart() -> Arc<Self> {
        Self::new(StopMode::Halt, Duration::ZERO, true)
    }

    pub fn recovery(member: &Arc<Member>, delay: Duration) -> Arc<Self> {
        Self::new(StopMode::Recover(member.clone()), delay, true)
    }

    fn new(mode: StopMode, delay: Duration, is_restart: bool) -> Arc<Self> {
        Arc::new(Self { mode, delay, started: Outcome::new(), warm: Outcome::new(), is_restart })
    }

    pub fn refuse(&self, error: Error) {
        self.warm.set(Err(error.clone()));
        self.started.set(Err(error));
    }
}

pub(super) struct Start {
    pub request: Arc<Request>,
    pub run: Arc<Run>,
    /// Its walk has ended, with this error for its caller once the stop has too.
    pub ended: Outcome<()>,
    tree: Arc<Tree>,
    began: Instant,
    /// The first of a stop, the system's limit and a report (rule 17). Set under the engine's lock.
    interruption: OnceLock<(Reason, Error)>,
    timeout: OnceLock<Error>,
}

impl Start {
    /// Whether it is the second half of a restart, and still on course.
    pub fn is_sound_restart(&self) -> bool {
        self.request.is_restart && self.interruption.get().is_none()
    }

    /// A running component has reported a failure.
    pub fn fail(&self, error: Error) {
        _ = self.interruption.set((Reason::Failure, error));
        if !matches!(self.request.mode, StopMode::Halt) {
            self.run.bounded.cancel();
        }
    }

    /// A stop has come. Gives the reason for the abort signals.
    pub fn abort(&self, engine: &Engine) -> Error {
        let error = aborted(&engine.starts_in_flight(&self.tree));
        _ = self.interruption.set((Reason::Abort, error.clone()));
        self.timeout.get().cloned().unwrap_or(error)
    }
}

impl Engine {
    /// The start of a system that is running (rule 6).
    pub(super) fn start_again(&self, tree: &Tree) -> Operation<Components> {
        self.queue(EventKind::SystemStartInitiated);
        for member in &tree.members {
            member.queue(EventKind::ComponentStartSkipped { reason: Reason::Started });
        }
        self.queue(EventKind::SystemStartSucceeded { duration: Duration::ZERO });
        Operation::new(std::future::ready(Ok(tree.values())))
    }

    pub(super) fn begin_start(self: &Arc<Self>, state: &mut State, request: Arc<Request>) {
        let warm = if let Phase::New(warm) = &state.phase { warm } else { &request.warm };
        let start = Arc::new(Start {
            run: Run::new(self.runtime(), warm.clone()),
            request,
            ended: Outcome::new(),
            tree: state.tree.clone(),
            began: Instant::now(),
            interruption: OnceLock::new(),
            timeout: OnceLock::new(),
        });
        for member in &start.tree.members {
            member.slot.traffic.set_leaving(false);
            if !matches!(start.request.mode, StopMode::Recover(_)) {
                member.edit().failures.forget();
            }
        }
        state.phase = Phase::Starting(start.clone());
        self.queue(EventKind::SystemStartInitiated);
        self.spawn(self.clone().run_start(start));
    }

    async fn run_start(self: Arc<Self>, start: Arc<Start>) {
        let pass = Starting { engine: &self, start: &start };
        let walked = watched(walk(&start.tree, &self.common.bus, &pass), self.time_start(&start)).await;
        let result = self.change(|state| self.end_start(state, &start, walked));
        if let (Ok(_), StopMode::Recover(member)) = (&result, &start.request.mode) {
            member.restarted(start.began);
        }
        self.common.bus.delivered().await;
        start.ended.set(result.clone().map(drop));
        if result.is_ok() {
            start.request.started.set(result);
        }
    }

    /// Rule 18.
    async fn time_start(self: &Arc<Self>, start: &Start) {
        let limit = expiry(self.common.settings.timeouts.start).await;
        self.change(|state| {
            if matches!(state.phase, Phase::Starting(_)) {
                let error = timed_out("start", limit, &self.starts_in_flight(&start.tree), "start");
                _ = start.timeout.set(error.clone());
                let (_, first) = start.interruption.get_or_init(|| (Reason::Timeout, error));
                self.roll_back(state, start, first);
            }
        });
    }

    fn end_start(self: &Arc<Self>, state: &mut State, start: &Start, walked: Walked) -> Result<Components, Error> {
        let duration = start.began.elapsed();
        let failure = walked.failure.map(|failure| (Reason::Failure, failure.error));
        let Some((reason, error)) = start.interruption.get().cloned().or(failure) else {
            state.phase = Phase::Running(start.run.clone());
            self.queue(EventKind::SystemStartSucceeded { duration });
            self.begin_warm_up(&start.run, &start.tree);
            start.run.started.cancel();
            return Ok(start.tree.values());
        };
        walked.unreached.iter().for_each(|member| skip(member, reason));
        if reason != Reason::Abort {
            self.queue(EventKind::SystemStartFailed { duration, error: error.clone() });
            self.roll_back(state, start, &error);
        }
        Err(error)
    }

    /// Sees to the stop that follows a failed start, which may have begun already.
    fn roll_back(self: &Arc<Self>, state: &mut State, start: &Start, error: &Error) {
        const REASON: &str = "the start failed";
        start.run.warm.set(Err(error.clone()));
        match &start.request.mode {
            StopMode::Exit => self.begin_exit(state, REASON, Some(error.clone())),
            StopMode::Recover(member) if matches!(state.phase, Phase::Starting(_)) => {
                let delay = member.edit().failures.count(0, Duration::ZERO);
                match delay {
                    Some(delay) => self.restart_system(state, member, delay),
                    None => self.begin_exit(state, REASON, Some(error.clone())),
                }
            }
            _ => drop(self.ensure_stop(state, REASON)),
        }
    }

    fn begin_warm_up(self: &Arc<Self>, run: &Arc<Run>, tree: &Arc<Tree>) {
        let cold: Vec<_> =
            tree.members.iter().filter(|member| !member.hooks(HookKind::Warmup).is_empty()).cloned().collect();
        if cold.is_empty() {
            return self.end_warm_up(run, Report::new(Vec::new(), Duration::ZERO));
        }
        let (engine, run, began) = (self.clone(), run.clone(), Instant::now());
        self.spawn(async move {
            let warm_ups = cold.iter().map(|member| async { member.warm_up(&member.serving()).await });
            if let Ok(reports) = run.stopping.unless_fired(join_all(warm_ups)).await {
                engine.change(|_| engine.end_warm_up(&run, Report::new(reports.concat(), began.elapsed())));
            }
        });
    }

    fn end_warm_up(&self, run: &Run, report: Report) {
        self.reports.lock().warmup = Some(report);
        if !run.drain.has_fired() {
            self.queue(EventKind::SystemReady);
        }
        run.warm.set(Ok(()));
    }
}

struct Starting<'a> {
    engine: &'a Engine,
    start: &'a Start,
}

impl Pass for Starting<'_> {
    const DIRECTION: Direction = Direction::Start;

    async fn visit(&self, member: &Arc<Member>) -> Visit {
        let Start { run, tree, .. } = self.start;
        // Under the lock, so that no start begins after the event of what interrupts it.
        let turn = self.engine.change(|_| (!self.interrupted()).then(|| member.begin_start(run, true)));
        let Some(turn) = turn else { return Visit::Unreached };
        match member.start(turn, &Terms { run, layout: &tree.layout, interrupt: &run.stopping, late: false }).await {
            Ok(()) | Err(NotStarted::Aborted) => Visit::Done,
            Err(NotStarted::Failed(error)) => Visit::Failed(error),
        }
    }

    fn interrupted(&self) -> bool {
        self.start.interruption.get().is_some()
    }

    fn carries_on(&self) -> bool {
        false
    }

    fn skip(&self, member: &Member) {
        skip(member, Reason::Failure);
        self.engine.common.bus.flush();
    }
}

fn skip(member: &Member, reason: Reason) {
    member.edit().status = reason;
    member.queue(EventKind::ComponentStartSkipped { reason });
}
