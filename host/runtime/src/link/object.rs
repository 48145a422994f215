//! A resource that an instance has made for other components.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::pool::{Borrower, Kind, Loan, Pooled, ReservationId};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use wasmtime::component::ResourceAny;

use crate::component::{Target, enter};
use crate::instance::{Alone, CallContext, Deadline, Guest, Instance};
use crate::telemetry::Trace;

/// Its owner's proxy holds it, and so does each call that has borrowed it.
/// The last to let go queues its destructor, so that runs exactly once.
pub(super) struct Object {
    pub home: Arc<Instance>,
    pub reservation: Option<Arc<Reservation>>,
    /// `None` once it has been given back to its home.
    resource: Option<ResourceAny>,
    /// While the call that took it goes on. That call will probably drop it, and a drain of its home waits for that.
    loan: Mutex<Option<Loan<Instance>>>,
}

/// The objects that share this are the only way into their instance, until they are dropped or the guest ends it.
pub(super) struct Reservation {
    pub id: ReservationId,
    home: Arc<Instance>,
}

impl Object {
    pub fn new(home: &Arc<Instance>, resource: ResourceAny, reservation: Option<Arc<Reservation>>) -> Arc<Self> {
        home.objects.fetch_add(1, Relaxed);
        Arc::new(Self { home: home.clone(), reservation, resource: Some(resource), loan: Mutex::new(None) })
    }

    /// The real resource, for a call into its home that borrows it.
    pub fn borrow(&self) -> Option<ResourceAny> {
        self.resource
    }

    /// The real resource, for a call into its home that owns it from now on. `None` if it is still borrowed.
    pub fn give_back(self: Arc<Self>) -> Option<ResourceAny> {
        Arc::into_inner(self)?.resource.take()
    }

    /// Says which call has it now, or with `None` that it is kept between calls.
    pub fn lend_to(&self, borrower: Option<Borrower>) {
        let mut loan = self.loan.lock();
        if loan.as_ref().map(Loan::borrower) != borrower {
            *loan = borrower.map(|borrower| Loan::new(&self.home, borrower));
        }
    }

    fn queue_destructor(&mut self, resource: ResourceAny, runtime: &tokio::runtime::Handle) {
        let (home, reservation) = (self.home.clone(), self.reservation.take());
        let mut destructor = Box::pin(async move {
            let call = CallContext::new(Kind::Destructor, Deadline::Limit("a destructor"), Trace::default());
            let entered = enter(Target::Instance(&home, reservation.as_ref().map(|it| it.id)), &call);
            // A plain guest must not run inside its holder's drop. An async one admits later calls at once, so
            // only being sent now puts this ahead of them.
            if !home.definition.is_async() {
                futures::pending!();
            }
            if let Ok(lease) = entered.await {
                _ = home.execute(call, Alone(Guest::job(move |guest| Box::pin(guest.destroy(resource))))).await;
                drop((reservation, lease));
            }
            home.objects.fetch_sub(1, Relaxed);
        });
        if unconstrained(&mut destructor).now_or_never().is_none() {
            runtime.spawn(destructor);
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        match (self.resource, tokio::runtime::Handle::try_current()) {
            (Some(resource), Ok(runtime)) if !self.home.is_dead() => self.queue_destructor(resource, &runtime),
            _ => _ = self.home.objects.fetch_sub(1, Relaxed),
        }
    }
}

impl Reservation {
    pub fn new(home: &Arc<Instance>) -> Arc<Self> {
        Arc::new(Self { id: home.pool().reserve(home), home: home.clone() })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.home.pool().unreserve(&self.home, Some(self.id));
    }
}
