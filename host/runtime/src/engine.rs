//! Wasmtime's engines and their cache.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, Enabled, PoolingAllocationConfig, WasmFeatures, ensure, format_err};

use crate::instance::State;
use crate::manifest::{self, Cpu};
use crate::{api, checksum, ticker};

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
    settings: manifest::Engine,
    cache_dir: PathBuf,
    cache: OnceLock<Result<Cache, String>>,
    ledger: Mutex<Ledger>,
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
    /// Has everything that the host provides.
    pub linker: Linker<State>,
    /// The places that are left in a recycling engine's pool.
    pub room: Arc<Semaphore>,
}

/// Wasmtime only counts what its cache did, so each compilation takes one from those counts.
#[derive(Default)]
struct Ledger {
    hits: usize,
    stores: usize,
    is_unwritable: bool,
}

impl Engines {
    pub fn new(settings: manifest::Engine, cache_dir: PathBuf) -> Self {
        Self { settings, cache_dir, cache: OnceLock::new(), ledger: Mutex::default(), engines: Default::default() }
    }

    pub fn get(&self, flavor: Flavor) -> wasmtime::Result<&Engine> {
        let make = || self.make(flavor).map_err(|error| format!("{error:#}"));
        self.engines[flavor as usize].get_or_init(make).as_ref().map_err(|error| format_err!("{error}"))
    }

    /// Also says whether the code came from the cache.
    pub fn compile(&self, binary: &[u8], flavor: Flavor) -> wasmtime::Result<(Component, bool)> {
        let component = Component::from_binary(self.get(flavor)?.linker.engine(), binary)?;
        let mut ledger = self.ledger.lock();
        // Wasmtime counts a miss only once it has stored the result.
        let (hits, stores) = self.cache().map_or((0, 0), |cache| (cache.cache_hits(), cache.cache_misses()));
        let cached = ledger.hits < hits;
        match (cached, ledger.stores < stores) {
            (true, _) => ledger.hits += 1,
            (false, true) => {
                ledger.stores += 1;
                checksum::add_missing(&self.cache_dir);
            }
            (false, false) => ledger.is_unwritable = true,
        }
        Ok((component, cached))
    }

    /// Why something that was compiled could not be kept, if that has happened.
    pub fn cache_problem(&self) -> Option<String> {
        let cause = self.cache.get()?.as_ref().err().map(|cause| format!(": {cause}")).unwrap_or_default();
        let folder = self.cache_dir.display();
        self.ledger.lock().is_unwritable.then(|| format!("cannot write to the compile cache in {folder}{cause}"))
    }

    fn cache(&self) -> Option<&Cache> {
        let open = || {
            let mut config = CacheConfig::new();
            config.with_directory(std::path::absolute(&self.cache_dir).map_err(|error| error.to_string())?);
            // Compressing a much-used entry again would drop its checksum.
            config.with_optimized_compression_usage_counter_threshold(u64::MAX);
            Cache::new(config).map_err(|error| error.root_cause().to_string())
        };
        self.cache.get_or_init(open).as_ref().ok()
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
            .memory_reservation(self.settings.reservation)
            .cache(self.cache().cloned());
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
        let engine = wasmtime::Engine::new(&config)?;
        ticker::add(&engine)?;
        Ok(Engine { linker: api::linker(&engine, is_async)?, room: Arc::new(Semaphore::new(RECYCLED as usize)) })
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
