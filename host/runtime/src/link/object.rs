//! A resource that an instance has made for other components.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::pool::{Borrower, Kind, Loan};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use wasmtime::component::ResourceAny;

use super::reservation::Reservation;
use crate::component::{Target, enter};
use crate::instance::{Alone, CallContext, Deadline, Guest, Instance};
use crate::telemetry::Trace;

/// Its owner's proxy holds it, and so does each call that has borrowed it.
/// The last to let go queues its destructor, so that runs exactly once.
pub(super) struct Object {
    pub home: Arc<Instance>,
    pub reservation: Option<Arc<Reservation>>,
    /// `None` once it has been given back to its home, or destroyed.
    resource: Mutex<Option<ResourceAny>>,
    /// While the call that took it goes on. That call will probably drop it, and a drain of its home waits for that.
    loan: Mutex<Option<Loan<Instance>>>,
}

impl Object {
    pub fn new(home: &Arc<Instance>, resource: ResourceAny, reservation: Option<Arc<Reservation>>) -> Arc<Self> {
        home.objects.fetch_add(1, Relaxed);
        let object =
            Arc::new(Self { home: home.clone(), reservation, resource: Some(resource).into(), loan: None.into() });
        object.reservation.iter().for_each(|reservation| reservation.add(&object));
        object
    }

    /// Whether its instance has ended, or its reservation has been taken back.
    pub fn is_gone(&self) -> bool {
        self.home.is_dead() || self.reservation.as_ref().is_some_and(|it| it.is_taken_back())
    }

    /// The real resource, for a call into its home that borrows it.
    pub fn borrow(&self) -> Option<ResourceAny> {
        *self.resource.lock()
    }

    /// The real resource, for a call into its home that owns it from now on. `None` if it is still borrowed.
    pub fn give_back(self: Arc<Self>) -> Option<ResourceAny> {
        Arc::into_inner(self)?.resource.get_mut().take()
    }

    /// Says which call has it now, or with `None` that it is kept between calls.
    pub fn lend_to(&self, borrower: Option<Borrower>) {
        let mut loan = self.loan.lock();
        if loan.as_ref().map(Loan::borrower) != borrower {
            *loan = borrower.map(|borrower| Loan::new(&self.home, borrower));
        }
    }

    /// Queues its destructor at the first poll, and resolves when that has run. `None` if none is needed.
    pub fn destroy(&self) -> Option<impl Future<Output = ()> + use<>> {
        let resource = self.resource.lock().take()?;
        let (home, reservation) = (self.home.clone(), self.reservation.clone());
        Some(async move {
            let what = "a destructor";
            let mut call = CallContext::new(Kind::Destructor, what, Deadline::Limit(what), Trace::default());
            let entered = enter(Target::Instance(&home, reservation.as_ref().map(|it| it.id)), &mut call);
            // A plain guest must not run inside its holder's drop. An async one admits later calls at once, so
            // only being sent now puts this ahead of them.
            if !home.definition.is_async() {
                tokio::task::yield_now().await;
            }
            if let Ok(lease) = entered.await {
                _ = home.execute(call, Alone(Guest::job(move |guest| Box::pin(guest.destroy(resource))))).await;
                drop((reservation, lease));
            }
        })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let counted = scopeguard::guard(self.home.clone(), |home| _ = home.objects.fetch_sub(1, Relaxed));
        let runtime = tokio::runtime::Handle::try_current().ok().filter(|_| !self.home.is_dead());
        let Some((runtime, destructor)) = runtime.zip(self.destroy()) else { return };
        self.reservation = None;
        let mut destructor = Box::pin(destructor.map(|()| drop(counted)));
        if unconstrained(&mut destructor).now_or_never().is_none() {
            runtime.spawn(destructor);
        }
    }
}
