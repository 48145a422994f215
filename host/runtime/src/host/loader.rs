//! From a manifest to compiled programs.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use indexmap::IndexMap;
use tokio::sync::Semaphore;

use super::linker::Linkers;
use super::{Inspection, Plan};
use crate::error::LoadError;
use crate::extensions::lifecycle::Lifecycle;
use crate::extensions::outcome::Outcome;
use crate::extensions::plugins::Plugins;
use crate::extensions::stores;
use crate::extensions::wasi::Wasi;
use crate::instance::{AnyExtension, Extension};
use crate::link::{AnyProvider, Provider};
use crate::manifest::{self, Cpu, Diagnostic, Manifest, Wasm};
use crate::plan::{Code, Kind, diagnose};
use crate::program::{
    Cache, Compiler, Engines, Flavor, Location, Options, Program, Shared, Source, Toolchain, compile_slots,
};
use crate::telemetry::Secrets;
use crate::triggers::http::Ports;

/// Compiles, checks and links components.
#[derive(Clone)]
#[must_use]
pub struct Loader {
    pub(super) cache_dir: PathBuf,
    pub(super) progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
    extensions: Vec<Arc<dyn AnyExtension>>,
    pub(super) providers: BTreeMap<String, Arc<dyn AnyProvider>>,
    pub(super) traced: bool,
    pub(super) schedules: bool,
    compiler: Option<Compiler>,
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
        let (cache_dir, extensions, providers) = (caches.join("cotillion-host"), Vec::new(), stores::providers());
        Self {
            cache_dir,
            progress: Arc::new(|_| {}),
            extensions,
            providers,
            traced: false,
            schedules: true,
            compiler: None,
        }
    }

    /// Where compiled code and pulled components are kept.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = folder.into();
        self
    }

    /// Compiles in a child process, within `limits.compile` and `engine.compile-memory`, so that no file can abort the host.
    ///
    /// Given `args`, `program` must call [`compile_for_parent`](crate::compile_for_parent). It is usually this one.
    pub fn compiler(
        mut self,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        self.compiler = Some(Compiler(program.into(), args.into_iter().map(Into::into).collect()));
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

    /// Whether scheduled commands run at their times. [`Host::run`](crate::Host::run) runs them either way.
    pub fn schedules(mut self, are_followed: bool) -> Self {
        self.schedules = are_followed;
        self
    }

    /// Provides an extension's interfaces to every component that imports them.
    pub fn extension(mut self, extension: impl Extension) -> Self {
        self.extensions.push(Arc::new(extension));
        self
    }

    /// Lets a manifest run a native provider as a component, with `wasm = "builtin:NAME"`.
    pub fn provider<S: Send + Sync + 'static>(mut self, name: impl Into<String>, provider: Provider<S>) -> Self {
        self.providers.insert(name.into(), Arc::new(provider));
        self
    }

    /// Finds every error that can be found before a start.
    pub async fn load(&self, manifest: Manifest) -> Result<Plan, Diagnostic> {
        let platform = Platform::new(self, manifest.engine);
        let codes = platform.codes(&manifest, Vec::new()).await?;
        Ok(Plan::new(platform, manifest, &codes, None)?)
    }

    /// Fills the cache, for the members of plugin sets too. The manifest's folders and certificates need not exist.
    pub async fn compile(&self, manifest: &Manifest) -> Result<(), Diagnostic> {
        let platform = Platform::new(self, manifest.engine);
        platform.codes(manifest, Vec::new()).await?;
        for (name, component) in &manifest.components {
            platform.compile_members(name, &component.settings).await;
        }
        platform.toolchain.cache.problem().map_or(Ok(()), |problem| Err(Diagnostic::new(problem)))
    }

    /// Describes the component in a file, or at an `oci://` reference.
    pub async fn inspect(&self, wasm: impl AsRef<Path>) -> Result<Inspection, Diagnostic> {
        let manifest = Manifest::for_wasm(wasm)?;
        let platform = Platform::new(self, manifest.engine);
        let codes = platform.codes(&manifest, Vec::new()).await?;
        let program = codes[0].program().expect("a lone component is a file or a reference");
        Ok(Inspection::of(program, |interface| platform.provides(interface)))
    }
}

/// What every version of every component in one host shares.
pub(super) struct Platform {
    pub loader: Loader,
    pub toolchain: Arc<Toolchain>,
    /// The host's own, and then the embedder's.
    pub extensions: Vec<Arc<dyn AnyExtension>>,
    pub linkers: Linkers,
    pub ports: Ports,
    pub secrets: Arc<Secrets>,
    /// 0 while there is no admin listener.
    pub admin_port: Arc<AtomicU16>,
    by_digest: Shared<Program>,
}

/// Diagnostics, each with the component that it is about.
#[derive(Default)]
pub(super) struct Problems(pub Vec<(String, Diagnostic)>);

impl Problems {
    pub fn add(&mut self, manifest: &Manifest, component: &str, error: LoadError) {
        self.0.push((component.to_owned(), diagnose(manifest, component, error)));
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
    pub fn new(loader: &Loader, settings: manifest::Engine) -> Arc<Self> {
        let (admin_port, cache) = (Arc::<AtomicU16>::default(), Cache::new(loader.cache_dir.join("compiled")));
        let wasi = Wasi { admin_port: admin_port.clone() };
        let own: [Arc<dyn AnyExtension>; _] =
            [Arc::new(wasi), Arc::new(Lifecycle), Arc::new(Plugins), Arc::new(Outcome)];
        let manifest::Engine { reservation, compile_memory, cpu, .. } = settings;
        let engines = Engines::new(Options { reservation, is_portable: cpu == Cpu::Baseline, compile_memory });
        let platform = Arc::new(Self {
            loader: loader.clone(),
            toolchain: Arc::new(Toolchain::new(engines, cache, loader.compiler.clone())),
            extensions: own.into_iter().chain(loader.extensions.clone()).collect(),
            linkers: Linkers::default(),
            ports: Ports::default(),
            secrets: Arc::default(),
            admin_port,
            by_digest: Shared::default(),
        });
        // This takes as long as reading several components, so it is done meanwhile. They report any error.
        let early = platform.clone();
        tokio::task::spawn_blocking(move || _ = early.linker(Flavor::Plain));
        platform
    }

    /// Each component's code, in the manifest's order. What is at its place in `kept` is not read again.
    pub async fn codes(
        self: &Arc<Self>,
        manifest: &Manifest,
        mut kept: Vec<Option<Code>>,
    ) -> Result<Vec<Code>, Problems> {
        kept.resize(manifest.components.len(), None);
        let mut first_users = IndexMap::new();
        for ((name, component), _) in manifest.components.iter().zip(&kept).filter(|(_, kept)| kept.is_none()) {
            first_users.entry(source_of(component)).or_insert(name);
        }
        let slots = &Semaphore::new(compile_slots());
        let loads: Vec<_> = (first_users.iter().enumerate())
            .map(|(index, (_, name))| self.code(&manifest.components[*name], slots).map(move |it| (index, it)))
            .collect();
        // Out of order, so that one slow file does not hold up those after it.
        let loaded: BTreeMap<_, _> = stream::iter(loads).buffer_unordered(compile_slots()).collect().await;

        let (mut by_source, mut problems) = (HashMap::new(), Problems::default());
        for ((source, name), loaded) in first_users.into_iter().zip(loaded.into_values()) {
            match loaded {
                Ok(code) => _ = by_source.insert(source, code),
                Err(error) => problems.add(manifest, name, error),
            }
        }
        problems.or(())?;
        let code = |(kept, component): (Option<_>, _)| kept.unwrap_or_else(|| by_source[&source_of(component)].clone());
        Ok(kept.into_iter().zip(manifest.components.values()).map(code).collect())
    }

    async fn code(&self, component: &manifest::Component, slots: &Semaphore) -> Result<Code, LoadError> {
        let (name, (wasm, sha256)) = (component.name.as_str(), source_of(component));
        let progress = |done, total| (self.loader.progress)(Progress::Pulling { component: name, done, total });
        let location = match wasm {
            Wasm::File(path) => Location::File(path),
            Wasm::Oci(reference) => Location::Registry(reference, &self.loader.cache_dir, &progress),
            Wasm::Set(_) => return Ok(Code::Set),
            Wasm::Builtin(name) => {
                let known: Vec<_> = self.loader.providers.keys().map(|name| format!("builtin:{name}")).collect();
                let help =
                    if known.is_empty() { "it has none".to_owned() } else { format!("it has {}", known.join(", ")) };
                let provider = self.loader.providers.get(name);
                let provider =
                    provider.ok_or_else(|| LoadError::new(format!("this host has no provider {wasm}")).help(help))?;
                return Ok(Code::Native(name.clone(), provider.exports()));
            }
        };
        let source = Arc::new(Source::read(wasm.to_string(), location, sha256).await?);
        self.program(name, source, (component.settings.limits.compile, slots), &*self.loader.progress)
            .await
            .map(Code::Wasm)
    }

    pub async fn program(
        &self,
        component: &str,
        source: Arc<Source>,
        limits: (Duration, &Semaphore),
        progress: &(dyn Fn(Progress<'_>) + Send + Sync),
    ) -> Result<Arc<Program>, LoadError> {
        let sha256 = source.sha256.clone();
        let make = async {
            progress(Progress::Compiling { component });
            let began = Instant::now();
            let is_short_lived = |program: &Program| Kind::of(program, None).is_some_and(Kind::is_per_request);
            let (program, cached) = self.toolchain.program(source, limits, is_short_lived).await?;
            progress(Progress::Compiled { component, cached, duration: began.elapsed() });
            Ok(program)
        };
        self.by_digest.get_or_make(&sha256, make).await
    }
}

fn source_of(component: &manifest::Component) -> (&Wasm, Option<&str>) {
    (&component.settings.wasm, component.settings.sha256.as_deref())
}
