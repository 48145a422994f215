//! Wasmtime's engines.

use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, PoolingAllocationConfig, WasmFeatures, ensure, format_err};

use crate::cache::Cache;
use crate::instance::State;
use crate::manifest::{self, Cpu};
use crate::{api, ticker};

/// What a guest may use. Threads, garbage collection and 64-bit memories would each need limits of their own.
const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::COMPONENT_MODEL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::RELAXED_SIMD)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::WIDE_ARITHMETIC);

/// How many per-request instances at once can reuse the memory and stack of an earlier one.
const RECYCLED: u32 = 128;

/// An engine of each [`Flavor`], made when it is first needed.
pub(crate) struct Engines {
    pub cache: Cache,
    settings: manifest::Engine,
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

pub(crate) struct Engine {
    pub core: wasmtime::Engine,
    /// The places that are left in a recycling engine's pool.
    pub room: Arc<Semaphore>,
    is_async: bool,
    linker: OnceLock<Result<Linker<State>, String>>,
}

impl Engine {
    /// Has everything that the host provides.
    pub fn linker(&self) -> wasmtime::Result<&Linker<State>> {
        once(&self.linker, || api::linker(&self.core, self.is_async))
    }
}

fn once<T>(cell: &OnceLock<Result<T, String>>, make: impl FnOnce() -> wasmtime::Result<T>) -> wasmtime::Result<&T> {
    let made = cell.get_or_init(|| make().map_err(|error| format!("{error:#}")));
    made.as_ref().map_err(|error| format_err!("{error}"))
}

impl Engines {
    pub fn new(settings: manifest::Engine, cache: Cache) -> Self {
        Self { settings, cache, engines: Default::default() }
    }

    pub fn get(&self, flavor: Flavor) -> wasmtime::Result<&Engine> {
        once(&self.engines[flavor as usize], || self.make(flavor))
    }

    fn make(&self, flavor: Flavor) -> wasmtime::Result<Engine> {
        let is_async = flavor == Flavor::Async;
        let mut config = Config::new();
        config
            .wasm_features(WasmFeatures::all(), false)
            .wasm_features(FEATURES, true)
            .wasm_component_model_async(is_async)
            .concurrency_support(is_async)
            .epoch_interruption(true)
            .native_unwind_info(false)
            .memory_reservation(self.settings.reservation);
        if self.settings.reservation < manifest::Engine::default().reservation {
            // Accesses are checked in code, so large guards would only use the space that is short.
            config.memory_guard_size(64 << 10).memory_reservation_for_growth(self.settings.reservation.max(1 << 20));
        }
        if self.settings.cpu == Cpu::Baseline {
            // Naming a target, even this machine's, turns off the detection of its features.
            config.target(&target_lexicon::HOST.to_string())?;
        }
        if flavor == Flavor::Recycling {
            ensure!(self.settings.reservation >= manifest::Engine::default().reservation, "address space is short");
            config.allocation_strategy(recycling());
        }
        let core = wasmtime::Engine::new(&config)?;
        ticker::add(&core)?;
        Ok(Engine { core, room: Arc::new(Semaphore::new(RECYCLED as usize)), is_async, linker: OnceLock::new() })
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
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(4 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
