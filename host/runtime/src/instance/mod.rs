//! One instance of a component: a store of its own, and the calls into it.

mod death;
mod door;
mod errand;
mod guest;
mod purpose;
mod shared;
mod state;

use std::pin::pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use cotillion_lifecycle::{Cause, Context, HookKind};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use death::{Death, Fate};
pub(crate) use door::{Door, Job};
pub(crate) use errand::Errand;
pub(crate) use purpose::Purpose;
pub(crate) use state::State;

use crate::Kind;
use crate::call::Objects;
use crate::pool::Lease;
use crate::program::Program;
use crate::version::Version;
use guest::Guest;

/// How many calls an async instance takes at once, and how many fresh instances a component may have.
const MOST_AT_ONCE: u32 = 256;

/// A hook's kind and name.
pub(crate) type CheckId = (HookKind, Arc<str>);

pub(crate) struct Instance {
    pub id: u64,
    pub version: Arc<Version>,
    /// The version's, or the recycled form of that.
    pub program: Arc<Program>,
    pub context: Context,
    /// The resources that it has made for others.
    pub objects: Objects,
    /// The hooks that it has registered.
    pub hooks: Mutex<Vec<CheckId>>,
    runner: Runner,
    /// It was made for one request, and has no seat in the pool.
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
    Exclusive(Mutex<Option<Box<Guest>>>),
    /// A task of the instance's own has the store, and keeps the guest's tasks going between calls.
    Shared(shared::Sender),
    /// It has no store, and stands for the fresh instance that each call gets.
    Fresh,
}

/// A fresh instance, which ends when this is dropped.
struct OneUse(Arc<Instance>);

impl Drop for OneUse {
    fn drop(&mut self) {
        self.0.end(Death::killed(&self.0), Cause::Contained);
    }
}

impl Instance {
    /// Instantiates a component and seats it in its pool, leased to its start.
    pub async fn create(version: Arc<Version>, context: Context) -> Result<Lease, Death> {
        let has_store = version.kind != Kind::Handler;
        let instance = Self::instantiate(version, context, None, has_store).await?;
        if !has_store {
            // What cannot be instantiated should fail the start, rather than every request.
            instance.fresh().await?;
        }
        let capacity = if matches!(instance.runner, Runner::Exclusive(_)) { 1 } else { MOST_AT_ONCE };
        let lease = instance.version.pool.add(&instance, capacity);
        // An async instance's own tasks can have ended it already.
        instance.death.get().cloned().inspect(|_| _ = instance.version.pool.remove(&instance)).map_or(Ok(lease), Err)
    }

    async fn fresh(&self) -> Result<OneUse, Death> {
        Self::instantiate(self.version.clone(), self.context.clone(), Some(self), true).await.map(OneUse)
    }

    async fn instantiate(
        version: Arc<Version>,
        context: Context,
        parent: Option<&Self>,
        has_store: bool,
    ) -> Result<Arc<Self>, Death> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let (runner, orders) = match (has_store, version.program.is_async) {
            (false, _) => (Runner::Fresh, None),
            (true, false) => (Runner::Exclusive(Mutex::new(None)), None),
            (true, true) => {
                let (sender, orders) = shared::channel();
                (Runner::Shared(sender), Some(orders))
            }
        };
        let (program, place) = match parent {
            Some(_) => version.program.for_one_request(),
            None => (version.program.clone(), None),
        };
        let instance = Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            version,
            program,
            context,
            objects: Objects::default(),
            hooks: Mutex::default(),
            runner,
            is_fresh: parent.is_some(),
            reports: AtomicBool::new(parent.is_some_and(|parent| parent.reports.load(SeqCst))),
            death: OnceLock::new(),
            dead: parent.map_or_else(CancellationToken::new, |parent| parent.dead.child_token()),
            stores: parent.map_or_else(TaskTracker::new, |parent| parent.stores.clone()),
        });
        if has_store {
            let guest = Guest::instantiate(&instance, place).await?;
            match orders {
                Some(orders) => drop(tokio::spawn(shared::serve(instance.clone(), guest, orders))),
                None => instance.put_back(guest),
            }
        }
        Ok(instance)
    }

    pub fn name(&self) -> &str {
        self.version.name()
    }

    pub fn has_check(&self, check: &CheckId) -> bool {
        self.hooks.lock().contains(check)
    }

    /// Whether a death goes to the lifecycle as a failure. Gives the death if it has come already.
    pub fn set_reporting(&self, reports: bool) -> Result<(), Death> {
        self.reports.store(reports, SeqCst);
        self.death.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs guest code. The caller holds a lease. Dropping the future kills the instance.
    pub async fn execute<T: Send + 'static>(
        &self,
        purpose: &Purpose,
        errand: Errand,
        job: impl Job<T>,
    ) -> Result<T, Death> {
        // One function, since each layer of futures would copy the job and its output again.
        let fresh = match self.runner {
            Runner::Fresh => Some(Box::pin(self.fresh()).await?),
            _ => None,
        };
        let this = fresh.as_ref().map_or(self, |fresh| &fresh.0);
        let taken = match &this.runner {
            Runner::Shared(sender) => return Box::pin(sender.execute(this, purpose, errand, job)).await,
            Runner::Exclusive(slot) => slot.lock().take(),
            Runner::Fresh => unreachable!("a fresh instance has a store"),
        };
        let mut guest = taken.ok_or_else(|| this.end(Death::killed(this), purpose.cause()))?;
        let mut door = guest.door(this, errand);
        let outcome = this.watch(purpose, pin!(job.run(&mut door))).await?;
        match outcome {
            Ok(output) => {
                door.settle();
                this.put_back(guest);
                Ok(output)
            }
            Err(error) => Err(this.end(guest.explain(&error), purpose.cause())),
        }
    }

    /// Keeps the store for the next call, unless the instance has been killed meanwhile.
    fn put_back(&self, guest: Box<Guest>) {
        if let Runner::Exclusive(slot) = &self.runner
            && let mut slot = slot.lock()
            && !self.is_dead()
        {
            *slot = Some(guest);
        }
    }
}
