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

use super::{Alone, CallContext, Deadline, Guest, Instance, Runner};
use crate::program::ticker::{self, Executing};

#[derive(Clone)]
pub(crate) struct Death {
    pub fate: Fate,
    pub error: Error,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    /// A trap, a breached limit, or an exit with a failure.
    Trapped,
    /// `exit(0)`, which is a success in a command or a stop.
    Exited,
    /// It outlasted `limits.call` or a drain.
    Late,
    /// The host had no more use for it.
    Killed,
}

impl Death {
    pub(super) fn killed(instance: &Instance) -> Self {
        Self {
            fate: Fate::Killed,
            error: Error::new(ErrorKind::Host, format!("The component {} was killed", instance.name())),
        }
    }

    /// For a command or a stop.
    pub fn unless_exited<T: Default>(self) -> Result<T, Error> {
        if self.fate == Fate::Exited { Ok(T::default()) } else { Err(self.error) }
    }
}

impl From<Death> for Error {
    fn from(death: Death) -> Self {
        death.error
    }
}

/// Ends an instance whose call is dropped half-way, since that ruins its store.
struct Unfinished<'a>(&'a Instance);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        let mut death = Death::killed(self.0);
        if std::thread::panicking() {
            death.fate = Fate::Trapped;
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
            _ = self.execute(CallContext::unlimited(Kind::Exclusive), Alone(flush)).await;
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
        if death.fate == Fate::Late || death.fate == Fate::Killed && was_in_use {
            self.definition.log.counters.kills.fetch_add(1, Relaxed);
        }
        if death.fate != Fate::Killed && self.reports.load(SeqCst) {
            self.context.report(death.error.clone(), if self.is_fresh { Cause::Contained } else { cause });
        }
        self.dead.cancel();
        if was_in_use && death.fate == Fate::Killed {
            // A guest that spins yields now, rather than at the next tick.
            ticker::advance();
        }
        if let Runner::Exclusive(slot) = &self.runner {
            let idle = slot.lock().take();
            drop(idle);
        }
        death
    }

    /// Polls guest code until it finishes, outlasts its limit or is killed.
    /// Code that finishes in its first poll costs no timer and no waker.
    pub(super) async fn watch<F: Future>(
        &self,
        deadline: &Deadline,
        cause: Cause,
        mut work: Pin<&mut F>,
    ) -> Result<F::Output, Death> {
        let unfinished = Unfinished(self);
        let mut ending = None;
        let outcome = poll_fn(|cx| {
            if let Some(death) = self.death.get() {
                return Poll::Ready(Err(death.clone()));
            }
            let _executing = Executing::begin();
            if let Poll::Ready(output) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            // A guest that uses up the task's budget on I/O must not keep its own timer from being seen.
            let ending = ending.get_or_insert_with(|| Box::pin(unconstrained(self.ending(deadline))));
            ending.as_mut().poll(cx).map(Err)
        });
        let outcome = outcome.await.map_err(|death| self.end(death, cause));
        std::mem::forget(unfinished);
        outcome
    }

    async fn ending(&self, deadline: &Deadline) -> Death {
        match self.dead.run_until_cancelled(deadline.expired(self)).await {
            Some(what) => {
                let message = format!("The component {} was killed: {what}", self.name());
                Death { fate: Fate::Late, error: Error::new(ErrorKind::Timeout, message) }
            }
            None => Death::killed(self),
        }
    }
}
