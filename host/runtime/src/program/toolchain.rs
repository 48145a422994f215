//! From a file to a program, by way of the cache or the compiler.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use wasmtime::Module;

use super::artifact::{Artifact, Rejection, Unit};
use super::libraries::Library;
use super::{Cache, Compiler, Engines, Flavor, Program, Shared, Source};
use crate::error::LoadError;

/// What makes one host's programs.
pub(crate) struct Toolchain {
    pub engines: Engines,
    pub cache: Cache,
    /// With `None`, this process compiles, and nothing bounds that.
    compiler: Option<Compiler>,
    libraries: Shared<Module>,
}

/// The making of one program.
struct Job<'a> {
    toolchain: &'a Arc<Toolchain>,
    source: Arc<Source>,
    slots: &'a Semaphore,
    limit: Duration,
    /// The time in the compiler so far, if any.
    spent: Option<Duration>,
}

impl Toolchain {
    pub fn new(engines: Engines, cache: Cache, compiler: Option<Compiler>) -> Self {
        Self { engines, cache, compiler, libraries: Shared::default() }
    }

    /// Also says whether the code came from the cache. `is_short_lived` says if it is instantiated for each request.
    /// If it must be compiled, that waits for one of the `slots`.
    pub async fn program(
        self: &Arc<Self>,
        source: Arc<Source>,
        (limit, slots): (Duration, &Semaphore),
        is_short_lived: fn(&Program) -> bool,
    ) -> Result<(Program, bool), LoadError> {
        let mut job = Job { toolchain: self, source, slots, limit, spent: None };
        let program = job.program(is_short_lived).await.map_err(|Rejection { problem, help }| {
            help.into_iter().fold(LoadError::new(format!("{} {problem}", job.source.label)), LoadError::help)
        })?;
        Ok((program, job.spent.is_none()))
    }

    /// Takes the code for a digest out of the cache. Its libraries stay, since others are likely to have them.
    pub fn forget(&self, sha256: &str) {
        self.engines.get(Flavor::Plain).iter().for_each(|engine| self.cache.remove(&Cache::name(engine, sha256)));
    }
}

impl Job<'_> {
    async fn program(&mut self, is_short_lived: fn(&Program) -> bool) -> Result<Program, Rejection> {
        let load =
            move |engines: &_, source: &_, artifact: &_| Program::load(engines, source, artifact, is_short_lived);
        let (key, whole) = (self.source.sha256.clone(), 0..self.source.bytes.len());
        let (mut program, libraries) = self.code(key, whole, Unit::Component, load).await?;
        let (is_async, toolchain) = (program.is_async, self.toolchain);
        for Library { range, sha256 } in libraries {
            let key = format!("{sha256}-library{}", if is_async { "-async" } else { "" });
            let load = move |engines: &Engines, _: &Source, artifact: &Artifact| {
                Ok(artifact.load(engines.get(Flavor::of(is_async))?, Module::deserialize)?)
            };
            let module = self.code(key.clone(), range, Unit::Library { is_async }, load);
            program.libraries.push(toolchain.libraries.get_or_make(&key, module).await?);
        }
        Ok(program)
    }

    /// Loads a range of the file from the cache, or else compiles it and puts it there.
    async fn code<T: Send + 'static>(
        &mut self,
        key: String,
        range: Range<usize>,
        unit: Unit,
        load: impl Fn(&Engines, &Source, &Artifact) -> Result<T, Rejection> + Copy + Send + 'static,
    ) -> Result<T, Rejection> {
        let cached = self.blocking(move |this, source| {
            let name = Cache::name(this.engines.get(Flavor::Plain)?, &key);
            Ok((this.cache.get(&name).and_then(|artifact| load(&this.engines, source, &artifact).ok()), name))
        });
        let name = match cached.await? {
            (Some(code), _) => return Ok(code),
            (None, name) => name,
        };
        let (_slot, began, spent) = (self.slots.acquire().await, Instant::now(), self.spent.unwrap_or_default());
        let artifact = match &self.toolchain.compiler {
            Some(compiler) => {
                let compiling = compiler.run(self.toolchain.engines.options, &self.source.bytes[range], unit);
                tokio::time::timeout(self.limit.saturating_sub(spent), compiling).await.map_err(|_| {
                    let limit = humantime::format_duration(self.limit);
                    let problem = format!("was not compiled within `limits.compile`, {limit}");
                    Rejection::new(problem, "if you trust it, raise that limit")
                })??
            }
            None => {
                self.blocking(move |this, source| Artifact::compile(&this.engines, &source.bytes[range], unit)).await?
            }
        };
        self.spent = Some(spent + began.elapsed());
        let loaded = self.blocking(move |this, source| {
            this.cache.put(&name, &artifact);
            load(&this.engines, source, &artifact)
        });
        loaded.await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Toolchain, &Source) -> Result<T, Rejection> + Send + 'static,
    ) -> Result<T, Rejection> {
        let (toolchain, source) = (self.toolchain.clone(), self.source.clone());
        tokio::task::spawn_blocking(move || work(&toolchain, &source)).await.map_err(wasmtime::Error::new)?
    }
}
