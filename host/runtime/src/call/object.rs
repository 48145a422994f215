//! A resource that an instance has made for other components.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::task::coop::unconstrained;
use wasmtime::component::ResourceAny;

use crate::instance::{Door, Errand, Instance, Purpose};
use crate::pool::{Class, Want};

/// Its owner's proxy holds it, and so does each call that has borrowed it.
/// The last to let go queues its destructor, so that runs exactly once.
pub(crate) struct Object {
    pub home: Arc<Instance>,
    pub claim: Option<Arc<Claim>>,
    /// `None` once it has been given back to its home.
    resource: Option<ResourceAny>,
    /// No holder has kept it beyond a call of its own, so it will probably be dropped soon.
    on_loan: AtomicBool,
}

/// One instance's counts of its objects.
#[derive(Default)]
pub(crate) struct Objects {
    count: AtomicUsize,
    on_loan: AtomicUsize,
    returned: Notify,
}

/// A reservation, seen from outside. The objects that share it are the only way into their instance.
pub(crate) struct Claim {
    pub id: ClaimId,
    home: Arc<Instance>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClaimId(u64);

impl Objects {
    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Resolves when no call in another component is half-way through using one.
    pub async fn loans_returned(&self) {
        loop {
            let returned = self.returned.notified();
            if self.on_loan.load(SeqCst) == 0 {
                return;
            }
            returned.await;
        }
    }
}

impl Object {
    pub fn new(home: &Arc<Instance>, resource: ResourceAny, claim: Option<Arc<Claim>>) -> Arc<Self> {
        home.objects.count.fetch_add(1, Relaxed);
        home.objects.on_loan.fetch_add(1, SeqCst);
        Arc::new(Self { home: home.clone(), claim, resource: Some(resource), on_loan: AtomicBool::new(true) })
    }

    /// The real resource, for a call into its home that borrows it.
    pub fn lend(&self) -> Option<ResourceAny> {
        self.resource
    }

    /// The real resource, for a call into its home that owns it from now on. `None` if it is still lent.
    pub fn give_back(self: Arc<Self>) -> Option<ResourceAny> {
        Arc::into_inner(self)?.resource.take()
    }

    pub fn end_loan(&self) {
        let objects = &self.home.objects;
        if self.on_loan.swap(false, SeqCst) && objects.on_loan.fetch_sub(1, SeqCst) == 1 {
            objects.returned.notify_waiters();
        }
    }

    fn queue_destructor(&mut self, resource: ResourceAny, runtime: &tokio::runtime::Handle) {
        let (home, claim) = (self.home.clone(), self.claim.take());
        let key = claim.as_ref().map(|claim| claim.id);
        let ticket =
            home.version.pool.enter(&Want { class: Class::Urgent, instance: Some(&home), key, ..Want::default() });
        let mut destructor = Box::pin(async move {
            if let Ok(lease) = ticket.await {
                let job = Door::job(move |door| Box::pin(door.destroy(resource)));
                _ = home.execute(&Purpose::Destructor, Errand::default(), job).await;
                drop((claim, lease));
            }
            home.objects.count.fetch_sub(1, Relaxed);
        });
        // An async instance admits later calls at once, so only being sent first puts this ahead of them.
        if !self.home.version.program.is_async || unconstrained(&mut destructor).now_or_never().is_none() {
            runtime.spawn(destructor);
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        match (self.resource, tokio::runtime::Handle::try_current()) {
            (Some(resource), Ok(runtime)) if !self.home.is_dead() => self.queue_destructor(resource, &runtime),
            _ => _ = self.home.objects.count.fetch_sub(1, Relaxed),
        }
        self.end_loan();
    }
}

impl Claim {
    /// Reserves `home` until the claim is dropped, or the guest drops its reservation.
    pub fn new(home: &Arc<Instance>) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = ClaimId(IDS.fetch_add(1, Relaxed));
        home.version.pool.reserve(home, id);
        Arc::new(Self { id, home: home.clone() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.home.version.pool.unreserve(&self.home, Some(self.id));
    }
}
