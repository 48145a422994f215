//! From bytes to compiled code and its types: files, registries, engines and the cache.

mod artifact;
mod cache;
mod compiler;
mod engine;
mod footprint;
mod interface;
mod oci;
mod source;
pub(crate) mod ticker;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

pub(crate) use cache::Cache;
pub(crate) use compiler::Compiler;
pub use compiler::compile_for_parent;
pub(crate) use engine::{Engines, Flavor, Options};
pub(crate) use footprint::MAX_CORE_INSTANCES;
pub(crate) use interface::{Interface, Name, exported_names};
pub(crate) use source::{Location, Source, read_file, sha256};

use self::artifact::{Artifact, Rejection};
use crate::error::LoadError;

/// How many files of one manifest, or of one plugin set, are compiled at once.
pub(crate) fn compile_slots() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() + 1)
}

/// The largest component that is read from a file or a registry.
const MAX_COMPONENT_BYTES: u64 = 512 << 20;

/// A compiled component. Components with the same content share one.
pub(crate) struct Program {
    pub sha256: String,
    pub size: u64,
    pub is_async: bool,
    /// What each instance takes beside its memories and tables, at most.
    pub footprint: u64,
    pub imports: Vec<Interface>,
    pub exports: Vec<Interface>,
    pub component: Component,
    /// The same code in the recycling engine, and the room that is left there.
    pub recycled: Option<(Component, Arc<Semaphore>)>,
}

/// What makes one host's programs.
pub(crate) struct Toolchain {
    pub engines: Engines,
    pub cache: Cache,
    /// With `None`, this process compiles, and nothing bounds that.
    pub compiler: Option<Compiler>,
}

impl Toolchain {
    /// Also says whether the code came from the cache. `is_short_lived` says if it is instantiated for each request.
    /// If it must be compiled, that waits for one of the `slots`.
    pub async fn program(
        self: &Arc<Self>,
        source: Arc<Source>,
        (limit, slots): (Duration, &Semaphore),
        is_short_lived: fn(&Program) -> bool,
    ) -> Result<(Program, bool), LoadError> {
        let made = async {
            let cached = self.blocking(&source, move |this, source| {
                let name = Cache::name(this.engines.get(Flavor::Plain)?, &source.sha256);
                let load = |artifact| Program::load(&this.engines, source, &artifact, is_short_lived).ok();
                Ok((this.cache.get(&name).and_then(load), name))
            });
            let name = match cached.await? {
                (Some(program), _) => return Ok((program, true)),
                (None, name) => name,
            };
            let _slot = slots.acquire().await;
            let artifact = match &self.compiler {
                Some(compiler) => compiler.run(self.engines.options, &source.bytes, limit).await?,
                None => self.blocking(&source, |this, source| Artifact::compile(&this.engines, &source.bytes)).await?,
            };
            let loaded = self.blocking(&source, move |this, source| {
                this.cache.put(&name, &artifact);
                Program::load(&this.engines, source, &artifact, is_short_lived)
            });
            Ok((loaded.await?, false))
        };
        made.await.map_err(|Rejection { problem, help }| {
            help.into_iter().fold(LoadError::new(format!("{} {problem}", source.label)), LoadError::help)
        })
    }

    /// Takes the code for a digest out of the cache.
    pub fn forget(&self, sha256: &str) {
        self.engines.get(Flavor::Plain).iter().for_each(|engine| self.cache.remove(&Cache::name(engine, sha256)));
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        source: &Arc<Source>,
        work: impl FnOnce(&Self, &Source) -> Result<T, Rejection> + Send + 'static,
    ) -> Result<T, Rejection> {
        let (this, source) = (self.clone(), source.clone());
        tokio::task::spawn_blocking(move || work(&this, &source)).await.map_err(wasmtime::Error::new)?
    }
}

impl Program {
    fn load(
        engines: &Engines,
        source: &Source,
        artifact: &Artifact,
        is_short_lived: fn(&Self) -> bool,
    ) -> Result<Self, Rejection> {
        let (is_async, footprint, load) =
            (artifact.is_async(), artifact.footprint(), |flavor| artifact.load(engines.get(flavor)?));
        let component = load(if is_async { Flavor::Async } else { Flavor::Plain })?;
        let (engine, ty) = (component.engine(), component.component_type());
        // A world that `use`s a resource imports it again by its bare name. One that is not an alias fails to link.
        let is_loose = |item: &ComponentItem| {
            !matches!(item, ComponentItem::ComponentInstance(_) | ComponentItem::Type(_) | ComponentItem::Resource(_))
        };
        if let Some((name, _)) = ty.imports(engine).find(|(_, item)| is_loose(&item.ty)) {
            let problem = format!("imports `{name}` on its own, but only interfaces can be linked; put it in one");
            return Err(Rejection { problem, help: None });
        }
        let (imports, exports) =
            (Interface::all(engine, ty.imports(engine)), Interface::all(engine, ty.exports(engine)));
        let (sha256, size) = (source.sha256.clone(), source.bytes.len() as u64);
        let mut program = Self { sha256, size, is_async, footprint, imports, exports, component, recycled: None };
        if !is_async && is_short_lived(&program) {
            program.recycled = load(Flavor::Recycling).ok().map(|component| (component, engines.room.clone()));
        }
        Ok(program)
    }

    /// Whether it exports any version of one of these interfaces.
    pub fn exports_any(&self, interfaces: &[&str]) -> bool {
        self.exports.iter().any(|export| interfaces.iter().any(|name| Name::base_of(name) == export.name.base()))
    }
}
