//! Runs the state machine: feeds it the time and what happens, and carries out its actions on Tokio.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::builder::{Checked, DefinitionError};
use super::effects::Reports;
use super::listeners::Bus;
use super::member::Member;
use super::operation::{Operation, Outcome};
use super::scope::sleep_exactly;
use super::waits::Waits;
use super::{Context, Step, Traffic};
use crate::machine::{Action, Input, Machine, Settings, Ticket, Time};
use crate::pool::VersionId;
use crate::{Error, ErrorKind, Event, Signal};

type Reply = Box<dyn FnOnce(&Engine, Result<(), Error>) + Send>;
type Commit = Box<dyn FnOnce() + Send>;

pub(super) struct Engine {
    pub settings: Arc<Settings>,
    pub bus: Arc<Bus>,
    pub waits: Waits,
    pub reports: Mutex<Reports>,
    pub exited: Outcome,
    pub built: Instant,
    /// No component's code runs under it, nor is any of their values dropped.
    pub state: Mutex<State>,
    runtime: OnceLock<Handle>,
}

pub(super) struct State {
    pub machine: Machine,
    pub members: HashMap<VersionId, Arc<Member>>,
    /// The parent of every instance's drain signal, in this life of the system.
    pub drain: Signal,
    /// The system's drain has closed the listeners, so none may open again.
    pub is_closed: bool,
    replies: HashMap<Ticket, Reply>,
    commits: HashMap<Ticket, Commit>,
    effects: HashMap<Ticket, AbortOnDropHandle<()>>,
    timer: Option<((Time, bool), AbortOnDropHandle<()>)>,
    /// Whoever finds this false takes actions until none is left, so they are taken in order and one at a time.
    is_driven: bool,
}

impl State {
    /// The members of the tree, in declared order.
    pub fn current(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.machine.tree.versions.iter().map(|id| &self.members[id])
    }
}

impl Engine {
    pub fn new(settings: Settings, steps: Step) -> Result<Arc<Self>, DefinitionError> {
        let Checked { draft, drivers } = Checked::new(steps, false)?;
        let (machine, bus) = (Machine::new(settings, draft), Arc::<Bus>::default());
        Ok(Arc::new_cyclic(|engine| {
            let members = drivers.into_iter().map(|(id, name, driver, is_native)| {
                (id, Arc::new(Member::new(id, driver, is_native, Traffic::new(&name, bus.clone()), engine.clone())))
            });
            let (settings, members, (replies, commits, effects, timer)) =
                (machine.settings.clone(), members.collect(), Default::default());
            let drain = Signal::new();
            let state =
                State { machine, members, drain, is_closed: false, replies, commits, effects, timer, is_driven: false };
            let (waits, reports, exited, runtime) = Default::default();
            Self { settings, bus, waits, reports, exited, built: Instant::now(), state: Mutex::new(state), runtime }
        }))
    }

    pub fn handle(self: &Arc<Self>, input: Input) {
        self.drive(self.state.lock(), Some(input));
    }

    /// Makes a request of the machine. `output` makes the operation's result, at the moment when it succeeds.
    pub fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        input: impl FnOnce(&mut State, Ticket) -> Input,
        output: fn(&Self) -> T,
    ) -> Operation<T> {
        let ((sender, operation), mut state) = (Operation::channel(), self.state.lock());
        let ticket = state.machine.ticket();
        state.replies.insert(ticket, Box::new(move |engine, result| _ = sender.send(result.map(|()| output(engine)))));
        let input = input(&mut state, ticket);
        self.drive(state, Some(input));
        operation
    }

    pub fn reload(self: &Arc<Self>, steps: Step, commit: Commit) -> Operation<()> {
        let Checked { draft, drivers } = match Checked::new(steps, true) {
            Ok(checked) => checked,
            Err(error) => return Operation::refused(Error::new(ErrorKind::Host, error.to_string())),
        };
        let input = |state: &mut State, ticket| {
            for (id, name, driver, is_native) in drivers {
                let running = state.machine.tree.get(&name).map(|running| state.members[&running].traffic.clone());
                let traffic = running.unwrap_or_else(|| Traffic::new(&name, self.bus.clone()));
                traffic.set_leaving(state.drain.has_fired());
                state.members.insert(id, Arc::new(Member::new(id, driver, is_native, traffic, Arc::downgrade(self))));
            }
            state.commits.insert(ticket, commit);
            Input::Reload(ticket, draft)
        };
        self.ask(input, |_| ())
    }

    pub fn member(&self, id: VersionId) -> Option<Arc<Member>> {
        self.state.lock().members.get(&id).cloned()
    }

    /// Every version, with the old and new ones of reloads, oldest first.
    pub fn all_members(&self) -> Vec<Arc<Member>> {
        let mut members: Vec<_> = self.state.lock().members.values().cloned().collect();
        members.sort_by_key(|member| member.id);
        members
    }

    fn drive(self: &Arc<Self>, mut state: MutexGuard<'_, State>, input: Option<Input>) {
        if let Some(Input::Done(ticket, _)) = &input {
            state.effects.remove(ticket);
        }
        input.into_iter().for_each(|input| state.machine.handle(self.built.elapsed(), input));
        if std::mem::replace(&mut state.is_driven, true) {
            return;
        }
        while let Some(action) = state.machine.poll(self.built.elapsed()) {
            MutexGuard::unlocked(&mut state, || self.perform(action));
        }
        state.is_driven = false;
        let deadline = state.machine.deadline();
        if state.timer.as_ref().map(|(set, _)| *set) != deadline {
            state.timer = deadline.map(|deadline| (deadline, self.set_timer(deadline)));
        }
    }

    fn set_timer(self: &Arc<Self>, (time, is_exact): (Time, bool)) -> AbortOnDropHandle<()> {
        let (engine, at) = (Arc::downgrade(self), self.built + time);
        AbortOnDropHandle::new(self.runtime().spawn(async move {
            if is_exact {
                sleep_exactly(at).await
            } else {
                sleep_until(at).await
            }
            Weak::upgrade(&engine).inspect(|engine| engine.drive(engine.state.lock(), None));
        }))
    }

    fn runtime(&self) -> &Handle {
        self.runtime.get_or_init(Handle::current)
    }

    /// Tells the machine when `work` has ended, unless its ticket is cancelled. What ends at once costs no task.
    fn after(self: &Arc<Self>, ticket: Option<Ticket>, work: impl Future<Output = Input> + Send + 'static) {
        // Tokio's budget would have a wide group poll all its branches again for every few that end.
        let (engine, _context) = (self.clone(), self.runtime().enter());
        let mut work = Box::pin(unconstrained(work.map(move |input| engine.handle(input))));
        if (&mut work).now_or_never().is_none() {
            let (mut state, task) = (self.state.lock(), tokio::spawn(work));
            state.effects.extend(ticket.map(|ticket| (ticket, AbortOnDropHandle::new(task))));
        }
    }

    fn perform(self: &Arc<Self>, action: Action) {
        let with = |id, act: &dyn Fn(&Arc<Member>)| self.member(id).iter().for_each(act);
        match action {
            Action::Emit(name, kind) => self.bus.emit(Event::new(name, kind)),
            Action::Reply(ticket, result) => {
                let mut state = self.state.lock();
                let (reply, commit) = (state.replies.remove(&ticket), state.commits.remove(&ticket));
                drop((state, commit));
                reply.into_iter().for_each(|reply| reply(self, result.clone()));
            }
            Action::Exit(result) => self.exited.set(result),
            Action::Reset => {
                let mut state = self.state.lock();
                (state.drain, state.is_closed) = (Signal::new(), false);
                drop(state);
                self.all_members().iter().for_each(|member| member.reset());
            }
            Action::Commit(ticket) => {
                let commit = self.state.lock().commits.remove(&ticket);
                commit.into_iter().for_each(|commit| commit());
            }
            Action::Route(id, route) => with(id, &|member| member.driver.route(route)),
            Action::SignalDrain { version, reason, leaves } => self.signal_drain(version, reason, leaves),
            Action::Cut { version, close } => with(version, &|member| {
                drop(close.then(|| member.close()));
                member.driver.cut();
            }),
            Action::Destroy(id) => {
                let member = self.state.lock().members.remove(&id);
                drop(member.map(|member| member.close()));
            }
            Action::Start { instance, order, operation } => with(instance.version, &|member| {
                let drain = self.state.lock().drain.child();
                member.traffic.set_leaving(drain.has_fired());
                member.start(Context::new(member, instance, order.clone(), operation, drain, self.runtime()));
            }),
            Action::Abort(id, reason) => with(id.version, &|member| {
                member.context(id).inspect(|context| context.0.abort.fire(reason.clone()));
            }),
            Action::Admit(id) => with(id.version, &|member| member.admit(id)),
            Action::Close(id) => with(id.version, &|member| member.started(id).iter().for_each(|(_, it)| it.close())),
            Action::Stop(id) => with(id.version, &|member| member.stop(id)),
            Action::Kill(id) => {
                with(id.version, &|member| self.after(None, member.kill(id).map(move |()| Input::Killed(id))))
            }
            Action::Run(ticket, effect) => {
                let engine = self.clone();
                self.after(Some(ticket), async move { Input::Done(ticket, engine.run(effect).await) });
            }
            Action::Cancel(ticket) => _ = self.state.lock().effects.remove(&ticket),
        }
    }

    fn signal_drain(&self, version: Option<VersionId>, reason: String, leaves: bool) {
        let reason = Error::new(ErrorKind::Abort, reason);
        let members = version.map_or_else(|| self.all_members(), |id| Vec::from_iter(self.member(id)));
        members.iter().filter(|_| leaves).for_each(|member| member.traffic.set_leaving(true));
        match version {
            None => self.state.lock().drain.fire(reason),
            Some(_) => members.iter().flat_map(|it| it.contexts(true)).for_each(|it| it.0.drain.fire(reason.clone())),
        }
    }
}
