//! The thread that makes executing guests yield, by advancing the engines' epochs.

use std::cell::Cell;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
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

/// Keeps the epochs advancing until it is dropped. Hold it for one poll of guest code.
pub(crate) struct Executing(());

impl Executing {
    /// `None` for a callee, which runs inside its caller's poll.
    #[inline(never)]
    pub fn begin() -> Option<Self> {
        if SINCE.get().is_some() {
            return None;
        }
        SINCE.set(Some(TICKS.load(SeqCst)));
        ENTRIES.fetch_add(1, SeqCst);
        if PARKED.load(SeqCst)
            && PARKED.swap(false, SeqCst)
            && let Some(thread) = THREAD.get()
        {
            thread.unpark();
        }
        Some(Self(()))
    }
}

impl Drop for Executing {
    #[inline(never)]
    fn drop(&mut self) {
        SINCE.set(None);
        EXITS.fetch_add(1, SeqCst);
    }
}

/// A guest yields at its epoch deadline, unless that passed while it was waiting for something.
#[inline(never)]
pub(crate) fn at_deadline() -> UpdateDeadline {
    let tick = TICKS.load(SeqCst);
    if SINCE.get() == Some(tick) {
        return UpdateDeadline::Continue(1);
    }
    // Linux can leave a woken thread behind one that spins until its own next tick, even with another core idle.
    // Only yields in two ticks running count as spinning, so a short call that straddles one keeps its core.
    if YIELDED.replace(tick) + 1 >= tick {
        thread::yield_now();
    }
    // Tokio's own yield waits for timers and sockets to be polled, where a plain wake would not.
    UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))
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
