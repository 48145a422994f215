//! Components that call each other through real pools, and take their time from a seed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use cotillion_lifecycle::pool::{
    Borrower, Kind, Loan, OperationId, Pool, Pooled, Request, Route, VersionId, VersionSpec,
};
use cotillion_lifecycle::{Cause, Context, Dependency, Driver, Error, Instance, Traffic, Value};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::rig::ms;

/// How a component uses an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Calls,
    /// It takes a resource, makes its other calls, and then uses the resource.
    Borrows,
    /// It takes a resource that reserves the instance, as a transaction does.
    Reserves,
    /// It takes a resource in its start, and uses it in every call.
    Keeps,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub instances: u32,
    /// How many calls an instance takes at once.
    pub capacity: u32,
    pub stops_first: bool,
    pub uses: Vec<(usize, Use)>,
}

pub struct World {
    pub parts: Vec<Part>,
    pub pools: Vec<Pool<Guest>>,
    pub rng: Mutex<fastrand::Rng>,
    /// Starts and stops may fail or hang, and calls may take very long.
    pub is_hostile: AtomicBool,
    pub alive: Mutex<BTreeMap<u64, Arc<Guest>>>,
    /// The versions that listen for each component, and its traffic.
    pub ports: Mutex<BTreeMap<usize, (u32, Traffic)>>,
    pub journal: Mutex<Vec<String>>,
    /// The component of every version, and the reload that has replaced it.
    pub history: Mutex<BTreeMap<VersionId, (usize, Option<usize>)>>,
    /// The version of each component that is serving.
    pub current: Mutex<Vec<VersionId>>,
    pub ids: AtomicU64,
}

pub struct Version {
    pub world: Arc<World>,
    pub part: usize,
    pub spec: VersionSpec,
    /// Its start fails.
    pub is_broken: bool,
    pub is_down: AtomicBool,
}

pub struct Guest {
    id: u64,
    pub version: Arc<Version>,
    pub context: Context,
    kept: OnceLock<Vec<Arc<Guest>>>,
    dead: CancellationToken,
    has_failed: AtomicBool,
}

impl Pooled for Guest {
    fn pool(&self) -> &Pool<Self> {
        &self.version.world.pools[self.version.part]
    }

    fn id(&self) -> u64 {
        self.id
    }
}

impl World {
    pub fn note(&self, text: String) {
        self.journal.lock().push(text);
    }

    async fn spend_time(&self) {
        let is_stuck = self.is_hostile.load(SeqCst) && self.rng.lock().u8(..30) == 0;
        match if is_stuck { 1_000_000 } else { self.rng.lock().u64(..12) } {
            ..4 => {}
            time => sleep(ms(time - 3)).await,
        }
    }

    /// Calls any instance of a component, counting in `deliveries` each time that one takes the call.
    pub async fn call(&self, part: usize, request: Request<'_, Guest>, deliveries: &AtomicU32) -> Result<(), String> {
        let lease =
            self.pools[part].enter(&request).answer().await.map_err(|why| format!("{part} refused: {why:?}"))?;
        deliveries.fetch_add(1, SeqCst);
        lease.instance.serve(request.operation).await
    }
}

impl Version {
    /// A version that goes for good outlasts every later one that leaves with it: in one reload, or with the system.
    fn assert_later_ones_have_stopped(&self) {
        let (history, is_current) = (self.world.history.lock(), self.world.current.lock()[self.part] == self.spec.id);
        let reload = history[&self.spec.id].1;
        for other in self.world.alive.lock().values().map(|other| &other.version) {
            let leaves_with_it = is_current || reload.is_some() && history[&other.spec.id].1 == reload;
            assert!(
                !(self.is_down.load(SeqCst) && leaves_with_it && other.part > self.part),
                "{} is alive",
                other.part
            );
        }
    }
}

impl Guest {
    /// Does the work of one call, which ends early if the instance dies.
    fn serve(&self, operation: Option<OperationId>) -> BoxFuture<'_, Result<(), String>> {
        let work = self.dead.run_until_cancelled(self.use_the_others(operation));
        work.map(|result| result.unwrap_or_else(|| Err(format!("{} died", self.version.part)))).boxed()
    }

    async fn use_the_others(&self, operation: Option<OperationId>) -> Result<(), String> {
        let Version { world, part, spec, .. } = &*self.version;
        let borrower = Borrower { instance: self.id, task: Some(world.ids.fetch_add(1, SeqCst)) };
        let request = |home: Option<&Guest>| {
            let mut request = Request::new(Kind::Call);
            (request.caller, request.instance) = (Some((spec.id, borrower)), home.map(Pooled::id));
            request.operation = operation.or(Some(self.context.operation()));
            request
        };
        let (uses, ignored, mut loans) = (&world.parts[*part].uses, AtomicU32::new(0), Vec::new());
        world.spend_time().await;
        for (provider, how) in uses.iter().filter(|(_, how)| matches!(how, Use::Borrows | Use::Reserves)) {
            let pool = &world.pools[*provider];
            let lease =
                pool.enter(&request(None)).answer().await.map_err(|why| format!("{provider} refused: {why:?}"))?;
            let (home, loan) = (lease.instance.clone(), Loan::new(&lease.instance, borrower));
            if *how == Use::Borrows {
                loans.push((home, loan));
                continue;
            }
            let mut call = request(Some(&home));
            call.reservation = Some(pool.reserve(&home));
            let _reservation = Unreserve(&home, call.reservation);
            drop(lease);
            world.spend_time().await;
            world.call(*provider, call, &ignored).await?;
        }
        for (provider, _) in uses.iter().filter(|(_, how)| *how != Use::Keeps) {
            world.call(*provider, request(None), &ignored).await?;
        }
        for home in loans.iter().map(|(home, _)| home).chain(self.kept.get().into_iter().flatten()) {
            world.call(home.version.part, request(Some(home)), &ignored).await?;
        }
        Ok(())
    }

    pub fn crash(&self, cause: Cause) {
        self.has_failed.store(true, SeqCst);
        if cause != Cause::Reported {
            self.end();
        }
        self.context.report("it crashed".into(), cause);
    }

    fn end(&self) {
        self.dead.cancel();
        self.pool().remove(self);
        self.version.world.alive.lock().remove(&self.id);
    }

    async fn start(self: Arc<Self>) -> Result<Arc<dyn Instance>, Error> {
        let (started, Version { world, part, spec, is_broken, .. }) = (Started(self.clone()), &*self.version);
        let Part { capacity, uses, stops_first, .. } = &world.parts[*part];
        let is_rival = |other: &Arc<Self>| other.version.part == *part && other.version.spec.id != spec.id;
        assert!(!(*stops_first && world.alive.lock().values().any(is_rival)), "two versions of {part} run at once");
        world.note(format!("start {part} {:?}", spec.id));
        world.alive.lock().insert(self.id, self.clone());
        let (_lease, mut kept) = (self.pool().add(spec.id, &self, *capacity), Vec::new());
        for (provider, how) in uses {
            let tie = match how {
                Use::Calls => Dependency::Calls,
                Use::Borrows | Use::Reserves => Dependency::Borrows,
                Use::Keeps => Dependency::Keeps,
            };
            self.context.tie_to(&provider.to_string(), tie);
            if *how == Use::Keeps {
                let mut request = Request::new(Kind::Call);
                request.operation = Some(self.context.operation());
                let lease = world.pools[*provider].enter(&request).answer().await;
                kept.push(lease.map_err(|why| format!("{provider} refused: {why:?}"))?.instance.clone());
            }
        }
        _ = self.kept.set(kept);
        self.serve(None).await?;
        if *is_broken { Err("it is broken".into()) } else { Ok(Arc::new(started)) }
    }
}

struct Unreserve<'a>(&'a Guest, Option<cotillion_lifecycle::pool::ReservationId>);

impl Drop for Unreserve<'_> {
    fn drop(&mut self) {
        self.0.pool().unreserve(self.0, self.1);
    }
}

struct Started(Arc<Guest>);

impl Drop for Started {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Instance for Started {
    fn value(&self) -> Value {
        Arc::new(())
    }

    fn admit(&self) {
        self.0.pool().open(&self.0);
    }

    fn close(&self) {
        self.0.pool().close(&self.0);
    }

    fn idle(&self) -> BoxFuture<'static, ()> {
        let guest = self.0.clone();
        Box::pin(async move { guest.pool().instance_idle(&guest).await })
    }

    fn stop(&self) -> BoxFuture<'static, Result<(), Error>> {
        let guest = self.0.clone();
        Box::pin(async move {
            let Version { world, part, spec, .. } = &*guest.version;
            guest.pool().close(&guest);
            let _lease = guest.pool().enter(&Request::of(Kind::Exclusive, guest.id())).answer().await;
            world.note(format!("stop {part} {:?}", spec.id));
            if !guest.has_failed.load(SeqCst) {
                guest.version.assert_later_ones_have_stopped();
            }
            Ok(guest.serve(None).await?)
        })
    }
}

pub struct Versioned(pub Arc<Version>);

impl Driver for Versioned {
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn Instance>, Error>> {
        let (id, version, (kept, dead, has_failed)) =
            (self.0.world.ids.fetch_add(1, SeqCst), self.0.clone(), Default::default());
        Box::pin(Arc::new(Guest { id, version, context, kept, dead, has_failed }).start())
    }

    fn open(&self, traffic: Traffic) -> Result<(), Error> {
        self.0.world.ports.lock().entry(self.0.part).or_insert((0, traffic)).0 += 1;
        Ok(())
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        self.0.world.ports.lock().entry(self.0.part).and_modify(|(owners, _)| *owners -= 1);
        Box::pin(async {})
    }

    fn route(&self, route: Route) {
        self.0.world.note(format!("route {} {:?} {route:?}", self.0.part, self.0.spec.id));
        self.0.is_down.store(route == Route::Down, SeqCst);
        self.0.world.pools[self.0.part].route(&self.0.spec, route);
    }

    fn idle(&self) -> BoxFuture<'static, ()> {
        let version = self.0.clone();
        Box::pin(async move { version.world.pools[version.part].idle(version.spec.id).await })
    }

    fn wanted(&self) -> BoxFuture<'static, ()> {
        let version = self.0.clone();
        Box::pin(async move { version.world.pools[version.part].wanted().await })
    }

    fn cut(&self) {
        self.0.world.pools[self.0.part].forget_loans(self.0.spec.id);
    }
}
