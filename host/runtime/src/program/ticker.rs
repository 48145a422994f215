//! The thread that makes executing guests yield, by advancing the engines' epochs.

use std::cell::Cell;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{Engine, EngineWeak, UpdateDeadline};

/// The longest that a guest keeps a thread to itself.
const TICK: Duration = Duration::from_millis(1);

static ENGINES: Mutex<Vec<EngineWeak>> = Mutex::new(Vec::new());
static THREAD: OnceLock<Thread> = OnceLock::new();
static PARKED: AtomicBool = AtomicBool::new(false);
static ENTRIES: AtomicU64 = AtomicU64::new(0);
static EXITS: AtomicU64 = AtomicU64::new(0);
/// How often epochs have been advanced.
static TICKS: AtomicU64 = AtomicU64::new(0);

// A fiber can move between threads, so no function that uses these may be inlined into one that suspends.
thread_local! {
    /// While this thread runs a guest, the tick in which it began to.
    static SINCE: Cell<Option<u64>> = const { Cell::new(None) };
    /// The tick in which a guest on this thread last had to yield.
    static YIELDED: Cell<u64> = const { Cell::new(0) };
    /// Whether the guest that has just returned to this thread did so because of a tick.
    static PREEMPTED: Cell<bool> = const { Cell::new(false) };
    /// The total of this thread's slices, so that one can leave out those of its callees.
    static SLICES: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// The thread's CPU time at the end of its last long slice.
    static CPU_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(crate) fn add(engine: &Engine) -> io::Result<()> {
    let mut engines = ENGINES.lock();
    if THREAD.get().is_none() {
        let thread = thread::Builder::new().name("epoch".into()).spawn(tick)?;
        THREAD.get_or_init(|| thread.thread().clone());
    }
    engines.push(engine.weak());
    Ok(())
}

/// One poll of guest code. The epochs keep advancing until it is dropped.
pub(crate) struct Slice {
    pub began: Instant,
    earlier: Duration,
    /// False for a callee, which runs inside its caller's poll.
    is_outermost: bool,
}

impl Slice {
    #[inline(never)]
    pub fn begin() -> Self {
        let is_outermost = SINCE.get().is_none();
        if is_outermost {
            SINCE.set(Some(TICKS.load(SeqCst)));
            ENTRIES.fetch_add(1, SeqCst);
            if PARKED.load(SeqCst)
                && PARKED.swap(false, SeqCst)
                && let Some(thread) = THREAD.get()
            {
                thread.unpark();
            }
        }
        Self { began: Instant::now(), earlier: SLICES.get(), is_outermost }
    }

    /// Returns the CPU time of the guest without its callees, and whether a tick ended the slice.
    #[inline(never)]
    pub fn end(self) -> (Duration, bool) {
        let total = self.earlier + self.began.elapsed();
        let mut own = total.saturating_sub(SLICES.replace(total));
        if own > TICK / 2 {
            // The kernel may have given the core to another thread meanwhile. Asking it takes a system call.
            let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
            own = own.min(now.saturating_sub(CPU_TIME.replace(now)));
        }
        (own, PREEMPTED.replace(false))
    }
}

impl Drop for Slice {
    #[inline(never)]
    fn drop(&mut self) {
        if self.is_outermost {
            SINCE.set(None);
            EXITS.fetch_add(1, SeqCst);
        }
    }
}

/// A guest yields at its epoch deadline, unless that passed while it was waiting for something.
/// Nothing wakes it then: whoever ends its [`Slice`] decides when to poll it again.
#[inline(never)]
pub(crate) fn at_deadline() -> UpdateDeadline {
    if SINCE.get() == Some(TICKS.load(SeqCst)) {
        return UpdateDeadline::Continue(1);
    }
    PREEMPTED.set(true);
    UpdateDeadline::YieldCustom(1, Box::pin(async { futures::pending!() }))
}

/// Linux can leave a woken thread behind one that spins until its own next tick, even with another core idle.
/// Only yields in two ticks running count as spinning, so a short call that straddles one keeps its core.
#[inline(never)]
pub(crate) fn yield_thread() {
    let tick = TICKS.load(SeqCst);
    if YIELDED.replace(tick) + 1 >= tick {
        thread::yield_now();
    }
}

/// Makes every guest that is computing yield now.
pub(crate) fn advance() {
    TICKS.fetch_add(1, SeqCst);
    ENGINES.lock().retain(|engine| engine.upgrade().inspect(Engine::increment_epoch).is_some());
}

fn tick() {
    loop {
        let exits = EXITS.load(SeqCst);
        thread::sleep(TICK);
        advance();
        // Parks only after a whole tick with no guest, so a busy host never pays to wake it.
        if ENTRIES.load(SeqCst) == exits {
            PARKED.store(true, SeqCst);
            if ENTRIES.load(SeqCst) == exits {
                thread::park();
            }
            PARKED.store(false, SeqCst);
        }
    }
}
