//! One instance's link to its system.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use super::member::Member;
use super::operation::downcast;
use super::scope::{Scope, tracker};
use super::{InFlight, Traffic, Value};
use crate::machine::{Cause, Dependency, Input, InstanceId};
use crate::order::Order;
use crate::pool::OperationId;
use crate::{BoxError, Error, ErrorKind, Event, Hook, HookCall, HookKind, Signal, SystemState, defaults};

/// One instance's link to its system. Keep a clone for as long as the instance lives.
#[derive(Clone)]
pub struct Context(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub id: InstanceId,
    pub abort: Signal,
    pub drain: Signal,
    pub stop: Signal,
    /// Its start and its stop.
    pub calls: Scope,
    /// Its hooks and spawned tasks, which its stop waits for.
    pub work: Scope,
    /// The requests that it has begun by itself.
    pub requests: TaskTracker,
    member: Weak<Member>,
    order: Arc<Order>,
    operation: OperationId,
    traffic: Traffic,
    /// The same, over its version.
    all_requests: TaskTracker,
}

impl Context {
    pub(super) fn new(
        member: &Arc<Member>,
        id: InstanceId,
        order: Arc<Order>,
        operation: OperationId,
        drain: Signal,
        runtime: &Handle,
    ) -> Self {
        let (abort, stop, calls, work) = (Signal::new(), Signal::new(), Scope::new(runtime), Scope::new(runtime));
        let (traffic, requests, all_requests) = (member.traffic.clone(), tracker(), member.requests.clone());
        let member = Arc::downgrade(member);
        Self(Arc::new(Inner {
            id,
            abort,
            drain,
            stop,
            calls,
            work,
            requests,
            member,
            order,
            operation,
            traffic,
            all_requests,
        }))
    }

    /// The operation that started this instance. Its calls carry this, to reach the versions that are paused for it.
    pub fn operation(&self) -> OperationId {
        self.0.operation
    }

    /// The component's name.
    pub fn name(&self) -> &str {
        self.0.traffic.name()
    }

    /// Which of the component's instances this is, counted from 0.
    pub fn instance(&self) -> u32 {
        self.0.id.number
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
        self.0.member.upgrade().inspect(|member| member.tell(Input::Abortable(self.0.id, abortable)));
    }

    /// The components that this one sees, in declared order.
    pub fn names(&self) -> Vec<String> {
        self.0.order.names_visible_to(self.name())
    }

    /// Whether `name` is among [`names`](Self::names).
    pub fn sees(&self, name: &str) -> bool {
        self.0.order.sees(self.name(), name)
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
        let member = self.0.member.upgrade().filter(|_| self.sees(name))?;
        member.depend_on(name, Dependency::Calls);
        let engine = member.engine.upgrade()?;
        let seen = engine.state.lock().machine.version_seen_by(member.id, name)?;
        engine.member(seen)?.value()
    }

    /// Has this component restarted with an earlier one whose policy is
    /// [`RestartDependents`](crate::OnFailure::RestartDependents).
    pub fn depend_on(&self, name: &str) {
        if self.sees(name) {
            self.tie_to(name, Dependency::Calls);
        }
    }

    /// Says how closely this component is tied to an earlier one, which decides what stops and pauses with that one.
    pub fn tie_to(&self, name: &str, how: Dependency) {
        self.0.member.upgrade().inspect(|member| member.depend_on(name, how));
    }

    /// Reports a failure that the instance cannot recover from by itself.
    pub fn fail(&self, error: impl Into<BoxError>) {
        self.report(Error::component(error), Cause::Reported);
    }

    /// [`fail`](Self::fail), for a driver that knows more about what happened.
    pub fn report(&self, error: Error, cause: Cause) {
        if let Some(engine) = self.0.member.upgrade().and_then(|member| member.engine.upgrade()) {
            let has_clients = engine.system_state() == SystemState::Starting && engine.requests_in_flight() > 0;
            engine.handle(Input::Report { instance: self.0.id, error, cause, has_clients });
        }
    }

    /// Adds an event to its system's stream.
    pub fn emit(&self, event: Event) {
        self.0.traffic.emit(event);
    }

    /// Runs background work for this instance. An error or a panic is a [`fail`](Self::fail).
    ///
    /// The instance's stop waits for it, so it should end on the
    /// [stop signal](Self::stop_signal). It is dropped if the instance is killed, and at the turn
    /// of a component that has no stop.
    pub fn spawn(&self, work: impl Future<Output = Result<(), BoxError>> + Send + 'static) {
        let context = self.clone();
        self.0.work.spawn(async { Ok(work.await?) }, move |result| _ = result.map_err(|error| context.fail(error)));
    }

    /// Keeps a drain waiting until the guard is dropped.
    pub fn begin_request(&self) -> InFlight {
        self.0.traffic.begin_request().also([self.0.requests.token(), self.0.all_requests.token()])
    }

    /// Whether any of those guards is alive.
    pub fn has_requests(&self) -> bool {
        !self.0.requests.is_empty()
    }

    /// The limit on this instance's start.
    pub fn start_limit(&self) -> Duration {
        let engine = self.0.member.upgrade().and_then(|member| member.engine.upgrade());
        engine.and_then(|it| it.state.lock().machine.start_limit(self.0.id.version)).unwrap_or(defaults::AWAITED_START)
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
