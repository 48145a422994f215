//! Wasmtime's engines and their cache.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, WasmFeatures, format_err};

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

/// One engine for WASI 0.2 and one for async guests, each made when it is first needed.
/// They are apart because support for concurrency makes every call several times dearer.
pub(crate) struct Engines {
    settings: manifest::Engine,
    cache_dir: PathBuf,
    cache: OnceLock<Result<Cache, String>>,
    unwritable: AtomicBool,
    engines: [OnceLock<Result<Engine, String>>; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flavor {
    Plain,
    Async,
}

pub(crate) struct Engine {
    /// Has everything that the host provides.
    pub linker: Linker<State>,
}

impl Engines {
    pub fn new(settings: manifest::Engine, cache_dir: PathBuf) -> Self {
        Self { settings, cache_dir, cache: OnceLock::new(), unwritable: false.into(), engines: Default::default() }
    }

    pub fn get(&self, flavor: Flavor) -> wasmtime::Result<&Engine> {
        let make = || self.make(flavor).map_err(|error| format!("{error:#}"));
        self.engines[flavor as usize].get_or_init(make).as_ref().map_err(|error| format_err!("{error}"))
    }

    /// Also says whether the code came from the cache. Call it for one component at a time.
    pub fn compile(&self, binary: &[u8], flavor: Flavor) -> wasmtime::Result<(Component, bool)> {
        let counts = || self.cache().map_or((0, 0), |cache| (cache.cache_hits(), cache.cache_misses()));
        let before = counts();
        let component = Component::from_binary(self.get(flavor)?.linker.engine(), binary)?;
        let after = counts();
        // Wasmtime counts a miss only once it has stored the result.
        self.unwritable.fetch_or(after == before, Relaxed);
        Ok((component, after.0 > before.0))
    }

    /// Why something that was compiled could not be kept, if that has happened.
    pub fn cache_problem(&self) -> Option<String> {
        let cause = self.cache.get()?.as_ref().err().map(|cause| format!(": {cause}")).unwrap_or_default();
        let folder = self.cache_dir.display();
        self.unwritable.load(Relaxed).then(|| format!("cannot write to the compile cache in {folder}{cause}"))
    }

    fn cache(&self) -> Option<&Cache> {
        let open = || {
            let mut config = CacheConfig::new();
            config.with_directory(std::path::absolute(&self.cache_dir).map_err(|error| error.to_string())?);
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
        let engine = wasmtime::Engine::new(&config)?;
        ticker::add(&engine)?;
        Ok(Engine { linker: api::linker(&engine, is_async)? })
    }
}
