//! One instance of a component: a store of its own, the calls into it, and its death.

mod clock;
mod concurrent;
mod context;
mod cpu;
mod data;
mod deadline;
mod death;
mod definition;
mod explain;
mod extension;
mod guest;
mod memory;
mod recycle;
mod store;
mod template;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cotillion_lifecycle::pool::{self, Pool, Pooled};
use cotillion_lifecycle::{Cause, Context, Error, ErrorKind};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use clock::Clock;
use context::Summary;
pub(crate) use context::{CallContext, Caller, Holdings, Scoped, Subject};
pub(crate) use cpu::{Cpu, Permits};
pub use data::StoreData;
pub(crate) use deadline::{Deadline, Expiry, Watchdog};
pub(crate) use death::{Death, DeathKind};
pub(crate) use definition::{Definition, Membership};
pub(crate) use extension::{AnyExtension, Configured};
pub use extension::{ComponentInfo, Definer, Ending, Extension, ExtensionState, InstanceInfo};
pub(crate) use guest::{Exclusive, Guest, Job};
use store::GuestStore;
pub(crate) use template::{Export, Linkable, Template};

use crate::plan::Kind;
use crate::telemetry::Busy;

pub(crate) type Lease = pool::Lease<Instance>;

/// How many calls an async or native instance takes at once, and how many fresh instances a component may have.
pub const MOST_AT_ONCE: u32 = 256;

pub(crate) struct Instance {
    pub id: u64,
    pub definition: Arc<Definition>,
    pub context: Context,
    /// How many of its resources others hold.
    pub objects: AtomicUsize,
    /// The state of a native provider, from its start to its end.
    pub native: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
    /// Who made its latest reservation, and when.
    pub reserved_by: Mutex<Option<(String, Instant)>>,
    pub clock: Clock,
    /// How many calls have counted towards `recycle.calls`.
    calls: AtomicU32,
    /// Whether the lifecycle has been told that it should be recycled, and that one of its calls is overdue.
    is_worn: AtomicBool,
    is_overdue: AtomicBool,
    runner: Runner,
    /// It was made for one request, and is not in the pool.
    is_fresh: bool,
    /// False while a start, stop or run is there to give a death as its own error.
    reports: AtomicBool,
    death: OnceLock<Death>,
    dead: CancellationToken,
    /// Counts its store, and those of its fresh instances, until they are dropped.
    stores: TaskTracker,
}

enum Runner {
    /// A call takes the store, and runs in the caller's task.
    Exclusive(Mutex<Option<Box<GuestStore>>>),
    /// A task of the instance's own has the store, and keeps the guest's tasks going between calls.
    Concurrent(concurrent::Sender),
    /// It has no store: it is native or a set, or stands for the fresh instance that each call gets.
    Storeless,
}

impl Pooled for Instance {
    fn pool(&self) -> &Pool<Self> {
        &self.definition.pool
    }

    fn id(&self) -> u64 {
        self.id
    }
}

/// A fresh instance, which ends when this is dropped.
struct Fresh(Arc<Instance>);

impl Drop for Fresh {
    fn drop(&mut self) {
        self.0.end(Death::killed(&self.0), Cause::Contained);
    }
}

impl Instance {
    /// Instantiates a component and adds it to its pool, leased to its start.
    pub async fn create(definition: Arc<Definition>, context: Context) -> Result<Lease, Death> {
        let instance = Self::instantiate(definition, context, None).await?;
        if instance.definition.kind().is_per_request() {
            // What cannot be instantiated should fail the start, rather than every request.
            instance.fresh().await?;
        }
        let capacity = match instance.runner {
            Runner::Exclusive(_) => 1,
            _ if instance.definition.is_exclusive => 1,
            // Its members have their own limits, and slow ones must not fill it.
            _ if instance.definition.kind() == Kind::Set => u32::MAX,
            _ => MOST_AT_ONCE,
        };
        let lease = instance.pool().add(instance.definition.spec.id, &instance, capacity);
        // An async instance's own tasks can have ended it already.
        instance.death.get().cloned().inspect(|_| _ = instance.pool().remove(&instance)).map_or(Ok(lease), Err)
    }

    async fn fresh(&self) -> Result<Fresh, Death> {
        Self::instantiate(self.definition.clone(), self.context.clone(), Some(self)).await.map(Fresh)
    }

    async fn instantiate(
        definition: Arc<Definition>,
        context: Context,
        parent: Option<&Self>,
    ) -> Result<Arc<Self>, Death> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let template = definition.template.clone().filter(|_| parent.is_some() || !definition.kind().is_per_request());
        let (runner, orders) = match &template {
            None => (Runner::Storeless, None),
            Some(template) if !template.program.is_async => (Runner::Exclusive(Mutex::new(None)), None),
            Some(_) => {
                let (sender, orders) = concurrent::channel();
                (Runner::Concurrent(sender), Some(orders))
            }
        };
        let instance = Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            definition,
            context,
            objects: AtomicUsize::new(0),
            native: Mutex::new(None),
            reserved_by: Mutex::new(None),
            clock: Clock::new(),
            calls: AtomicU32::new(0),
            is_worn: AtomicBool::new(false),
            is_overdue: AtomicBool::new(false),
            runner,
            is_fresh: parent.is_some(),
            reports: AtomicBool::new(parent.is_some_and(|parent| parent.reports.load(SeqCst))),
            death: OnceLock::new(),
            dead: parent.map_or_else(CancellationToken::new, |parent| parent.dead.child_token()),
            stores: parent.map_or_else(TaskTracker::new, |parent| parent.stores.clone()),
        });
        if let Some(template) = template {
            let store = GuestStore::instantiate(&instance, &template).await?;
            match orders {
                Some(orders) => drop(tokio::spawn(concurrent::serve(instance.clone(), store, orders))),
                None => instance.put_back(store),
            }
        }
        Ok(instance)
    }

    pub fn name(&self) -> &str {
        self.definition.name()
    }

    /// Its link to the system that its providers are in.
    #[inline]
    pub fn outer_context(&self) -> &Context {
        self.definition.membership.as_ref().map_or(&self.context, |it| &it.context)
    }

    /// Runs `then` once it has ended. A kill waits for that.
    pub fn on_death(&self, then: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stores.track_future(self.dead.clone().cancelled_owned().then(|()| then)));
    }

    /// Says whether a death goes to the lifecycle as a failure. Returns the death if it has come already.
    pub fn set_reporting(&self, reports: bool) -> Result<(), Death> {
        self.reports.store(reports, SeqCst);
        self.death.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs guest code. The caller holds a lease. Dropping the future kills the instance.
    pub async fn execute<T: Send + 'static>(&self, mut call: Box<CallContext>, job: impl Job<T>) -> Result<T, Death> {
        // One function, since each layer of futures would copy the job and its output again.
        let fresh = match self.runner {
            Runner::Storeless if self.definition.kind().is_per_request() => Some(Box::pin(self.fresh()).await?),
            _ => None,
        };
        let this = fresh.as_ref().map_or(self, |fresh| &fresh.0);
        let taken = match &this.runner {
            Runner::Concurrent(sender) => return Box::pin(sender.execute(this, call, job)).await,
            Runner::Exclusive(slot) => slot.lock().take(),
            Runner::Storeless => None,
        };
        let summary = call.summary();
        let mut store = taken.ok_or_else(|| this.end_in(&summary, Death::killed(this)))?;
        let mut guest = store.enter(this, call);
        let outcome = this.watch(Some(&summary), pin!(job.run(&mut guest))).await?;
        match outcome {
            Ok(output) => {
                guest.settle();
                this.put_back(store);
                Ok(output)
            }
            Err(error) => Err(this.end_in(&summary, store.explain(&error))),
        }
    }

    /// Runs a native provider's code as [`execute`](Self::execute) runs a guest's. A panic ends the instance.
    pub async fn execute_native<T>(
        &self,
        mut call: Box<CallContext>,
        work: impl Future<Output = T>,
    ) -> Result<T, Death> {
        let (_alive, call) = (self.stores.token(), call.summary());
        let work = pin!(AssertUnwindSafe(work).catch_unwind());
        self.watch(Some(&call), work).await?.inspect(|_| self.count_call(call.kind, 0)).map_err(|_| {
            let error = Error::new(ErrorKind::Trap, format!("The component {} panicked", self.name()));
            self.end_in(&call, Death { kind: DeathKind::Trapped, error })
        })
    }

    /// Its reservation and its calls in progress, leaving out any that has yet to wait for anything.
    pub fn busy(&self) -> Vec<Busy> {
        let busy = |with, caller, since: Instant, is_work| Busy {
            instance: self.context.instance(),
            with,
            caller,
            elapsed: since.elapsed(),
            is_work,
        };
        let reserved = self.pool().reservation(self).and_then(|_| self.reserved_by.lock().clone());
        let reserved = reserved.map(|(holder, since)| busy("a reservation".to_owned(), Some(holder), since, false));
        let calls = self.clock.calls(|call, _| {
            let caller = call.caller.as_ref().map(|caller| caller.name().to_owned());
            busy(call.name(&self.definition), caller, call.began, call.kind == pool::Kind::Work)
        });
        reserved.into_iter().chain(calls).collect()
    }

    /// Keeps the store for the next call, unless the instance has been killed meanwhile.
    fn put_back(&self, store: Box<GuestStore>) {
        if let Runner::Exclusive(slot) = &self.runner
            && let mut slot = slot.lock()
            && !self.is_dead()
        {
            *slot = Some(store);
        }
    }
}
