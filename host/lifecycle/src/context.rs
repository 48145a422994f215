//! One instance's link to its system.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use crate::engine::Run;
use crate::member::Member;
use crate::operation::downcast;
use crate::scope::{Scope, panicked};
use crate::tree::Layout;
use crate::{BoxError, Error, ErrorKind, Hook, HookCall, HookKind, InFlight, Signal, Traffic, Value};

/// What a report says about the instance (rules 25 to 28).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// It lives, but cannot recover by itself.
    Reported,
    /// It is dead, so it gets no stop.
    Died,
    /// A call or request killed it. Its restart does not back off or count towards the limit.
    DiedInCall,
    /// It lives, but holds something of a dead instance. It is stopped and replaced at once and
    /// uncounted, under any policy, and there is no `component_failed`.
    Stale,
    /// Something that it can do without has died, such as the instance for one request.
    /// This is the event and nothing more.
    Contained,
}

/// One instance's link to its system. Keep a clone for as long as the instance lives.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    /// Tells this instance from those that had its index before.
    pub id: u64,
    pub abort: Signal,
    pub drain: Signal,
    pub stop: Signal,
    /// Fires with its first report.
    pub failed: Signal,
    /// Fires with the report of its death.
    pub died: Signal,
    /// Its start and its stop.
    pub calls: Scope,
    /// Its hooks and spawned tasks, which its stop waits for.
    pub work: Scope,
    name: String,
    index: u32,
    member: Weak<Member>,
    layout: Arc<Layout>,
    traffic: Traffic,
    requests: TaskTracker,
    aborting: Mutex<Aborting>,
}

#[derive(Default)]
struct Aborting {
    overridden: Option<bool>,
    answered: bool,
    interruption: Option<Error>,
}

impl Context {
    pub(crate) fn new(member: &Arc<Member>, index: u32, run: &Run, layout: Arc<Layout>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Inner {
            id: IDS.fetch_add(1, Relaxed),
            abort: Signal::new(),
            drain: run.drain.child(),
            stop: Signal::new(),
            failed: Signal::new(),
            died: Signal::new(),
            calls: Scope::new(&run.runtime),
            work: Scope::new(&run.runtime),
            name: member.name.clone(),
            index,
            member: Arc::downgrade(member),
            layout,
            traffic: member.slot.traffic.clone(),
            requests: member.requests.clone(),
            aborting: Mutex::new(Aborting { overridden: member.options.abortable, ..Aborting::default() }),
        }))
    }

    /// The component's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Which of the component's instances this is, counted from 0.
    pub fn instance(&self) -> u32 {
        self.0.index
    }

    /// Fires when an abortable start should give up.
    pub fn abort_signal(&self) -> Signal {
        self.0.abort.clone()
    }

    /// Fires when the system, or this version of the component, begins to drain.
    pub fn drain_signal(&self) -> Signal {
        self.0.drain.clone()
    }

    /// Fires when it is this instance's turn to stop, or it is killed.
    pub fn stop_signal(&self) -> Signal {
        self.0.stop.clone()
    }

    /// Says whether this start may be cut short, unless the definition says so. If the start was
    /// interrupted already, `true` fires the abort signal now.
    pub fn set_abortable(&self, abortable: bool) {
        self.update_aborting(|aborting| aborting.answered = abortable);
    }

    /// Fires the abort signal if the start is abortable, or once it turns so.
    pub(crate) fn interrupt(&self, reason: Error) {
        self.update_aborting(|aborting| {
            aborting.interruption.get_or_insert(reason);
        });
    }

    fn update_aborting(&self, update: impl FnOnce(&mut Aborting)) {
        let mut aborting = self.0.aborting.lock();
        update(&mut aborting);
        if aborting.overridden.unwrap_or(aborting.answered)
            && let Some(reason) = &aborting.interruption
        {
            self.0.abort.fire(reason.clone());
        }
    }

    /// The components that this one sees, in declared order (rule 3).
    pub fn names(&self) -> Vec<String> {
        self.0.layout.names_visible_to(self.name())
    }

    /// Whether `name` is among [`names`](Self::names).
    pub fn sees(&self, name: &str) -> bool {
        self.0.layout.sees(self.name(), name)
    }

    /// What the latest start of an earlier component produced. This one then depends on it.
    pub fn get<T: Any + Send + Sync>(&self, name: &str) -> Result<Arc<T>, Error> {
        let value = self.get_any(name).ok_or_else(|| {
            let message = if self.sees(name) {
                format!("The component {name} is not running")
            } else {
                format!("No component named {name} starts before {}", self.name())
            };
            Error::new(ErrorKind::Host, message)
        })?;
        downcast(name, value)
    }

    /// [`get`](Self::get), whatever the value's type.
    pub fn get_any(&self, name: &str) -> Option<Value> {
        self.depend_on(name);
        self.sees(name).then(|| self.0.layout.value(name))?
    }

    /// Has this component restarted with an earlier one whose policy is
    /// [`RestartDependents`](crate::OnFailure::RestartDependents).
    pub fn depend_on(&self, name: &str) {
        if self.sees(name)
            && let Some(member) = self.0.member.upgrade()
        {
            member.depend_on(name);
        }
    }

    /// Reports a failure that the instance cannot recover from by itself (rules 25 and 26).
    pub fn fail(&self, error: impl Into<BoxError>) {
        self.report(Error::component(error), Cause::Reported);
    }

    /// [`fail`](Self::fail), for a driver that knows more about what happened.
    pub fn report(&self, error: Error, cause: Cause) {
        if let Some(member) = self.0.member.upgrade()
            && let Some(engine) = member.common.engine.upgrade()
        {
            engine.report(&member, self, error, cause);
        }
    }

    /// Runs background work for this instance. An error or a panic is a [`fail`](Self::fail).
    ///
    /// The instance's stop waits for it, so it should end on the
    /// [stop signal](Self::stop_signal). It is dropped if the instance is killed, and at the turn
    /// of a component that has no stop.
    pub fn spawn(&self, work: impl Future<Output = Result<(), BoxError>> + Send + 'static) {
        let context = self.clone();
        drop(self.0.work.spawn(async move {
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => context.fail(error),
                Err(panic) => context.fail(panicked(panic)),
            }
            Ok(())
        }));
    }

    /// Keeps a drain waiting until the guard is dropped.
    pub fn begin_request(&self) -> InFlight {
        self.0.traffic.begin_request().also(self.0.requests.token())
    }

    /// Adds a hook, or replaces the component's hook of the same kind and name. What `run`
    /// returns is a detail for the report. The registration ends with this instance.
    pub fn register<F>(&self, hook: Hook, run: impl Fn(HookCall) -> F + Send + Sync + 'static) -> Result<(), Error>
    where
        F: Future<Output = Result<Option<String>, Error>> + Send + 'static,
    {
        match self.0.member.upgrade() {
            Some(member) => member.register(self, hook, Arc::new(move |call| Box::pin(run(call)))),
            None => Ok(()),
        }
    }

    /// Removes a check from the component, or any other hook from this instance.
    pub fn unregister(&self, kind: HookKind, name: &str) {
        if let Some(member) = self.0.member.upgrade() {
            member.unregister(self, kind, name);
        }
    }
}
