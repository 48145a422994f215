//! Every decision about what starts, stops or is replaced, as a state machine with no task, socket or clock.
//!
//! Its caller gives it each [`Input`] with the time, and carries out the [`Action`]s that [`Machine::poll`] returns,
//! in order. The work is divided among operations, each of which advances only when something has woken it:
//!
//! | Operation | Does | With |
//! |---|---|---|
//! | [`start`], [`stop`] | Takes the whole system up or down | A job for each component |
//! | [`replace`] | Swaps some instances or versions for others, for a crash, a restart or a reload | The same jobs |
//! | [`launch`], [`retire`] | The two jobs: brings up, or drains and stops, the instances of one version | Actions |

mod bound;
mod failures;
mod job;
mod launch;
mod protocol;
mod replace;
mod retire;
mod start;
mod stop;
mod supervise;
mod version;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indexmap::IndexSet;

pub use self::bound::ShutdownTime;
use self::job::{Job, Outcome};
pub(crate) use self::protocol::{Action, Draft, Effect, Entry, Input, InstanceId, Options, Settings, Ticket};
pub use self::protocol::{Cause, Dependency};
use self::replace::Replacement;
pub(crate) use self::start::Rollback;
use self::start::{Start, StartRequest};
use self::stop::Stop;
use self::version::{Stage, Version};
use crate::order::Order;
use crate::pool::{OperationId, VersionId};
use crate::{ComponentStatus, Error, ErrorKind, EventKind, SystemState};

/// The time since the machine was made.
pub(crate) type Time = Duration;

const START: OperationId = OperationId(0);
const STOP: OperationId = OperationId(1);

/// The version of each component, by its position in an order.
#[derive(Clone)]
pub(crate) struct Tree {
    pub order: Arc<Order>,
    pub versions: Arc<[VersionId]>,
}

impl Tree {
    pub fn get(&self, name: &str) -> Option<VersionId> {
        Some(self.versions[self.order.names.get_index_of(name)?])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It has never started or stopped.
    New,
    Starting,
    Running,
    /// A stop is waiting for hooks and requests. Components still serve, and are still replaced.
    Draining,
    /// A stop is stopping components.
    Stopping,
    /// A stop failed and left components up.
    Halted,
    Stopped,
}

/// Something that happens once in each life of the system, and those who wait for it.
#[derive(Default)]
enum Milestone {
    #[default]
    Ahead,
    UnderWay(Ticket),
    Passed,
}

pub(crate) struct Machine {
    pub settings: Arc<Settings>,
    pub tree: Tree,
    /// Those in the tree, the new ones of reloads, and the old ones that have yet to stop.
    versions: HashMap<VersionId, Version>,
    /// The old ones among them.
    retiring: BTreeSet<VersionId>,
    phase: Phase,
    warm_up: (Milestone, Vec<Ticket>),
    drain_hooks: (Milestone, Vec<Ticket>),
    /// Readiness probes that have passed in a row.
    passes: u32,
    /// The start that waits for a stop to end, or for a backoff.
    next: Option<StartRequest>,
    /// Once an exit has begun: whether something has already made it a failure.
    exit: Option<Result<(), Error>>,
    /// Since when nobody will try again, so that every wait needs a limit.
    bounded: Option<Time>,
    /// In this drain, a caller has waited for a component that was down.
    is_awaited: bool,
    /// The stop has no time left for starts and replacements, which fail with this.
    cut: Option<Error>,

    start: Option<Start>,
    stop: Option<Stop>,
    replacements: BTreeMap<OperationId, Replacement>,
    /// The reloads that have yet to switch. Only the first may begin.
    reloads: VecDeque<OperationId>,
    jobs: HashMap<OperationId, Job>,
    /// The jobs that have ended, for each operation that has yet to hear of them, with their positions.
    inboxes: HashMap<OperationId, VecDeque<(usize, Outcome)>>,
    /// The effects in progress, and then their results until their owners take them.
    effects: HashMap<Ticket, (OperationId, Option<Result<(), Error>>)>,

    now: Time,
    /// The operation that is advancing.
    current: OperationId,
    woken: VecDeque<OperationId>,
    /// Each operation has at most one.
    timers: BTreeSet<(Time, OperationId)>,
    deadlines: HashMap<OperationId, Time>,
    /// The versions whose route may have changed in this step.
    edited: IndexSet<VersionId>,
    actions: VecDeque<Action>,
    jitter: fastrand::Rng,
}

impl Machine {
    /// `draft` keeps nothing, as there is nothing to keep.
    pub fn new(settings: Settings, draft: Draft) -> Self {
        let versions = draft.entries.into_iter().zip(&draft.order.names).filter_map(|(entry, name)| match entry {
            Entry::New(id, options) => Some((id, Version::new(name, *options))),
            Entry::Keep => None,
        });
        let versions: Vec<_> = versions.collect();
        Self {
            settings: Arc::new(settings),
            tree: Tree { versions: versions.iter().map(|(id, _)| *id).collect(), order: draft.order },
            versions: versions.into_iter().collect(),
            retiring: BTreeSet::new(),
            phase: Phase::New,
            warm_up: Default::default(),
            drain_hooks: Default::default(),
            passes: 0,
            next: None,
            exit: None,
            bounded: None,
            is_awaited: false,
            cut: None,
            start: None,
            stop: None,
            replacements: BTreeMap::new(),
            reloads: VecDeque::new(),
            jobs: HashMap::new(),
            inboxes: HashMap::new(),
            effects: HashMap::new(),
            now: Time::ZERO,
            current: START,
            woken: VecDeque::new(),
            timers: BTreeSet::new(),
            deadlines: HashMap::new(),
            edited: IndexSet::new(),
            actions: VecDeque::new(),
            jitter: fastrand::Rng::new(),
        }
    }

    pub fn handle(&mut self, now: Time, input: Input) {
        self.step(now, |machine| match input {
            Input::Start(ticket, rollback) => machine.ask_to_start(ticket, rollback),
            Input::Warmed(ticket) => machine.ask_if_warm(ticket),
            Input::Restart(ticket) => machine.ask_to_restart(ticket),
            Input::Drain(ticket, reason) => machine.ask_to_drain(ticket, &reason),
            Input::Stop(ticket, reason) => machine.ask_to_stop(ticket, &reason),
            Input::Exit(reason) => machine.begin_exit(&reason, None),
            Input::RestartComponent(ticket, name) => machine.ask_to_restart_component(ticket, name),
            Input::Reload(ticket, draft) => machine.ask_to_reload(ticket, draft),
            Input::Abortable(instance, abortable) => machine.set_abortable(instance, abortable),
            Input::Started(instance, result) => machine.instance_started(instance, result),
            Input::Stopped { instance, result, lives } => machine.instance_stopped(instance, result, lives),
            Input::Killed(instance) => machine.instance_killed(instance),
            Input::Report { instance, error, cause, has_clients } => {
                machine.report(instance, error, cause, has_clients)
            }
            Input::Depends(version, name, how) => {
                machine.versions.entry(version).and_modify(|version| version.depend_on(name, how));
            }
            Input::Done(ticket, result) => machine.effect_ended(ticket, result),
        });
    }

    /// Returns the next thing to do. An operation advances only once every earlier action has been taken, so a
    /// listener that asks for a stop is heard before the next component starts.
    pub fn poll(&mut self, now: Time) -> Option<Action> {
        while self.actions.is_empty() {
            let due = || self.timers.first().filter(|(deadline, _)| *deadline <= now).map(|(_, id)| *id);
            let id = self.woken.pop_front().or_else(due)?;
            if let Some(deadline) = self.deadlines.remove(&id) {
                self.timers.remove(&(deadline, id));
            }
            self.current = id;
            self.step(now, |machine| match id {
                START => machine.advance_start(),
                STOP => machine.advance_stop(),
                _ if machine.jobs.contains_key(&id) => machine.advance_job(id),
                _ => machine.advance_replacement(id),
            });
        }
        self.actions.pop_front()
    }

    /// When to poll again if no input comes, and whether a millisecond matters, as it does to a kill.
    pub fn deadline(&self) -> Option<(Time, bool)> {
        self.timers.first().map(|(deadline, id)| (*deadline, self.jobs.get(id).is_some_and(Job::is_interrupted)))
    }

    /// Makes one transition. Routes change once for all of it, ahead of its other actions, so that a caller never
    /// sees a component dead before it sees that a replacement is coming.
    fn step(&mut self, now: Time, transition: impl FnOnce(&mut Self)) {
        self.now = self.now.max(now);
        let mut place = self.actions.len();
        transition(self);
        for id in std::mem::take(&mut self.edited) {
            if let Some(route) = self.versions.get_mut(&id).and_then(Version::new_route) {
                self.actions.insert(place, Action::Route(id, route));
                place += 1;
            }
        }
    }

    fn edit(&mut self, id: VersionId) -> &mut Version {
        self.edited.insert(id);
        self.versions.get_mut(&id).expect("a version outlives the operations on it")
    }

    fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    fn emit(&mut self, version: VersionId, event: EventKind) {
        self.act(Action::Emit(self.versions[&version].name.clone(), event));
    }

    fn emit_for_system(&mut self, event: EventKind) {
        self.act(Action::Emit(self.settings.name.clone(), event));
    }

    fn reply(&mut self, tickets: impl IntoIterator<Item = Ticket>, result: &Result<(), Error>) {
        self.actions.extend(tickets.into_iter().map(|ticket| Action::Reply(ticket, result.clone())));
    }

    /// No two machines give the same, since a call takes its operation from one system into the pools of another.
    pub fn ticket(&self) -> Ticket {
        static SERIAL: AtomicU64 = AtomicU64::new(STOP.0 + START.0 + 1);
        Ticket(SERIAL.fetch_add(1, Relaxed))
    }

    fn wake(&mut self, id: OperationId) {
        self.woken.push_back(id);
    }

    fn wake_all(&mut self) {
        let jobs: BTreeSet<_> = self.jobs.keys().copied().collect();
        self.woken.extend(jobs);
        self.wake_replacements();
    }

    fn wake_replacements(&mut self) {
        self.woken.extend(self.replacements.keys());
    }

    /// Whether `deadline` has come. If it has not, the current operation is woken when it does.
    fn reached(&mut self, deadline: Time) -> bool {
        let id = self.current;
        if deadline > self.now && self.deadlines.get(&id).is_none_or(|earlier| deadline < *earlier) {
            self.deadlines.insert(id, deadline).map(|later| self.timers.remove(&(later, id)));
            self.timers.insert((deadline, id));
        }
        deadline <= self.now
    }

    /// Begins an effect, whose end wakes the current operation.
    fn run(&mut self, effect: Effect) -> Ticket {
        let ticket = self.ticket();
        self.effects.insert(ticket, (self.current, None));
        self.act(Action::Run(ticket, effect));
        ticket
    }

    fn effect_ended(&mut self, ticket: Ticket, result: Result<(), Error>) {
        let is_it = |milestone: &Milestone| matches!(milestone, Milestone::UnderWay(it) if *it == ticket);
        if is_it(&self.warm_up.0) {
            self.end_warm_up();
        } else if is_it(&self.drain_hooks.0) {
            self.end_drain_hooks();
        } else if let Some((owner, slot)) = self.effects.get_mut(&ticket) {
            *slot = Some(result);
            self.woken.push_back(*owner);
        }
    }

    /// Takes the result of an effect, if it has ended.
    fn result_of(&mut self, ticket: Ticket) -> Option<Result<(), Error>> {
        self.effects.get(&ticket)?.1.as_ref()?;
        self.effects.remove(&ticket)?.1
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.effects.remove(&ticket);
        self.act(Action::Cancel(ticket));
    }

    fn is_in_tree(&self, id: VersionId) -> bool {
        self.tree.get(&self.versions[&id].name) == Some(id)
    }

    fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Draining | Phase::Stopping)
    }

    pub fn is_exiting(&self) -> bool {
        self.exit.is_some()
    }

    pub fn state(&self) -> SystemState {
        match self.phase {
            Phase::New | Phase::Starting => SystemState::Starting,
            Phase::Running if matches!(self.drain_hooks.0, Milestone::Ahead) => SystemState::Ready,
            Phase::Running | Phase::Draining | Phase::Stopping => SystemState::Draining,
            Phase::Stopped if self.next.is_some() => SystemState::Starting,
            Phase::Stopped | Phase::Halted => SystemState::Stopped,
        }
    }

    pub fn is_warm(&self) -> bool {
        matches!(self.warm_up.0, Milestone::Passed)
    }

    /// Counts a readiness probe, and returns whether enough have passed in a row.
    pub fn count_probe(&mut self, passed: bool) -> bool {
        self.passes = if passed { self.passes.saturating_add(1) } else { 0 };
        self.passes >= self.settings.ready_passes
    }

    /// Leaves the count of requests for the caller to fill in.
    pub fn status(&self, version: VersionId) -> ComponentStatus {
        self.versions[&version].status()
    }

    fn is_critical(&self, version: VersionId) -> bool {
        self.versions[&version].options.critical
    }

    pub fn start_limit(&self, version: VersionId) -> Option<Duration> {
        self.versions.get(&version)?.options.timeouts.start.or(self.settings.timeouts.start)
    }

    /// See [`Options::patience`].
    pub fn patience(&self, version: VersionId) -> Option<Duration> {
        self.versions.get(&version)?.options.patience()
    }

    /// `None` unless the version is between the end of its start and its turn to stop.
    pub fn is_critical_if_serving(&self, version: VersionId) -> Option<bool> {
        self.versions.get(&version).filter(|it| it.stage() == Stage::Serving).map(|it| it.options.critical)
    }

    /// The version of `name` whose value `viewer` gets. The new versions of a reload see each other.
    pub fn version_seen_by(&self, viewer: VersionId, name: &str) -> Option<VersionId> {
        let reload = self.versions.get(&viewer)?.paused.and_then(|id| self.replacements.get(&id));
        reload.and_then(|reload| reload.incoming(name)).or_else(|| self.tree.get(name))
    }
}

fn not_running() -> Error {
    Error::new(ErrorKind::Host, "The system is not running")
}
