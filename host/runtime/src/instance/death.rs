//! How an instance ends.
//!
//! A kill takes two things. The epoch makes a spinning guest yield, and then dropping its future
//! ends it, as that ends one that is asleep in a host call.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Poll;

use cotillion_lifecycle::pool::{Kind, Pooled};
use cotillion_lifecycle::{Cause, Error, ErrorKind};
use futures::FutureExt;
use tokio::task::coop::unconstrained;

use super::clock::{Entry, Phase};
use super::{CallContext, Exclusive, Guest, Instance, Runner, Summary};
use crate::program::ticker::{self, Slice};

#[derive(Clone)]
pub(crate) struct Death {
    pub kind: DeathKind,
    pub error: Error,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(usize)] // For speed, as with `pool::Kind`.
pub(crate) enum DeathKind {
    /// A trap, a breached limit, or an exit with a failure.
    Trapped,
    /// `exit(0)`, which is a success in a command or a stop.
    Exited,
    /// It outlasted a limit or a drain.
    Late,
    /// The host had no more use for it.
    Killed,
}

impl Death {
    pub(super) fn killed(instance: &Instance) -> Self {
        Self {
            kind: DeathKind::Killed,
            error: Error::new(ErrorKind::Host, format!("The component {} was killed", instance.name())),
        }
    }

    /// For a command or a stop.
    pub fn unless_exited<T: Default>(self) -> Result<T, Error> {
        if self.kind == DeathKind::Exited { Ok(T::default()) } else { Err(self.error) }
    }
}

impl From<Death> for Error {
    fn from(death: Death) -> Self {
        death.error
    }
}

/// Ends an instance whose call is dropped half-way, since that ruins its store.
pub(super) struct Unfinished<'a>(pub &'a Instance);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        let mut death = Death::killed(self.0);
        if std::thread::panicking() {
            death.kind = DeathKind::Trapped;
        }
        self.0.end(death, Cause::Died);
    }
}

impl Instance {
    pub fn is_dead(&self) -> bool {
        self.death.get().is_some()
    }

    /// Ends an instance that has done all its work, once what it has written is out. The caller holds its lease.
    pub async fn finish(&self) {
        if !matches!(self.runner, Runner::Storeless) {
            let flush = Guest::job(|guest| Box::pin(guest.flush().map(Ok)));
            _ = self.execute(CallContext::unlimited(Kind::Exclusive, "its last output"), Exclusive(flush)).await;
        }
        self.pool().remove(self);
        self.kill().await;
    }

    /// Ends it at once. The future resolves when its stores have been dropped.
    pub fn kill(&self) -> impl Future<Output = ()> + use<> {
        self.end(Death::killed(self), Cause::Died);
        let stores = self.stores.clone();
        stores.close();
        async move { stores.wait().await }
    }

    /// Only the first death counts, and that is the one returned.
    pub(super) fn end(&self, death: Death, cause: Cause) -> Death {
        let is_first = self.death.set(death).is_ok();
        let death = self.death.wait().clone();
        if !is_first {
            return death;
        }
        let was_in_use = !self.is_fresh && self.pool().remove(self);
        if death.kind == DeathKind::Late || death.kind == DeathKind::Killed && was_in_use {
            self.definition.log.counters.kills.fetch_add(1, Relaxed);
        }
        if death.kind != DeathKind::Killed && self.reports.load(SeqCst) {
            self.context.report(death.error.clone(), if self.is_fresh { Cause::Contained } else { cause });
        }
        self.dead.cancel();
        if was_in_use && death.kind == DeathKind::Killed {
            // A guest that spins yields now, rather than at the next tick.
            ticker::advance();
        }
        if let Runner::Exclusive(slot) = &self.runner {
            let idle = slot.lock().take();
            drop(idle);
        }
        let _native = self.native.lock().take();
        death
    }

    /// As [`end`](Self::end), for a death in one call.
    pub(super) fn end_in(&self, call: &Summary, death: Death) -> Death {
        self.end(Death { error: death.error.with_call(call.describe(&self.definition)), ..death }, call.cause())
    }

    /// Polls guest code, each time that it is its turn, until it finishes, outlasts its limit or is killed.
    /// Code that finishes in its first poll costs no timer and no waker. `call` is `None` for an async instance's event loop.
    pub(super) async fn watch<F: Future>(
        &self,
        call: Option<&Summary>,
        mut work: Pin<&mut F>,
    ) -> Result<F::Output, Death> {
        let (unfinished, cpu) = (Unfinished(self), &self.definition.cpu);
        let (mut turn, mut ending) = (None, None);
        if cpu.debt().is_some() {
            self.clock.record(None, Phase::Preempted);
            turn = Some(Box::pin(cpu.turn()));
        }
        let outcome = poll_fn(|cx| {
            if let Some(death) = self.death.get() {
                return Poll::Ready(Err(death.clone()));
            }
            while let Poll::Ready(_permit) = turn.as_mut().map_or(Poll::Ready(None), |turn| turn.as_mut().poll(cx)) {
                let slice = Slice::begin();
                let (began, polled) = (slice.began, work.as_mut().poll(cx));
                let (time, is_preempted) = slice.end();
                cpu.charge(time);
                if let Poll::Ready(output) = polled {
                    return Poll::Ready(Ok(output));
                }
                let phase = if self.is_held() { Phase::Held } else { Phase::Waiting };
                self.clock.record(Some(began), if is_preempted { Phase::Preempted } else { phase });
                turn = is_preempted.then(|| Box::pin(cpu.turn()));
                if !is_preempted {
                    break;
                }
            }
            // A guest that uses up the task's budget on I/O must not keep its own timer from being seen.
            let ending = ending.get_or_insert_with(|| {
                let call = call.map(|call| (call, self.clock.enter(call.clone())));
                Box::pin(unconstrained(async move { self.ending(call.as_ref().map(|(call, it)| (*call, it))).await }))
            });
            ending.as_mut().poll(cx).map(Err)
        });
        let outcome = outcome.await.map_err(|death| match call {
            Some(call) => self.end_in(call, death),
            None => self.end(death, Cause::Died),
        });
        std::mem::forget(unfinished);
        outcome
    }

    /// Resolves when the instance has died, or should be killed for `call`.
    pub(super) async fn ending(&self, call: Option<(&Summary, &Entry<'_>)>) -> Death {
        let overdue = async {
            let Some((call, entry)) = call else { return std::future::pending().await };
            self.overdue(call, entry).await
        };
        match self.dead.run_until_cancelled(overdue).await {
            Some(what) => {
                let message = format!("The component {} was killed: {what}", self.name());
                Death { kind: DeathKind::Late, error: Error::new(ErrorKind::Timeout, message) }
            }
            None => Death::killed(self),
        }
    }
}
