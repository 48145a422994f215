//! Stopping whole components in a running system, and starting them again (rule 27).
//!
//! A component is *suspended* from its stop until it is up again. Any later pass may resume it, once
//! nothing that it depends on is recovering, so no task has to see a restart through to its end.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::drain::Departure;
use super::walk::{Direction, Failure, Pass, Visit, walk};
use super::{Engine, Run};
use crate::member::{Member, NotStarted, Stage, Tenure, Terms};
use crate::operation::Outcome;
use crate::tree::Tree;
use crate::{Error, ErrorKind, OnFailure, Operation, Reason};

impl Engine {
    pub fn restart_component(self: &Arc<Self>, name: &str) -> Operation<()> {
        let name = name.to_owned();
        self.perform(|engine, run| async move {
            let _floor = run.floor(&run.stopping).await?;
            let tree = engine.tree();
            let unknown = || Error::new(ErrorKind::Host, format!("There is no component {name}"));
            let member = tree.get(&name).ok_or_else(unknown)?;
            if member.options.on_failure == OnFailure::RestartDependents {
                engine.suspend_all(&tree, &run, &tree.dependents(&name)).await;
            }
            if !run.stopping.has_fired() {
                engine.suspend(member, &run, "restart").await;
                member.edit().failures.forget();
            }
            match (engine.resume(&run).await, run.stopping.reason()) {
                (Some(failure), _) => Err(failure.error),
                (None, Some(stopping)) => Err(stopping),
                (None, None) if member.stage() == Stage::Running => Ok(()),
                (None, None) => {
                    let message = format!("The component {name} will start once those that it depends on have");
                    Err(Error::new(ErrorKind::Host, message))
                }
            }
        })
    }

    /// Runs an operation on a system that is up, in a task that a stop waits for.
    pub(super) fn perform<F>(self: &Arc<Self>, operation: impl FnOnce(Arc<Self>, Arc<Run>) -> F) -> Operation<()>
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let state = self.state.lock();
        let run = match state.live_run() {
            Ok(run) => run,
            Err(error) => {
                drop(state);
                return Operation::refused(error);
            }
        };
        let (outcome, bus) = (Outcome::new(), self.common.bus.clone());
        let (result, work) = (outcome.operation(), operation(self.clone(), run.clone()));
        run.spawn(async move {
            let result = work.await;
            bus.delivered().await;
            outcome.set(result);
        });
        result
    }

    pub(super) async fn suspend_dependents(&self, member: &Member, tenure: &Tenure) {
        if self.tree().dependents(&member.name).is_empty() {
            return;
        }
        member.edit().refusing += 1;
        if let Ok(_floor) = tenure.run.floor(&tenure.no_retries).await {
            let tree = self.tree();
            self.suspend_all(&tree, &tenure.run, &tree.dependents(&member.name)).await;
        }
        member.edit().refusing -= 1;
    }

    async fn suspend_all(&self, tree: &Tree, run: &Run, members: &[Arc<Member>]) {
        let names = members.iter().map(|member| member.name.as_str()).collect();
        walk(tree, &self.common.bus, &Suspending { engine: self, run, names }).await;
    }

    /// Stops a component while its callers wait.
    pub(super) async fn suspend(&self, member: &Arc<Member>, run: &Run, reason: &str) {
        member.edit().stage = Stage::Suspended { since: Instant::now(), delay: Duration::ZERO };
        self.retire(member, run, Departure::Restart, reason, true).await;
    }

    /// Drains and stops a component in a system that goes on. Nothing of it is left afterwards.
    pub(super) async fn retire(
        &self,
        member: &Arc<Member>,
        run: &Run,
        departure: Departure,
        reason: &str,
        announce: bool,
    ) {
        member.end_repairs().await;
        self.wind_down(member, departure, reason, &run.cut).await;
        let contexts = member.contexts();
        if member.not_running().is_some() {
            member.kill_instances(&contexts).await;
            member.settle(Reason::Stopped);
        } else {
            let turn = member.begin_stop(announce);
            member.end_stop(turn, &member.dismiss(&contexts, run).await);
        }
        member.end_repairs().await;
    }

    /// Boxed because a resumption that fails schedules another.
    pub(super) fn resume_when_free<'a>(self: &'a Arc<Self>, run: &'a Arc<Run>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Ok(_floor) = run.floor(&run.stopping).await {
                self.resume(run).await;
            }
        })
    }

    /// Starts, in order, every suspended component that has nothing to wait for. Needs the floor.
    pub(super) async fn resume(self: &Arc<Self>, run: &Arc<Run>) -> Option<Failure> {
        let tree = self.tree();
        walk(&tree, &self.common.bus, &Resuming { engine: self, run, tree: &tree }).await.failure
    }

    /// Applies the policy of a suspended component that did not start.
    fn after_failed_resumption(self: &Arc<Self>, member: &Arc<Member>, run: &Arc<Run>, error: &Error) {
        self.change(|state| {
            let policy = member.options.on_failure;
            let restarts = !matches!(policy, OnFailure::Ignore | OnFailure::Exit);
            let mut own = member.edit();
            let delay = if restarts { own.failures.count(0, Duration::ZERO) } else { None };
            own.stage = delay.map_or(Stage::Failed, |delay| Stage::Suspended { since: Instant::now(), delay });
            drop(own);
            match (policy, delay) {
                _ if run.stopping.has_fired() => {}
                (OnFailure::Ignore, _) => {}
                (OnFailure::Exit, _) => self.exit_for(state, member, error.clone()),
                (_, None) => self.give_up(state, member, error),
                (OnFailure::RestartSystem, Some(delay)) => self.restart_system(state, member, delay),
                (_, Some(delay)) => {
                    let (engine, own) = (self.clone(), run.clone());
                    run.spawn(async move {
                        _ = own.stopping.unless_fired(sleep(delay)).await;
                        engine.resume_when_free(&own).await;
                    });
                }
            }
        });
    }
}

struct Suspending<'a> {
    engine: &'a Engine,
    run: &'a Run,
    names: HashSet<&'a str>,
}

impl Pass for Suspending<'_> {
    const DIRECTION: Direction = Direction::Stop;

    async fn visit(&self, member: &Arc<Member>) -> Visit {
        if self.names.contains(member.name.as_str()) && member.stage() == Stage::Running {
            self.engine.suspend(member, self.run, "restart").await;
        }
        Visit::Done
    }

    fn interrupted(&self) -> bool {
        self.run.stopping.has_fired()
    }

    fn carries_on(&self) -> bool {
        true
    }
}

struct Resuming<'a> {
    engine: &'a Arc<Engine>,
    run: &'a Arc<Run>,
    tree: &'a Tree,
}

impl Pass for Resuming<'_> {
    const DIRECTION: Direction = Direction::Start;

    async fn visit(&self, member: &Arc<Member>) -> Visit {
        let Self { engine, run, tree } = *self;
        let Stage::Suspended { since, delay } = member.stage() else { return Visit::Done };
        let recovering = |name: &String| {
            tree.layout.sees(&member.name, name) && tree.get(name).is_some_and(|earlier| earlier.is_recovering())
        };
        if since.elapsed() < delay || member.dependencies().iter().any(recovering) {
            return Visit::Done;
        }
        let turn = engine.change(|_| (!self.interrupted()).then(|| member.begin_start(run, true)));
        let Some(turn) = turn else { return Visit::Unreached };
        match member.start(turn, &Terms { run, layout: &tree.layout, interrupt: &run.stopping, late: true }).await {
            Ok(()) => member.restarted(since),
            Err(NotStarted::Aborted) => {}
            Err(NotStarted::Failed(error)) => {
                engine.after_failed_resumption(member, run, &error);
                return Visit::Failed(error);
            }
        }
        Visit::Done
    }

    fn interrupted(&self) -> bool {
        self.run.stopping.has_fired()
    }

    fn carries_on(&self) -> bool {
        true
    }
}
