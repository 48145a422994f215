//! The state of a system, and the operations that move it (rules 6, 10, 11 and 12).
//!
//! Every transition is made, and its events queued, under one lock, so events have the order of
//! the transitions. What takes time runs in tasks: a walk over the tree for each start and stop,
//! and one task for each replacement, restart or reload.

mod drain;
mod probe;
mod reload;
mod restart;
mod run;
mod start;
mod stop;
mod supervise;
mod walk;

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use self::probe::Reports;
pub(crate) use self::run::Run;
pub(crate) use self::start::StopMode;
use self::start::{Request, Start};
use self::stop::Stop;
use crate::builder::Settings;
use crate::listeners::Bus;
use crate::operation::Outcome;
use crate::pending::Waits;
use crate::tree::Tree;
use crate::wording::list;
use crate::{
    Activity, Components, DefinitionError, Error, ErrorKind, Event, EventKind, OnStopFailure, Operation, Step,
};

/// What the engine shares with its members.
pub(crate) struct Common {
    pub settings: Settings,
    pub bus: Arc<Bus>,
    pub waits: Waits,
    pub engine: Weak<Engine>,
}

pub(crate) struct Engine {
    pub common: Arc<Common>,
    pub exited: Outcome<()>,
    state: Mutex<State>,
    reports: Mutex<Reports>,
    runtime: OnceLock<Handle>,
    built: Instant,
}

struct State {
    tree: Arc<Tree>,
    phase: Phase,
    /// The start that waits for a stop to end, or for a backoff.
    next: Option<Arc<Request>>,
    /// Once an exit has begun: whether something has already made it a failure.
    exit: Option<Result<(), Error>>,
}

enum Phase {
    /// Never started or stopped. It holds what `warmed` waits for.
    New(Outcome<()>),
    Starting(Arc<Start>),
    Running(Arc<Run>),
    Stopping(Arc<Stop>),
    /// A stop failed, and may have left components up (rule 9).
    Halted(Arc<Run>),
    Stopped,
}

impl State {
    fn cancel_next(&mut self) {
        if let Some(next) = self.next.take() {
            next.refuse(aborted(&[]));
        }
    }

    /// The run that a reload or a component's restart may join.
    fn live_run(&self) -> Result<Arc<Run>, Error> {
        match &self.phase {
            Phase::Starting(start) => Ok(start.run.clone()),
            Phase::Running(run) => Ok(run.clone()),
            _ => Err(not_running()),
        }
    }
}

impl Engine {
    pub fn new(settings: Settings, steps: Step) -> Result<Arc<Self>, DefinitionError> {
        let mut checked = Ok(());
        let engine = Arc::new_cyclic(|engine| {
            let common = Common { settings, bus: Arc::default(), waits: Waits::default(), engine: engine.clone() };
            let common = Arc::new(common);
            let tree = Tree::new(steps, &common, None).unwrap_or_else(|error| {
                checked = Err(error);
                Tree::default()
            });
            tree.take_over();
            let state = State { tree: Arc::new(tree), phase: Phase::New(Outcome::new()), next: None, exit: None };
            Self {
                common,
                exited: Outcome::new(),
                state: Mutex::new(state),
                reports: Mutex::default(),
                runtime: OnceLock::new(),
                built: Instant::now(),
            }
        });
        checked.map(|()| engine)
    }

    pub fn start(self: &Arc<Self>, mode: StopMode) -> Operation<Components> {
        self.change(|state| match &state.phase {
            _ if state.exit.is_some() => Operation::refused(exiting()),
            Phase::Starting(start) => start.request.started.operation(),
            Phase::Running(_) => self.start_again(&state.tree),
            Phase::Stopping(_) => state.next.get_or_insert_with(|| Request::start(mode)).started.operation(),
            Phase::Halted(_) => {
                let message = "The system cannot start: its last stop failed, and a stop must succeed first";
                Operation::refused(Error::new(ErrorKind::Host, message))
            }
            Phase::New(_) | Phase::Stopped => {
                let request = state.next.take().unwrap_or_else(|| Request::start(mode));
                let operation = request.started.operation();
                self.begin_start(state, request);
                operation
            }
        })
    }

    pub fn stop(self: &Arc<Self>, reason: &str) -> Operation<()> {
        self.change(|state| {
            state.cancel_next();
            self.ensure_stop(state, reason).stopped.operation()
        })
    }

    pub fn restart(self: &Arc<Self>) -> Operation<Components> {
        self.change(|state| match &state.phase {
            _ if state.exit.is_some() => Operation::refused(exiting()),
            Phase::Starting(start) if start.is_sound_restart() => start.request.started.operation(),
            _ => {
                self.ensure_stop(state, "restart");
                state.next.get_or_insert_with(Request::restart).started.operation()
            }
        })
    }

    pub fn exit(self: &Arc<Self>, reason: &str, error: Option<Error>) {
        self.change(|state| self.begin_exit(state, reason, error));
    }

    fn begin_exit(self: &Arc<Self>, state: &mut State, reason: &str, error: Option<Error>) {
        let earlier = state.exit.take();
        let joins = earlier.is_some();
        state.exit = Some(earlier.unwrap_or(Ok(())).and(error.map_or(Ok(()), Err)));
        if !joins {
            state.cancel_next();
            self.ensure_stop(state, reason).bound(self.exit_carries_on());
        }
    }

    fn exit_carries_on(&self) -> bool {
        self.common.settings.on_stop_failure == OnStopFailure::Continue
    }

    pub fn force_exit(&self) {
        let unfinished: Vec<_> = self.common.waits.list().iter().map(ToString::to_string).collect();
        let mut message = "The exit was forced".to_owned();
        if !unfinished.is_empty() {
            message = format!("{message} while waiting for {}", list(&unfinished));
        }
        self.exited.set(Err(Error::new(ErrorKind::Abort, message)));
    }

    pub fn is_exiting(&self) -> bool {
        self.state.lock().exit.is_some()
    }

    pub fn warmed(&self) -> Operation<()> {
        let state = self.state.lock();
        match (&state.phase, &state.next) {
            (Phase::New(warm), _) => warm.operation(),
            (_, Some(next)) => next.warm.operation(),
            _ => state.live_run().map_or_else(Operation::refused, |run| run.warm.operation()),
        }
    }

    /// Makes a transition, then delivers its events.
    fn change<T>(&self, transition: impl FnOnce(&mut State) -> T) -> T {
        let result = transition(&mut self.state.lock());
        self.common.bus.flush();
        result
    }

    /// Queues an event of the whole system.
    fn queue(&self, kind: EventKind) {
        self.common.bus.queue(Event::new(&self.common.settings.name, kind));
    }

    fn tree(&self) -> Arc<Tree> {
        self.state.lock().tree.clone()
    }

    fn runtime(&self) -> &Handle {
        self.runtime.get_or_init(Handle::current)
    }

    /// Runs one of the engine's own tasks. It is exempt from Tokio's budget, which would have a wide
    /// group poll all its branches again for every few that end.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime().spawn(unconstrained(task));
    }

    /// The components that are being waited for in such an activity, in declared order.
    fn in_flight(&self, tree: &Tree, wanted: impl Fn(&Activity) -> bool) -> Vec<String> {
        let pending = self.common.waits.list().into_iter().filter(|pending| wanted(&pending.activity));
        let mut names: Vec<_> = pending.map(|pending| (tree.position(&pending.name), pending.name)).collect();
        names.sort();
        names.dedup();
        names.into_iter().map(|(_, name)| name).collect()
    }

    fn starts_in_flight(&self, tree: &Tree) -> Vec<String> {
        self.in_flight(tree, |activity| *activity == Activity::Start)
    }
}

/// Rule 15.
fn aborted(starting: &[String]) -> Error {
    let message = match starting {
        [] => "The start was aborted".to_owned(),
        names => format!("The start was aborted while waiting for {} to start", list(names)),
    };
    Error::new(ErrorKind::Abort, message)
}

/// Rules 16, 18 and 19.
fn timed_out(operation: &str, limit: std::time::Duration, names: &[String], verb: &str) -> Error {
    let mut message = format!("The {operation} timed out after {}ms", crate::wording::millis(limit));
    if !names.is_empty() {
        message = format!("{message} waiting for {} to {verb}", list(names));
    }
    Error::new(ErrorKind::Timeout, message)
}

fn exiting() -> Error {
    Error::new(ErrorKind::Abort, "The system is exiting")
}

fn not_running() -> Error {
    Error::new(ErrorKind::Host, "The system is not running")
}
