//! A system on Tokio: its public handle, and all that carries out the machine's decisions.

mod builder;
mod checks;
mod component;
mod context;
mod driver;
mod effects;
mod engine;
mod hooks;
mod listeners;
mod member;
mod native;
mod operation;
#[cfg(unix)]
mod os_signals;
mod probes;
mod scope;
mod traffic;
mod waits;

use std::sync::Arc;

pub use self::builder::{DefinitionError, Step, SystemBuilder};
pub use self::component::Component;
pub use self::context::Context;
pub use self::driver::{Driver, Instance, Value};
use self::engine::Engine;
pub use self::listeners::{Events, Listener};
pub use self::operation::{Components, Operation};
pub use self::traffic::{InFlight, Traffic};
use crate::machine::{Input, Rollback, ShutdownTime};
use crate::model::wording::list;
use crate::{Error, ErrorKind, Event, HookKind, Liveness, Pending, Readiness, Status, SystemState};

/// Components that start in order and stop in reverse. Clones are the same system.
///
/// An operation begins when its method is called, and goes on in a Tokio task whether or not its
/// [`Operation`] is awaited. So one may be asked for from a listener, and takes effect before the
/// next step. The first must be called inside a Tokio runtime.
#[derive(Clone)]
pub struct System(Arc<Engine>);

impl System {
    /// Begins a definition.
    pub fn builder() -> SystemBuilder {
        SystemBuilder::new()
    }

    /// The name in its events.
    pub fn name(&self) -> &str {
        &self.0.settings.name
    }

    /// Starts every component. If that fails, what had started is stopped before the error is
    /// given.
    pub fn start(&self) -> Operation<Components> {
        self.0.ask(|_, ticket| Input::Start(ticket, Rollback::Stop), values)
    }

    /// A process's first start: if it fails or times out, the stop that follows is an
    /// [`exit`](Self::exit), and [`exited`](Self::exited) gives the start's error.
    pub fn start_or_exit(&self) -> Operation<Components> {
        self.0.ask(|_, ticket| Input::Start(ticket, Rollback::Exit), values)
    }

    /// Starts the system, and resolves when it has [`exited`](Self::exited).
    pub fn run(&self) -> Operation<()> {
        self.start_or_exit();
        self.exited()
    }

    /// Drains, then stops every component in reverse. A failed stop halts, and the next one
    /// carries on from there.
    pub fn stop(&self) -> Operation<()> {
        self.stop_because("stop")
    }

    /// A [`stop`](Self::stop) whose hooks and `system_draining` are given this reason.
    pub fn stop_because(&self, reason: &str) -> Operation<()> {
        self.0.ask(|_, ticket| Input::Stop(ticket, reason.to_owned()), |_| ())
    }

    /// A stop and then a start.
    pub fn restart(&self) -> Operation<Components> {
        self.0.ask(|_, ticket| Input::Restart(ticket), values)
    }

    /// Stops one component and starts it again, while its callers wait. Under
    /// [`OnFailure::RestartDependents`](crate::OnFailure), its dependents too.
    ///
    /// A stop that fails is killed. A start that fails is the error, and is then handled by the
    /// component's policy.
    pub fn restart_component(&self, name: &str) -> Operation<()> {
        self.0.ask(|_, ticket| Input::RestartComponent(ticket, name.to_owned()), |_| ())
    }

    /// Replaces the definition of a running system, touching only what is not
    /// [kept](crate::Component::keep).
    ///
    /// New versions start and warm up in order. Then `commit` is called, to switch traffic to
    /// them, and the versions that were replaced or removed drain and stop in reverse. If a new
    /// version fails, or a stop comes, the new versions are stopped and `commit` is never called.
    pub fn reload(&self, steps: Step, commit: impl FnOnce() + Send + 'static) -> Operation<()> {
        self.0.reload(steps, Box::new(commit))
    }

    /// Turns unready, fires the drain signals and runs the drain hooks, and keeps serving.
    /// A stop carries on from there; only a restart makes the system ready again.
    pub fn drain(&self, reason: &str) -> Operation<()> {
        self.0.ask(|_, ticket| Input::Drain(ticket, reason.to_owned()), |_| ())
    }

    /// The stop before the process ends: it has the flip window, is always bounded,
    /// and no start can follow. Gives what [`exited`](Self::exited) gives.
    pub fn exit(&self, reason: &str) -> Operation<()> {
        self.0.handle(Input::Exit(reason.to_owned()));
        self.exited()
    }

    /// Makes [`exited`](Self::exited) fail at once, naming what is unfinished.
    pub fn force_exit(&self) {
        let unfinished: Vec<_> = self.waiting_for().iter().map(ToString::to_string).collect();
        let detail =
            if unfinished.is_empty() { String::new() } else { format!(" while waiting for {}", list(&unfinished)) };
        self.0.exited.set(Err(Error::new(ErrorKind::Abort, format!("The exit was forced{detail}"))));
    }

    /// The longest that an exit can take.
    pub fn shutdown_time(&self) -> ShutdownTime {
        self.0.state.lock().machine.shutdown_time()
    }

    /// Resolves when the process should end. An error says why it should end with a failure:
    /// the first start failed, a failure policy ended it, the stop failed, or the exit was forced.
    pub fn exited(&self) -> Operation<()> {
        self.0.exited.operation()
    }

    /// Whether an exit has begun.
    pub fn is_exiting(&self) -> bool {
        self.0.state.lock().machine.is_exiting()
    }

    /// Resolves when the current start has ended and the system is warm, or fails if a stop
    /// comes first.
    pub fn warmed(&self) -> Operation<()> {
        self.0.ask(|_, ticket| Input::Warmed(ticket), |_| ())
    }

    /// Resolves when no request is in flight.
    pub async fn requests_drained(&self) {
        self.0.requests_drained(|_| true).await;
    }

    /// Where it is in its life.
    pub fn state(&self) -> SystemState {
        self.0.system_state()
    }

    /// One readiness probe.
    pub async fn readiness(&self) -> Readiness {
        self.0.readiness().await
    }

    /// One liveness probe.
    pub async fn liveness(&self) -> Liveness {
        self.0.liveness().await
    }

    /// Runs every check, so that [`status`](Self::status) has fresh results. It counts as no probe.
    pub async fn run_checks(&self) {
        futures::future::join(self.0.run_checks(HookKind::Readiness), self.0.run_checks(HookKind::Liveness)).await;
    }

    /// Each component's state, and the last reports.
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// The starts, stops, hooks and requests that it is waiting for, oldest first.
    pub fn waiting_for(&self) -> Vec<Pending> {
        let (activities, now) = (self.0.state.lock().machine.activities(), self.0.built.elapsed());
        let pending = |(name, activity, began)| Pending { name, activity, elapsed: now - began };
        let mut all: Vec<_> = activities.into_iter().map(pending).chain(self.0.waits.list()).collect();
        all.sort_by_key(|pending| std::cmp::Reverse(pending.elapsed));
        all
    }

    /// Calls `listener` with each later event, in order and one at a time. It must not block.
    pub fn listen(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Listener {
        self.0.bus.listen(Arc::new(listener))
    }

    /// Each later event, as a stream.
    pub fn events(&self) -> Events {
        self.0.bus.stream()
    }

    /// Adds an embedder's event to the stream, such as a reload that failed to compile.
    pub fn emit(&self, event: Event) {
        self.0.bus.emit(event);
    }
}

fn values(engine: &Engine) -> Components {
    let members: Vec<_> = engine.state.lock().current().cloned().collect();
    Components(Arc::new(members.iter().filter_map(|member| Some((member.name.clone(), member.value()?))).collect()))
}
