//! A resource that an instance has made for other components.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::pool::{Borrower, Kind, Loan};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use wasmtime::component::ResourceAny;

use super::provider::Maintenance;
use super::reservation::Reservation;
use crate::component::{Target, enter};
use crate::instance::{CallContext, Deadline, Exclusive, Guest, Instance, Scoped};
use crate::telemetry::Trace;

/// Its owner's proxy holds it, and so does each call that has borrowed it.
/// The last to let go queues its destructor, so that runs exactly once.
pub(super) struct Object {
    pub home: Arc<Instance>,
    pub reservation: Option<Arc<Reservation>>,
    /// If it is only a name, such as a built-in store's bucket. Any instance takes that, and it outlasts its home.
    pub name: Option<Arc<str>>,
    /// `None` once it has been given back to its home, or destroyed.
    content: Mutex<Option<Content>>,
    /// While the call that took it goes on. That call will probably drop it, and a drain of its home waits for that.
    loan: Mutex<Option<Loan<Instance>>>,
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    Guest(ResourceAny),
    /// The one that is open in a native provider's instance.
    Transaction,
}

impl Object {
    pub fn new(home: &Arc<Instance>, content: Content, reservation: Option<Arc<Reservation>>) -> Arc<Self> {
        home.objects.fetch_add(1, Relaxed);
        let (home, content) = (home.clone(), Some(content).into());
        let object = Arc::new(Self { home, reservation, name: None, content, loan: None.into() });
        object.reservation.iter().for_each(|reservation| reservation.add(&object));
        object
    }

    pub fn named(home: &Arc<Instance>, name: Arc<str>) -> Arc<Self> {
        home.objects.fetch_add(1, Relaxed);
        let (content, loan) = Default::default();
        Arc::new(Self { home: home.clone(), reservation: None, name: Some(name), content, loan })
    }

    /// Holding such an object ties nobody's life to that of its home.
    pub fn is_native(&self) -> bool {
        self.home.definition.template.is_none()
    }

    /// Whether its instance has ended, or its reservation has been taken back.
    pub fn is_gone(&self) -> bool {
        self.home.is_dead() || self.reservation.as_ref().is_some_and(|it| it.is_taken_back())
    }

    /// The real resource, for a call into its home that borrows it.
    pub fn borrow(&self) -> Option<ResourceAny> {
        self.content.lock().and_then(Content::resource)
    }

    /// The real resource, for a call into its home that owns it from now on. `None` if it is still borrowed.
    pub fn give_back(self: Arc<Self>) -> Option<ResourceAny> {
        Arc::into_inner(self)?.content.get_mut().take()?.resource()
    }

    /// Its home has ended it, so it needs no destructor.
    pub fn forget(&self) {
        *self.content.lock() = None;
    }

    /// Says which call has it now, or with `None` that it is kept between calls.
    pub fn lend_to(&self, borrower: Option<Borrower>) {
        let (mut loan, borrower) = (self.loan.lock(), borrower.filter(|_| self.name.is_none()));
        if loan.as_ref().map(Loan::borrower) != borrower {
            *loan = borrower.map(|borrower| Loan::new(&self.home, borrower));
        }
    }

    /// Queues its destructor at the first poll, and resolves when that has run. `None` if none is needed.
    pub fn destroy(&self) -> Option<impl Future<Output = ()> + use<>> {
        let content = self.content.lock().take()?;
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
                _ = match content {
                    Content::Guest(resource) => {
                        home.execute(call, Exclusive(Guest::job(move |guest| Box::pin(guest.destroy(resource))))).await
                    }
                    Content::Transaction => home.execute_native(call, Maintenance::roll_back(&home)).await,
                };
                drop((reservation, lease));
            }
        })
    }
}

impl Content {
    fn resource(self) -> Option<ResourceAny> {
        if let Self::Guest(resource) = self { Some(resource) } else { None }
    }
}

/// A script's runtime may not drop a transaction for a long time.
impl Scoped for Object {
    fn end(&self) {
        let Some((reservation, destructor)) = self.reservation.as_ref().zip(self.destroy()) else { return };
        let holder = self.home.reserved_by.lock().clone().map(|(holder, _)| holder).unwrap_or_default();
        self.home
            .definition
            .log
            .warn(&format!("rolled back a transaction that {holder} left open when its request ended"));
        self.queue(destructor);
        // The holder's next call must not count as one that has reserved the instance.
        reservation.take_back();
        self.lend_to(None);
    }
}

impl Object {
    fn queue(&self, destructor: impl Future<Output = ()> + Send + 'static) {
        let mut destructor = Box::pin(destructor);
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| !self.home.is_dead())
            && unconstrained(&mut destructor).now_or_never().is_none()
        {
            runtime.spawn(destructor);
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let counted = scopeguard::guard(self.home.clone(), |home| _ = home.objects.fetch_sub(1, Relaxed));
        let Some(destructor) = self.destroy() else { return };
        self.reservation = None;
        self.queue(destructor.map(|()| drop(counted)));
    }
}
