//! Wasmtime's engines.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmFeatures, ensure, format_err};

use super::ticker;

/// What a guest may use. Threads, garbage collection and 64-bit memories would each need limits of their own.
pub(super) const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::COMPONENT_MODEL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::RELAXED_SIMD)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::WIDE_ARITHMETIC);

/// With this much address space, a 32-bit memory needs no checks of its bounds.
const FULL_RESERVATION: u64 = 4 << 30;

/// An interpreter counts its depth by the stack in its own memory, and uses several times as much of this one.
/// With less, deep recursion in Python would trap before it could raise an exception.
const GUEST_STACK: usize = 4 << 20;
/// What is left for host functions when a guest has used all of its own.
const HOST_STACK: usize = 3 << 19;

/// How many per-request instances at once can reuse the memory and stack of an earlier one.
const RECYCLED: u32 = 128;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Options {
    /// The address space for each memory.
    pub reservation: u64,
    /// Whether code runs on any CPU of this architecture.
    pub is_portable: bool,
    /// The limit on a child process that compiles.
    pub compile_memory: u64,
}

/// An engine of each [`Flavor`], made when it is first needed.
pub(crate) struct Engines {
    pub(super) options: Options,
    /// The places that are left in the recycling engine's pool.
    pub(super) room: Arc<Semaphore>,
    engines: [OnceLock<Result<Engine, String>>; 3],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flavor {
    /// For WASI 0.2.
    Plain,
    /// Apart, because support for concurrency makes every call several times dearer.
    Async,
    /// Plain, with a pool of memories and stacks, for instances that last for one request.
    Recycling,
}

impl Flavor {
    pub fn of(is_async: bool) -> Self {
        if is_async { Self::Async } else { Self::Plain }
    }
}

impl Engines {
    pub fn new(options: Options) -> Self {
        Self { options, room: Arc::new(Semaphore::new(RECYCLED as usize)), engines: Default::default() }
    }

    pub fn get(&self, flavor: Flavor) -> wasmtime::Result<&Engine> {
        let made =
            self.engines[flavor as usize].get_or_init(|| self.make(flavor).map_err(|error| format!("{error:#}")));
        made.as_ref().map_err(|error| format_err!("{error}"))
    }

    fn make(&self, flavor: Flavor) -> wasmtime::Result<Engine> {
        let (Options { reservation, is_portable, .. }, is_async) = (self.options, flavor == Flavor::Async);
        let mut config = Config::new();
        config
            .wasm_features(WasmFeatures::all(), false)
            .wasm_features(FEATURES, true)
            .wasm_component_model_async(is_async)
            .concurrency_support(is_async)
            .max_wasm_stack(GUEST_STACK)
            .async_stack_size(GUEST_STACK + HOST_STACK)
            .epoch_interruption(true)
            .native_unwind_info(false)
            .memory_reservation(reservation);
        if reservation < FULL_RESERVATION {
            // Accesses are checked in code, so large guards would only use the space that is short.
            config.memory_guard_size(64 << 10).memory_reservation_for_growth(reservation.max(1 << 20));
        }
        if is_portable {
            // Naming a target, even this machine's, turns off the detection of its features.
            config.target(&target_lexicon::HOST.to_string())?;
        }
        if flavor == Flavor::Recycling {
            ensure!(reservation >= FULL_RESERVATION, "address space is short");
            config.allocation_strategy(recycling());
        }
        let engine = Engine::new(&config)?;
        ticker::add(&engine)?;
        Ok(engine)
    }
}

/// Each of the `RECYCLED` places has the most that a component may need, so one with a place never lacks anything.
/// A component that needs more is refused by this engine, and runs in the plain one.
fn recycling() -> PoolingAllocationConfig {
    const TABLES: u32 = 4;
    const MODULES: u32 = 64;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(RECYCLED)
        .total_stacks(RECYCLED)
        .max_memories_per_component(1)
        .total_memories(RECYCLED)
        .max_tables_per_component(TABLES)
        .total_tables(RECYCLED * TABLES)
        .table_elements(1 << 20)
        .max_core_instances_per_component(MODULES)
        .total_core_instances(RECYCLED * MODULES)
        // This much of each place stays resident after a burst.
        .linear_memory_keep_resident(256 << 10)
        .table_keep_resident(4 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
