//! Who gets which of a component's instances, and when.

mod seats;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use cotillion_lifecycle::ComponentState;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::call::ClaimId;
use crate::instance::{CheckId, Instance};
use seats::{Entered, Place, Replies, Seats};

/// The instances of one version of a component, and those who wait for them.
pub(crate) struct Pool {
    seats: Mutex<Seats>,
    /// Woken when somebody begins to wait.
    arrivals: Notify,
}

/// Waiters are served in this order, and by arrival within a class.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    /// Whatever brings a [key](Want::key).
    Reserved,
    /// Checks, hooks and destructors.
    Urgent,
    /// Calls, requests and work.
    #[default]
    Ordinary,
    /// Waits until the instance has nothing else to do, and then has all of it.
    Stop,
}

/// What a waiter needs.
#[derive(Default)]
pub(crate) struct Want<'a> {
    pub class: Class,
    /// It is a call or a request, so it counts against `limits.queue`.
    pub is_caller: bool,
    /// Only this instance will do.
    pub instance: Option<&'a Instance>,
    /// Only an instance that registered this check will do.
    pub check: Option<&'a CheckId>,
    /// It may enter an instance that is reserved under this claim.
    pub key: Option<ClaimId>,
    /// The claims of its own chain of callers, which cannot end while it waits.
    pub chain: &'a [ClaimId],
}

/// Why a waiter got no instance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// There is none, and none is on its way.
    Down,
    /// The one that it needs has ended.
    Dead,
    /// The queue is at `limits.queue`.
    Full,
    /// It waited for `limits.call`.
    Late,
    /// Its own chain of callers has reserved every instance that would do.
    Reserved,
}

/// The right to enter an instance, until it is dropped.
pub(crate) struct Lease {
    pub instance: Arc<Instance>,
    /// How much of the instance's capacity it takes.
    weight: u32,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.instance.version.pool.change(|seats, replies| seats.release(self.instance.id, self.weight, replies));
    }
}

/// A place in the queue, or the answer if there was no need to wait. Dropping it gives up the place.
pub(crate) enum Ticket {
    Answered(Option<Result<Lease, Refusal>>),
    Waiting { pool: Arc<Pool>, place: Place, answer: oneshot::Receiver<Result<Lease, Refusal>> },
}

impl Ticket {
    /// The lease, if there was no need to wait.
    pub fn lease(mut self) -> Result<Lease, Self> {
        if let Self::Answered(answer) = &mut self
            && let Some(Ok(lease)) = answer.take_if(|it| it.is_ok())
        {
            return Ok(lease);
        }
        Err(self)
    }

    pub async fn within(self, limit: Duration) -> Result<Lease, Refusal> {
        match self {
            Self::Answered(_) => self.await,
            Self::Waiting { .. } => tokio::time::timeout(limit, self).await.unwrap_or(Err(Refusal::Late)),
        }
    }
}

impl Future for Ticket {
    type Output = Result<Lease, Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = match &mut *self {
            Self::Answered(answer) => answer.take(),
            Self::Waiting { answer, .. } => ready!(answer.poll_unpin(cx)).ok(),
        };
        Poll::Ready(answer.unwrap_or(Err(Refusal::Down)))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Self::Waiting { pool, place, answer } = self
            && !answer.is_terminated()
        {
            pool.change(|seats, replies| seats.leave(*place, replies));
        }
    }
}

impl Pool {
    pub fn new(queue_limit: u32) -> Arc<Self> {
        Arc::new(Self { seats: Mutex::new(Seats::new(queue_limit as usize)), arrivals: Notify::new() })
    }

    /// Takes a place at once, so whatever is asked for later comes after it.
    pub fn enter(self: &Arc<Self>, want: &Want<'_>) -> Ticket {
        let entered = self.seats.lock().enter(want);
        match entered {
            Entered::Answered(answer) => Ticket::Answered(Some(answer)),
            Entered::Queued(place, answer) => {
                self.arrivals.notify_waiters();
                Ticket::Waiting { pool: self.clone(), place, answer }
            }
        }
    }

    /// Seats a new instance, closed to callers and leased to its start.
    pub fn add(&self, instance: &Arc<Instance>, capacity: u32) -> Lease {
        self.seats.lock().add(instance, capacity)
    }

    /// Whether an instance takes calls that any instance could.
    pub fn set_open(&self, instance: &Instance, open: bool) {
        self.change(|seats, replies| seats.update(instance.id, replies, |seat| seat.open = open));
    }

    pub fn reserve(&self, instance: &Instance, claim: ClaimId) {
        self.change(|seats, replies| seats.update(instance.id, replies, |seat| seat.claim = Some(claim)));
    }

    pub fn is_reserved(&self, instance: &Instance, claim: ClaimId) -> bool {
        self.seats.lock().seat(instance.id).is_some_and(|seat| seat.claim == Some(claim))
    }

    /// Ends `claim` if it is in force, or with `None` whichever is.
    pub fn unreserve(&self, instance: &Instance, claim: Option<ClaimId>) {
        self.change(|seats, replies| {
            seats
                .update(instance.id, replies, |seat| _ = seat.claim.take_if(|held| claim.is_none_or(|it| it == *held)));
        });
    }

    /// Takes away an instance that has ended, and says whether it was in use.
    pub fn remove(&self, instance: &Instance) -> bool {
        self.change(|seats, replies| seats.remove(instance.id, replies))
    }

    pub fn set_state(&self, state: ComponentState) {
        let coming = matches!(state, ComponentState::Starting | ComponentState::Running | ComponentState::Restarting);
        self.change(|seats, replies| seats.expect(replies, |outlook| outlook.is_wanted_up = coming));
    }

    /// While a newer version is on its way, callers wait even if this one is down.
    pub fn set_handing_over(&self, handing_over: bool) {
        self.change(|seats, replies| seats.expect(replies, |outlook| outlook.is_handing_over = handing_over));
    }

    /// A newer version has taken over, so callers wait only for the instances that are left.
    pub fn retire(&self) {
        self.change(|seats, replies| seats.expect(replies, |outlook| outlook.is_retired = true));
    }

    pub fn queue_depth(&self) -> usize {
        self.seats.lock().callers
    }

    /// Resolves while somebody is waiting who could have `instance`.
    pub async fn wanted(&self, instance: &Instance) {
        loop {
            let arrival = self.arrivals.notified();
            if self.seats.lock().is_wanted(instance.id) {
                return;
            }
            arrival.await;
        }
    }

    /// Replies go out after the lock is given back, since a lease that nobody takes locks it again.
    fn change<T>(&self, change: impl FnOnce(&mut Seats, &mut Replies) -> T) -> T {
        let mut replies = Replies::new();
        let output = change(&mut self.seats.lock(), &mut replies);
        replies.into_iter().for_each(|(waiter, answer)| _ = waiter.send(answer));
        output
    }
}
