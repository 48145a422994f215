//! From bytes to compiled code and its types: files, registries, engines and the cache.

mod artifact;
mod cache;
mod compiler;
mod engine;
mod footprint;
mod interface;
pub(crate) mod libraries;
mod oci;
mod shared;
mod source;
pub(crate) mod ticker;
mod toolchain;

use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::Module;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

pub(crate) use cache::Cache;
pub(crate) use compiler::Compiler;
pub use compiler::compile_for_parent;
pub(crate) use engine::{Engines, Flavor, Options};
pub(crate) use footprint::{Footprint, MAX_CORE_INSTANCES};
pub(crate) use interface::{Interface, Name, exported_names};
pub(crate) use shared::Shared;
pub(crate) use source::{Location, Source, read_file, sha256};
pub(crate) use toolchain::Toolchain;

use self::artifact::{Artifact, Metadata, Rejection};
use self::libraries::Library;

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
    pub footprint: Footprint,
    pub imports: Vec<Interface>,
    pub exports: Vec<Interface>,
    pub component: Component,
    /// The core modules that `component` imports in place of its own copies.
    pub libraries: Vec<Arc<Module>>,
    /// The same code in the recycling engine, and the room that is left there.
    pub recycled: Option<(Component, Arc<Semaphore>)>,
}

impl Program {
    /// Also returns the libraries that it has yet to be given.
    fn load(
        engines: &Engines,
        source: &Source,
        artifact: &Artifact,
        is_short_lived: fn(&Self) -> bool,
    ) -> Result<(Self, Vec<Library>), Rejection> {
        let Metadata { is_async, footprint, libraries: wanted } = artifact.metadata()?;
        let load = |flavor| artifact.load(engines.get(flavor)?, Component::deserialize);
        let component = load(Flavor::of(is_async))?;
        let (engine, ty) = (component.engine(), component.component_type());
        // A world that `use`s a resource imports it again by its bare name. One that is not an alias fails to link.
        let is_loose = |item: &ComponentItem| {
            !matches!(item, ComponentItem::ComponentInstance(_) | ComponentItem::Type(_) | ComponentItem::Resource(_))
        };
        let is_library = |name: &str| (0..wanted.len()).any(|place| name == libraries::import_name(place));
        if let Some((name, _)) = ty.imports(engine).find(|(name, item)| is_loose(&item.ty) && !is_library(name)) {
            let problem = format!("imports `{name}` on its own, but only interfaces can be linked; put it in one");
            return Err(Rejection { problem, help: None });
        }
        let (imports, exports) =
            (Interface::all(engine, ty.imports(engine)), Interface::all(engine, ty.exports(engine)));
        let (sha256, size) = (source.sha256.clone(), source.bytes.len() as u64);
        let mut program = Self {
            sha256,
            size,
            is_async,
            footprint,
            imports,
            exports,
            component,
            libraries: Vec::new(),
            recycled: None,
        };
        // Wasmtime cannot count what an imported module will take of the pool.
        if !is_async && wanted.is_empty() && is_short_lived(&program) {
            program.recycled = load(Flavor::Recycling).ok().map(|component| (component, engines.room.clone()));
        }
        Ok((program, wanted))
    }

    /// Whether it exports any version of one of these interfaces.
    pub fn exports_any(&self, interfaces: &[&str]) -> bool {
        self.exports.iter().any(|export| interfaces.iter().any(|name| Name::base_of(name) == export.name.base()))
    }
}
