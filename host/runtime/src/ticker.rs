//! The thread that makes executing guests yield, by advancing the engines' epochs.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::{Engine, EngineWeak};

/// The longest that a guest keeps a thread to itself.
const TICK: Duration = Duration::from_millis(1);

static ENGINES: Mutex<Vec<EngineWeak>> = Mutex::new(Vec::new());
static THREAD: OnceLock<Thread> = OnceLock::new();
static PARKED: AtomicBool = AtomicBool::new(false);
static ENTRIES: AtomicU64 = AtomicU64::new(0);
static EXITS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn add(engine: &Engine) -> io::Result<()> {
    let mut engines = ENGINES.lock();
    if THREAD.get().is_none() {
        let thread = thread::Builder::new().name("epoch".into()).spawn(tick)?;
        THREAD.get_or_init(|| thread.thread().clone());
    }
    engines.push(engine.weak());
    Ok(())
}

/// Keeps the epochs advancing while `poll` runs guest code.
pub(crate) fn executing<T>(poll: impl FnOnce() -> T) -> T {
    ENTRIES.fetch_add(1, SeqCst);
    if PARKED.load(SeqCst)
        && PARKED.swap(false, SeqCst)
        && let Some(thread) = THREAD.get()
    {
        thread.unpark();
    }
    let output = poll();
    EXITS.fetch_add(1, SeqCst);
    output
}

fn tick() {
    loop {
        let exits = EXITS.load(SeqCst);
        thread::sleep(TICK);
        ENGINES.lock().retain(|engine| engine.upgrade().inspect(Engine::increment_epoch).is_some());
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
