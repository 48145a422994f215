//! Stopping and killing a component's instances (rules 9, 20, 21 and 33).

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use tokio::time::Instant;

use super::{Member, Seat, Stage, Turn};
use crate::engine::Run;
use crate::scope::{Call, expiry};
use crate::{Activity, Context, Error, ErrorKind, EventKind, Reason, defaults};

impl Member {
    /// Lets no more instances be replaced, and waits for the replacements under way.
    pub async fn end_repairs(&self) {
        if let Some(tenure) = &self.state.lock().tenure {
            tenure.no_retries.fire(stopping());
            tenure.no_repairs.fire(stopping());
        }
        self.repairs.wait().await;
    }

    /// Whether its requests and shutdown hooks are still to be seen to. True once for each start.
    pub fn take_undrained(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().drained, true)
    }

    /// Closes its listeners, if they are open. The future waits for their connections.
    pub fn close(&self) -> Option<BoxFuture<'static, ()>> {
        let listening = std::mem::take(&mut self.state.lock().listening);
        listening.then(|| self.driver.close())
    }

    /// Queues the first event of a stop. Safe under the engine's lock.
    pub fn begin_stop(&self, announce: bool) -> Turn<'_> {
        let mut state = self.edit();
        if !matches!(state.stage, Stage::Suspended { .. }) {
            state.stage = Stage::Stopping;
        }
        let has_stop = self.options.has_stop;
        if announce {
            let missing = EventKind::ComponentStopSkipped { reason: Reason::Missing };
            self.queue(if has_stop { EventKind::ComponentStopInitiated } else { missing });
        }
        let wait = self.common.waits.begin(&self.name, Activity::Stop);
        Turn { _wait: Some(wait), began: Instant::now(), announced: announce && has_stop }
    }

    /// Records and tells how a stop went. If it failed, what is left of the component stays up.
    pub fn end_stop(&self, turn: Turn<'_>, result: &Result<(), Error>) {
        let (duration, announced) = (turn.began.elapsed(), turn.announced);
        drop(turn);
        match result {
            Ok(()) => self.settle(Reason::Stopped),
            Err(_) if self.contexts().is_empty() => self.settle(Reason::Failure),
            Err(_) => {}
        }
        match result.clone() {
            Ok(()) if announced => self.emit(EventKind::ComponentStopSucceeded { duration }),
            Ok(()) => {}
            Err(error) if announced => {
                self.state.lock().last_error = Some(error.clone());
                self.emit(EventKind::ComponentStopFailed { duration, error });
            }
            Err(error) => self.failed(error),
        }
    }

    /// Marks a component that has no instance left.
    pub fn settle(&self, status: Reason) {
        let mut state = self.edit();
        state.status = status;
        if !matches!(state.stage, Stage::Suspended { .. }) {
            state.stage = Stage::Stopped;
            let _value = state.value.take();
            drop(state);
        }
    }

    /// Makes it as it was before its first start, but for its failures.
    pub fn reset(&self) {
        let mut state = self.edit();
        (state.stage, state.status, state.tenure) = (Stage::Stopped, Reason::Stopped, None);
        state.dependencies.clear();
        let _value = state.value.take();
        drop(state);
    }

    /// Stops these instances side by side. Dropping the future leaves the stops running, for the
    /// next call to wait for (rule 9).
    pub async fn stop_instances(&self, contexts: &[Context]) -> Result<(), Error> {
        self.common.bus.flush();
        let stops = contexts.iter().map(|context| self.stop_instance(context));
        join_all(stops).await.into_iter().collect()
    }

    async fn stop_instance(&self, context: &Context) -> Result<(), Error> {
        let Some(call) = self.call_stop(context) else {
            self.kill_instance(context).await;
            return Ok(());
        };
        // Lets every branch of a group launch before any is seen to end.
        tokio::task::yield_now().await;
        let result = call.await;
        if result.is_ok() {
            let _seat = self.vacate(context);
            context.0.work.kill().await;
        } else if context.0.died.has_fired() {
            self.kill_instance(context).await;
        } else if let Some(seat) = self.state.lock().seat(context) {
            seat.stop = None;
        }
        result
    }

    /// The instance's stop, begun now or earlier. None if it has no stop, or is dead.
    fn call_stop(&self, context: &Context) -> Option<Call<()>> {
        let mut state = self.edit();
        let seat = state.seat(context)?;
        if seat.stop.is_none() && seat.lives() && self.options.has_stop {
            let (instance, own) = (seat.started.as_ref()?.0.clone(), context.clone());
            context.0.stop.fire(stopping());
            seat.stop = Some(context.0.calls.spawn(async move {
                own.0.died.unless_fired(own.0.work.idle()).await?;
                instance.stop().await
            }));
        }
        seat.stop.clone()
    }

    /// Stops these instances in a system that goes on, and kills those that fail or are late.
    pub async fn dismiss(&self, contexts: &[Context], run: &Run) -> Result<(), Error> {
        let limit = self.options.timeouts.stop.or(self.common.settings.timeouts.stop);
        let result = tokio::select! {
            biased;
            error = run.cut.fired(), if self.any_lives(contexts) => Err(error),
            result = self.stop_instances(contexts) => result,
            limit = expiry(limit.or(Some(defaults::AWAITED_STOP))) => Err(self.timed_out(limit, "stopping")),
        };
        self.kill_instances(contexts).await;
        result
    }

    fn any_lives(&self, contexts: &[Context]) -> bool {
        let mut state = self.state.lock();
        contexts.iter().any(|context| state.seat(context).is_some_and(|seat| seat.lives()))
    }

    /// Resolves when, in a stop of the system, the component's own limit or the one that stands in
    /// for it has run out (rules 10 and 20).
    pub async fn stop_expiry(&self, run: &Run) -> Error {
        let mut limit = self.options.timeouts.stop;
        if limit.or(self.common.settings.timeouts.stop).is_none() {
            run.bounded.cancelled().await;
            limit = Some(defaults::AWAITED_STOP);
        }
        self.timed_out(expiry(limit).await, "stopping")
    }

    pub async fn kill_instances(&self, contexts: &[Context]) {
        join_all(contexts.iter().map(|context| self.kill_instance(context))).await;
    }

    /// Resolves when none of its code is executing.
    pub async fn kill_instance(&self, context: &Context) {
        let seat = self.vacate(context);
        let driver = async {
            context.0.stop.fire(Error::new(ErrorKind::Abort, "The instance was killed"));
            if let Some((instance, _)) = seat.and_then(|seat| seat.started) {
                instance.kill().await;
            }
        };
        futures::join!(context.0.calls.kill(), context.0.work.kill(), driver);
    }

    /// From here on the instance's reports are ignored, and it has no hooks.
    fn vacate(&self, context: &Context) -> Option<Seat> {
        let mut state = self.edit();
        state.seat(context)?;
        let seat = state.seats[context.instance() as usize].take()?;
        let _hooks = state.hooks.remove_instance(context.instance());
        // A native value is the resource itself, which a replacement may need to acquire again.
        if !self.options.driven
            && let (Some(shown), Some((_, value))) = (&state.value, &seat.started)
            && Arc::ptr_eq(shown, value)
        {
            let other = state.occupied().filter(|seat| seat.is_up()).find_map(|seat| seat.started.clone());
            state.value = other.map(|(_, value)| value);
        }
        drop(state);
        Some(seat)
    }
}

fn stopping() -> Error {
    Error::new(ErrorKind::Abort, "The component is stopping")
}
