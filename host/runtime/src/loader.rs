//! From a manifest to compiled programs.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU16;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::cache::Cache;
use crate::engine::{Engines, Flavor};
use crate::manifest::{self, Wasm};
use crate::program::Program;
use crate::source::Source;
use crate::unfit::Unfit;
use crate::{Diagnostic, Inspection, Manifest, Plan};

/// Compiles, checks and links components.
#[derive(Clone)]
#[must_use]
pub struct Loader {
    pub(crate) cache_dir: PathBuf,
    pub(crate) progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
    pub(crate) traced: bool,
}

/// What a [`Loader`] is doing. A file that several components share is reported under the first.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Progress<'a> {
    /// So many bytes of a component have come from its registry.
    Pulling { component: &'a str, done: u64, total: u64 },
    /// A component is being compiled, or read from the cache.
    Compiling { component: &'a str },
    /// That has succeeded.
    Compiled { component: &'a str, cached: bool, duration: Duration },
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

impl Loader {
    /// One that caches in `cotillion-host` under `$XDG_CACHE_HOME`, or else under `~/.cache`.
    pub fn new() -> Self {
        let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = named.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
        Self { cache_dir: caches.join("cotillion-host"), progress: Arc::new(|_| {}), traced: false }
    }

    /// Where compiled code and pulled components are kept.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = folder.into();
        self
    }

    /// Calls `listener` as the work goes on, in reloads too.
    pub fn on_progress(mut self, listener: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        self.progress = Arc::new(listener);
        self
    }

    /// Whether starts, stops, requests and calls make spans in OpenTelemetry's global tracer.
    pub fn traced(mut self, traced: bool) -> Self {
        self.traced = traced;
        self
    }

    /// Finds every error that can be found before a start.
    pub async fn load(&self, manifest: Manifest) -> Result<Plan, Diagnostic> {
        let platform = Platform::new(self, manifest.engine);
        let programs = platform.programs(&manifest, |_| None).await?;
        Ok(Plan::new(platform, manifest, &programs, None)?)
    }

    /// Fills the cache. The manifest's folders and certificates need not exist.
    pub async fn compile(&self, manifest: &Manifest) -> Result<(), Diagnostic> {
        let platform = Platform::new(self, manifest.engine);
        platform.programs(manifest, |_| None).await?;
        platform.engines.cache.problem().map_or(Ok(()), |problem| Err(Diagnostic::new(problem)))
    }

    /// Describes the component in a file, or at an `oci://` reference.
    pub async fn inspect(&self, wasm: impl AsRef<Path>) -> Result<Inspection, Diagnostic> {
        let manifest = Manifest::for_wasm(wasm)?;
        let programs = Platform::new(self, manifest.engine).programs(&manifest, |_| None).await?;
        Ok(Inspection::of(&programs[0]))
    }
}

/// What every version of every component in one host shares.
pub(crate) struct Platform {
    pub loader: Loader,
    pub engines: Engines,
    /// 0 while there is no admin listener.
    pub admin_port: Arc<AtomicU16>,
    /// Each is locked while it is compiled, so that two files with one content are compiled once.
    by_digest: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Weak<Program>>>>>,
}

/// Diagnostics, each with the component that it is about.
#[derive(Default)]
pub(crate) struct Problems(pub Vec<(String, Diagnostic)>);

impl Problems {
    pub fn add(&mut self, component: &str, diagnostic: Diagnostic) {
        self.0.push((component.to_owned(), diagnostic));
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problems> for Diagnostic {
    fn from(problems: Problems) -> Self {
        Self::merge(problems.0.into_iter().map(|(_, it)| it)).expect("an error holds at least one problem")
    }
}

impl Platform {
    fn new(loader: &Loader, settings: manifest::Engine) -> Arc<Self> {
        let platform = Arc::new(Self {
            loader: loader.clone(),
            engines: Engines::new(settings, Cache::new(loader.cache_dir.join("compiled"))),
            admin_port: Arc::default(),
            by_digest: Mutex::default(),
        });
        // This takes as long as reading several components, so it is done meanwhile. They report any error.
        let early = platform.clone();
        tokio::task::spawn_blocking(move || _ = early.engines.get(Flavor::Plain).and_then(|engine| engine.linker()));
        platform
    }

    /// Each component's program, in the manifest's order. What `keep` gives is not read again.
    pub async fn programs(
        self: &Arc<Self>,
        manifest: &Manifest,
        keep: impl Fn(&str) -> Option<Arc<Program>>,
    ) -> Result<Vec<Arc<Program>>, Problems> {
        self.by_digest.lock().retain(|_, slot| slot.try_lock().map_or(true, |program| program.strong_count() > 0));
        let kept: Vec<_> = manifest.components.keys().map(|name| keep(name)).collect();
        let mut first_users = IndexMap::new();
        for ((name, component), _) in manifest.components.iter().zip(&kept).filter(|(_, kept)| kept.is_none()) {
            first_users.entry(source_of(component)).or_insert(name);
        }
        let loads: Vec<_> = (first_users.iter().enumerate())
            .map(|(index, ((wasm, sha256), name))| self.program(name, wasm, *sha256).map(move |it| (index, it)))
            .collect();
        let at_once = std::thread::available_parallelism().map_or(1, |cores| cores.get() + 1);
        // Out of order, so that one slow file does not hold up those after it.
        let loaded: BTreeMap<_, _> = stream::iter(loads).buffer_unordered(at_once).collect().await;

        let (mut by_source, mut problems) = (HashMap::new(), Problems::default());
        for ((source, name), loaded) in first_users.into_iter().zip(loaded.into_values()) {
            match loaded {
                Ok(program) => _ = by_source.insert(source, program),
                Err(unfit) => problems.add(name, unfit.at(manifest, name)),
            }
        }
        problems.or(())?;
        let program =
            |(kept, component): (Option<_>, _)| kept.unwrap_or_else(|| by_source[&source_of(component)].clone());
        Ok(kept.into_iter().zip(manifest.components.values()).map(program).collect())
    }

    async fn program(self: &Arc<Self>, name: &str, wasm: &Wasm, sha256: Option<&str>) -> Result<Arc<Program>, Unfit> {
        let source = Source::read(&self.loader, name, wasm, sha256).await?;
        let slot = self.by_digest.lock().entry(source.sha256.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(program) = slot.upgrade() {
            return Ok(program);
        }
        (self.loader.progress)(Progress::Compiling { component: name });
        let (began, platform) = (Instant::now(), self.clone());
        let compiling = tokio::task::spawn_blocking(move || Program::compile(&platform.engines, source));
        let (program, cached) =
            compiling.await.map_err(|error| Unfit::new(format!("cannot compile {wasm}: {error}")))??;
        (self.loader.progress)(Progress::Compiled { component: name, cached, duration: began.elapsed() });
        let program = Arc::new(program);
        *slot = Arc::downgrade(&program);
        Ok(program)
    }
}

fn source_of(component: &manifest::Component) -> (&Wasm, Option<&str>) {
    (&component.settings.wasm, component.settings.sha256.as_deref())
}
