//! Starting a component's instances (rules 13, 14, 20 and 26).

use std::future::pending;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::{Member, Seat, Stage, Standing, State, Tenure, Turn};
use crate::engine::Run;
use crate::scope::{Call, expiry, sleep_exactly, watched};
use crate::tree::Layout;
use crate::{Activity, Context, Error, ErrorKind, EventKind, Instance, Reason, Signal, defaults};

/// What a start runs under.
pub(crate) struct Terms<'a> {
    pub run: &'a Arc<Run>,
    pub layout: &'a Arc<Layout>,
    /// Asks an abortable start to give up.
    pub interrupt: &'a Signal,
    /// It joins a system that is up, so it is always limited and warms up before it takes calls.
    pub late: bool,
}

pub(crate) enum NotStarted {
    Aborted,
    Failed(Error),
}

impl Member {
    /// Queues the first event of a start. Safe under the engine's lock.
    pub fn begin_start(&self, run: &Arc<Run>, announce: bool) -> Turn<'_> {
        let mut state = self.edit();
        if !matches!(state.stage, Stage::Suspended { .. }) {
            state.stage = Stage::Starting;
        }
        state.drained = false;
        state.tenure =
            Some(Tenure { run: run.clone(), no_retries: run.stopping.child(), no_repairs: run.ending.child() });
        let has_start = self.options.has_start;
        if announce {
            let missing = EventKind::ComponentStartSkipped { reason: Reason::Missing };
            self.queue(if has_start { EventKind::ComponentStartInitiated } else { missing });
        }
        Turn {
            _wait: has_start.then(|| self.common.waits.begin(&self.name, Activity::Start)),
            began: Instant::now(),
            announced: announce && has_start,
        }
    }

    /// Starts every instance, or leaves none.
    pub async fn start(self: &Arc<Self>, turn: Turn<'_>, terms: &Terms<'_>) -> Result<(), NotStarted> {
        self.common.bus.flush();
        let (began, announced) = (turn.began, turn.announced);
        let succeeded = |state: &mut State| {
            (state.stage, state.status) = (Stage::Running, Reason::Started);
            if announced {
                self.queue(EventKind::ComponentStartSucceeded { duration: began.elapsed() });
            }
        };
        let result = self.fill(0..self.options.instances, true, terms, succeeded).await;
        drop(turn);
        if let Err(outcome) = &result {
            let (duration, mut state) = (began.elapsed(), self.edit());
            let (status, stage, event) = match outcome {
                NotStarted::Aborted => {
                    let timed_out = terms.interrupt.reason().is_some_and(|error| error.kind() == ErrorKind::Timeout);
                    let reason = if timed_out { Reason::Timeout } else { Reason::Abort };
                    (Reason::Abort, Stage::Stopped, EventKind::ComponentStartAborted { reason, duration })
                }
                NotStarted::Failed(error) => {
                    state.last_error = Some(error.clone());
                    (Reason::Failure, Stage::Failed, EventKind::ComponentStartFailed { duration, error: error.clone() })
                }
            };
            state.status = status;
            if state.stage == Stage::Starting {
                state.stage = stage;
            }
            if announced {
                self.queue(event);
            }
        }
        self.common.bus.flush();
        result
    }

    /// Starts one instance of a running component, in a seat that is empty.
    pub async fn start_replacement(self: &Arc<Self>, index: u32, terms: &Terms<'_>) -> Result<(), NotStarted> {
        let _wait = self.common.waits.begin(&self.name, Activity::Start);
        self.fill(index..index + 1, false, terms, |_| {}).await
    }

    /// `succeeded` runs in the same instant that reports stop failing the start.
    async fn fill(
        self: &Arc<Self>,
        indexes: Range<u32>,
        open: bool,
        terms: &Terms<'_>,
        succeeded: impl FnOnce(&mut State),
    ) -> Result<(), NotStarted> {
        let contexts: Vec<_> = indexes.map(|index| self.take_seat(index, terms)).collect();
        let result = async {
            self.launch_all(&contexts, terms).await?;
            // A start that was interrupted is about to be stopped, and listeners may have closed already.
            if open && !terms.interrupt.has_fired() {
                self.open(&contexts[0], terms).await.map_err(NotStarted::Failed)?;
            }
            if terms.late {
                // An interrupted warm-up has started all the same, so it is admitted, to be stopped.
                _ = terms.interrupt.unless_fired(self.warm_up(&contexts)).await;
            }
            self.admit(&contexts, succeeded).map_err(NotStarted::Failed)
        };
        let result = result.await;
        if result.is_err()
            && let Err(error) = self.dismiss(&contexts, terms.run).await
        {
            self.failed(error);
        }
        result
    }

    fn take_seat(self: &Arc<Self>, index: u32, terms: &Terms<'_>) -> Context {
        let context = Context::new(self, index, terms.run, terms.layout.clone());
        let (standing, since) = (Standing::Starting, Instant::now());
        let seat = Seat { context: context.clone(), standing, since, stop: None, started: None };
        self.state.lock().seats[index as usize] = Some(seat);
        context
    }

    async fn launch_all(&self, contexts: &[Context], terms: &Terms<'_>) -> Result<(), NotStarted> {
        // One instance's failure is the component's, so the others may as well give up.
        let interrupt = terms.interrupt.child();
        let launches = contexts.iter().map(|context| async {
            let result = self.launch(context, &interrupt, terms).await;
            if let Err(NotStarted::Failed(error)) = &result {
                interrupt.fire(error.clone());
            }
            result
        });
        let failures = join_all(launches).await.into_iter().filter_map(Result::err);
        failures.min_by_key(|outcome| matches!(outcome, NotStarted::Aborted)).map_or(Ok(()), Err)
    }

    /// Runs one instance's start. If that fails, none of its code is executing afterwards.
    async fn launch(&self, context: &Context, interrupt: &Signal, terms: &Terms<'_>) -> Result<(), NotStarted> {
        let (driver, own) = (self.driver.clone(), context.clone());
        let call = context.0.calls.spawn(async move { driver.start(own).await });
        let relay = async { context.interrupt(interrupt.fired().await) };
        let result = watched(self.await_start(context, call.clone(), terms), relay).await;
        if result.is_err() {
            futures::join!(context.0.calls.kill(), async { self.driver.preempt() });
        }
        // A start may have returned an instance even though it counts as failed.
        if let Some(Ok(instance)) = call.now_or_never() {
            let value = instance.value();
            if let Some(seat) = self.state.lock().seat(context) {
                seat.started = Some((instance, value));
            }
        }
        if result.is_err() {
            self.kill_instance(context).await;
        }
        result
    }

    async fn await_start(
        &self,
        context: &Context,
        call: Call<Arc<dyn Instance>>,
        terms: &Terms<'_>,
    ) -> Result<(), NotStarted> {
        let abort = &context.0.abort;
        let mut ended = pin!(async {
            // Lets every branch of a group launch before any is seen to end.
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                error = context.0.failed.fired() => Err(error),
                result = call => result.map(drop),
                error = async { (abort.fired().await, sleep_exactly(self.options.abort_grace).await).0 } => Err(error),
            }
        });
        let judged = async {
            let result = tokio::select! {
                biased;
                result = &mut ended => result,
                error = self.start_expiry(terms) => {
                    if !abort.has_fired() {
                        context.interrupt(error.clone());
                        if abort.has_fired() {
                            _ = ended.await;
                        }
                        return Err(NotStarted::Failed(error));
                    }
                    ended.await
                }
            };
            result.map_err(|error| if abort.has_fired() { NotStarted::Aborted } else { NotStarted::Failed(error) })
        };
        terms.run.cut.unless_fired(judged).await.map_err(NotStarted::Failed)?
    }

    /// Resolves when the component's own limit, or the one that stands in for it, has run out.
    async fn start_expiry(&self, terms: &Terms<'_>) -> Error {
        let system = self.common.settings.timeouts;
        let limit = match self.options.timeouts.start {
            Some(own) => expiry(Some(own)).await,
            None if terms.late => expiry(system.start.or(Some(defaults::AWAITED_START))).await,
            None => {
                terms.run.bounded.cancelled().await;
                sleep(defaults::AWAITED_START).await;
                if system.stop.is_some() && terms.run.stopping.has_fired() {
                    return pending().await;
                }
                defaults::AWAITED_START
            }
        };
        self.timed_out(limit, "starting")
    }

    async fn open(&self, first: &Context, terms: &Terms<'_>) -> Result<(), Error> {
        if !self.options.driven {
            return Ok(());
        }
        let (driver, traffic) = (self.driver.clone(), self.slot.traffic.clone());
        tokio::select! {
            biased;
            opened = first.0.calls.spawn(async move { driver.open(traffic).await }) => opened?,
            error = terms.run.cut.fired() => return Err(error),
            error = self.start_expiry(terms) => return Err(error),
        }
        self.state.lock().listening = true;
        Ok(())
    }

    fn admit(&self, contexts: &[Context], succeeded: impl FnOnce(&mut State)) -> Result<(), Error> {
        let mut state = self.edit();
        if let Some(error) = contexts.iter().find_map(|context| context.0.failed.reason()) {
            return Err(error);
        }
        let mut admitted = Vec::new();
        for context in contexts {
            if let Some(seat) = state.seat(context) {
                (seat.standing, seat.since) = (Standing::Serving, Instant::now());
                admitted.extend(seat.started.clone());
            }
        }
        let _earlier = std::mem::replace(&mut state.value, admitted.last().map(|(_, value)| value.clone()));
        succeeded(&mut state);
        drop(state);
        admitted.iter().for_each(|(instance, _)| instance.admit());
        Ok(())
    }
}
