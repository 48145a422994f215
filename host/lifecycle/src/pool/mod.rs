//! Who gets which instance of a component, and when.
//!
//! A pool belongs to a component's name. It holds the instances of all its versions and one queue, so a caller
//! is served by whichever version is serving when its turn comes. It knows nothing of what it lends, and has no clock.

mod request;
mod state;
#[cfg(test)]
mod tests;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

pub use request::{
    Borrower, Filter, Kind, OperationId, Refusal, Request, ReservationId, Route, VersionId, VersionSpec,
};
use state::{Place, State};

/// An instance, as a [`Pool`] lends it.
pub trait Pooled: Sized + Send + Sync + 'static {
    /// The pool that it is in.
    fn pool(&self) -> &Pool<Self>;

    /// A number that no other instance in that pool has had.
    fn id(&self) -> u64;
}

/// The instances of one component, and those who wait for them.
pub struct Pool<T: Pooled> {
    state: Mutex<State<T>>,
    changed: Notify,
}

/// The right to enter an instance, until it is dropped.
pub struct Lease<T: Pooled> {
    /// The instance.
    pub instance: Arc<T>,
    kind: Kind,
}

impl<T: Pooled> Drop for Lease<T> {
    fn drop(&mut self) {
        self.instance.pool().change(|state| state.release(self.instance.id(), self.kind));
    }
}

/// A resource that a call in another component is half-way through using. Until this is dropped, the instance is not
/// [idle](Pool::idle), and the borrower's calls go to its version even if that is draining.
pub struct Loan<T: Pooled> {
    instance: Arc<T>,
    borrower: Borrower,
}

impl<T: Pooled> Loan<T> {
    /// Records that `borrower` has one of the instance's resources.
    pub fn new(instance: &Arc<T>, borrower: Borrower) -> Self {
        instance.pool().change(|state| state.update(instance.id(), |entry| entry.lend(borrower)));
        Self { instance: instance.clone(), borrower }
    }

    /// Whose it is.
    pub fn borrower(&self) -> Borrower {
        self.borrower
    }
}

impl<T: Pooled> Drop for Loan<T> {
    fn drop(&mut self) {
        self.instance.pool().change(|state| state.update(self.instance.id(), |entry| entry.take_back(self.borrower)));
    }
}

/// A place in a queue, which resolves with the answer. Dropping it gives up the place.
pub struct Waiter<'a, T: Pooled> {
    pool: &'a Pool<T>,
    place: Option<Place>,
    answer: oneshot::Receiver<Result<Lease<T>, Refusal>>,
}

impl<T: Pooled> Future for Waiter<'_, T> {
    type Output = Result<Lease<T>, Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(self.answer.poll_unpin(cx));
        self.place = None;
        Poll::Ready(answer.unwrap_or(Err(Refusal::Down)))
    }
}

impl<T: Pooled> Drop for Waiter<'_, T> {
    fn drop(&mut self) {
        if let Some(place) = self.place {
            self.pool.change(|state| state.leave(place));
        }
    }
}

/// What came of asking for an instance.
pub enum Entered<'a, T: Pooled> {
    /// There was no need to wait.
    Answered(Result<Lease<T>, Refusal>),
    /// The request is in a queue.
    Queued(Waiter<'a, T>),
}

impl<T: Pooled> Entered<'_, T> {
    /// Waits for the answer, if it has not come.
    pub async fn answer(self) -> Result<Lease<T>, Refusal> {
        match self {
            Self::Answered(answer) => answer,
            Self::Queued(waiter) => waiter.await,
        }
    }
}

impl<T: Pooled> Default for Pool<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State::new()), changed: Notify::new() }
    }
}

impl<T: Pooled> Pool<T> {
    /// Takes a place at once, so that whatever is asked for later comes after it.
    pub fn enter(&self, request: &Request<'_, T>) -> Entered<'_, T> {
        match self.change(|state| state.enter(request)) {
            Ok(answer) => Entered::Answered(answer),
            Err((place, answer)) => Entered::Queued(Waiter { pool: self, place: Some(place), answer }),
        }
    }

    /// Says whom a version takes from now on, as [`Driver::route`](crate::Driver::route) is told.
    pub fn route(&self, version: &VersionSpec, route: Route) {
        self.change(|state| state.route(version, route));
    }

    /// Adds an instance that takes `capacity` calls at once. It is leased to its start, and takes no caller until it is opened.
    pub fn add(&self, version: VersionId, instance: &Arc<T>, capacity: u32) -> Lease<T> {
        self.state.lock().add(version, instance, capacity)
    }

    /// Lets callers into an instance.
    pub fn open(&self, instance: &T) {
        self.change(|state| state.update(instance.id(), |entry| entry.is_open = true));
    }

    /// Takes no more calls into an instance, but for those of its borrowers.
    pub fn close(&self, instance: &T) {
        self.change(|state| state.close(instance.id()));
    }

    /// Closes an instance unless a loan, a reservation or more than so many calls need it, and returns whether it has.
    pub fn close_if_idle(&self, instance: &T, but_for: u32) -> bool {
        self.change(|state| state.is_unneeded(instance.id(), but_for).then(|| state.close(instance.id())).is_some())
    }

    /// Resolves when no call, loan or reservation needs an instance.
    pub async fn instance_idle(&self, instance: &T) {
        self.until(|state| state.is_unneeded(instance.id(), 0)).await;
    }

    /// Every instance, of every version.
    pub fn instances(&self) -> Vec<Arc<T>> {
        self.state.lock().instances().cloned().collect()
    }

    /// Takes away an instance that has ended, and returns whether it was in use.
    pub fn remove(&self, instance: &T) -> bool {
        // The instance is dropped here, with no lock held.
        self.change(|state| state.remove(instance.id())).is_some_and(|(_, was_in_use)| was_in_use)
    }

    /// Keeps an instance for the requests that bring the reservation that this returns.
    pub fn reserve(&self, instance: &T) -> ReservationId {
        let id = ReservationId::new();
        self.change(|state| state.update(instance.id(), |entry| entry.reservation = Some(id)));
        id
    }

    /// The reservation that is in force on an instance.
    pub fn reservation(&self, instance: &T) -> Option<ReservationId> {
        self.state.lock().reservation(instance.id())
    }

    /// Ends `reservation` if it is in force, or with `None` whichever is.
    pub fn unreserve(&self, instance: &T, reservation: Option<ReservationId>) {
        let ends = |held: &mut ReservationId| reservation.is_none_or(|it| it == *held);
        self.change(|state| state.update(instance.id(), |entry| _ = entry.reservation.take_if(ends)));
    }

    /// Stops waiting for the loans of a version whose drain has run out of time.
    pub fn forget_loans(&self, version: VersionId) {
        self.change(|state| state.forget_loans(version));
    }

    /// How many calls are waiting.
    pub fn queue_depth(&self) -> usize {
        self.state.lock().callers
    }

    /// Resolves when no call, loan or reservation needs a version.
    pub async fn idle(&self, version: VersionId) {
        self.until(|state| state.is_idle(version)).await;
    }

    /// Resolves while a call is waiting for any instance.
    pub async fn wanted(&self) {
        self.until(|state| state.callers > 0).await;
    }

    /// Resolves while somebody is waiting who could have `instance`.
    pub async fn wanted_in(&self, instance: &T) {
        self.until(|state| state.is_wanted(instance.id())).await;
    }

    async fn until(&self, holds: impl Fn(&State<T>) -> bool) {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                if holds(&state) {
                    return;
                }
                state.is_watched = true;
            }
            changed.await;
        }
    }

    /// Answers go out after the lock is given back, since a lease that nobody takes locks it again.
    #[inline]
    fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.state.lock();
        let output = change(&mut state);
        if !state.answers.is_empty() || state.is_watched {
            let (answers, is_watched) = (std::mem::take(&mut state.answers), std::mem::take(&mut state.is_watched));
            drop(state);
            answers.into_iter().for_each(|(waiter, answer)| _ = waiter.send(answer));
            if is_watched {
                self.changed.notify_waiters();
            }
        }
        output
    }
}
