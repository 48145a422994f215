//! Metering a component's CPU time, sharing the cores between components, and `limits.cpu`.
//!
//! A guest that a tick has pre-empted needs one of its component's permits to go on. So a component has no more guests
//! computing than there are cores, however many instances it has, and it leaves a core for each other one that is busy.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::manifest::Share;
use crate::program::ticker;
use crate::telemetry::Counters;

/// A guest takes this many permits, divided by the number of cores that its component may have.
const ALL_CORES: u32 = 1 << 20;
/// A component is busy if it has used about a millisecond, which is `1 << STEP` ns, within `LATELY`.
const STEP: u32 = 20;
const LATELY: Duration = Duration::from_millis(20);
/// An idle component saves up its share for this long.
const BURST: Duration = Duration::from_millis(100);

static CORES: LazyLock<u32> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, |it| it.get() as u32));
/// The components that are busy, by the address of their permits, and when each last was.
static BUSY: Mutex<Vec<(usize, Instant)>> = Mutex::new(Vec::new());

/// The permits of one component, whichever version is using them.
pub(crate) struct Permits(Semaphore);

impl Default for Permits {
    fn default() -> Self {
        Self(Semaphore::new(ALL_CORES as usize))
    }
}

/// The meter of one version.
pub(crate) struct Cpu {
    permits: Arc<Permits>,
    counters: Arc<Counters>,
    /// Its cores, with the seconds of CPU time that it could have used as of an instant.
    quota: Option<(f64, Mutex<(f64, Instant)>)>,
}

impl Cpu {
    pub fn new(permits: Arc<Permits>, counters: Arc<Counters>, share: Option<Share>) -> Self {
        // The first look brings this down to what the component has used, and one burst.
        let quota = share.map(|share| (share.cores(), Mutex::new((f64::INFINITY, Instant::now()))));
        Self { permits, counters, quota }
    }

    fn id(&self) -> usize {
        Arc::as_ptr(&self.permits).addr()
    }

    #[inline]
    pub(super) fn charge(&self, time: Duration) {
        let nanos = time.as_nanos() as u64;
        let before = self.counters.cpu.fetch_add(nanos, Relaxed);
        if before >> STEP != (before + nanos) >> STEP {
            let (now, mut busy) = (Instant::now(), BUSY.lock());
            busy.retain(|(id, at)| *id != self.id() && now - *at < LATELY);
            busy.push((self.id(), now));
        }
    }

    /// How long until the component is within `limits.cpu` again, if it is past it.
    #[inline]
    pub(super) fn debt(&self) -> Option<Duration> {
        let (cores, state) = self.quota.as_ref()?;
        let (allowed, at) = &mut *state.lock();
        let (now, used) = (Instant::now(), self.counters.cpu.load(Relaxed) as f64 / 1e9);
        *allowed = (*allowed + (now - *at).as_secs_f64() * cores).min(used + BURST.as_secs_f64() * cores);
        *at = now;
        (used > *allowed).then(|| Duration::from_secs_f64((used - *allowed) / cores))
    }

    /// Waits until a guest may compute for one more tick.
    pub(super) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        let others = BUSY.lock().iter().filter(|(id, at)| *id != self.id() && at.elapsed() < LATELY).count();
        let permit = self.permits.0.acquire_many(ALL_CORES / CORES.saturating_sub(others as u32).max(1)).await;
        while let Some(debt) = self.debt() {
            tokio::time::sleep(debt).await;
        }
        ticker::yield_thread();
        // Tokio's own yield waits for other tasks to run, and for timers and sockets to be polled.
        tokio::task::yield_now().await;
        permit.ok()
    }
}
