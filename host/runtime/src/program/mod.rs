//! From bytes to compiled code and its types: files, registries, engines and the cache.

mod cache;
mod engine;
mod interface;
mod oci;
mod source;
pub(crate) mod ticker;

use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

pub(crate) use cache::Cache;
pub(crate) use engine::{Engines, Flavor};
pub(crate) use interface::{Interface, Name};
pub(crate) use source::{Location, Source, sha256};

use crate::error::LoadError;

/// The largest component that is read from a file or a registry.
const MAX_COMPONENT_BYTES: u64 = 512 << 20;

/// A compiled component. Components with the same content share one.
pub(crate) struct Program {
    pub sha256: String,
    pub size: u64,
    pub is_async: bool,
    pub imports: Vec<Interface>,
    pub exports: Vec<Interface>,
    pub component: Component,
    /// The same code in the recycling engine, and the room that is left there.
    pub recycled: Option<(Component, Arc<Semaphore>)>,
}

impl Program {
    /// Also says whether the code came from the cache. `is_short_lived` says if it is instantiated for each request.
    pub fn compile(
        engines: &Engines,
        source: &Source,
        is_short_lived: fn(&Self) -> bool,
    ) -> Result<(Self, bool), LoadError> {
        let binary = source.binary()?;
        let compile = |flavor| engines.cache.compile(engines.get(flavor)?, &source.sha256, &binary);
        // What needs the async engine either fails quickly in the plain one, or says so in its names.
        let plain = compile(Flavor::Plain).ok().filter(|(component, _)| !names_async(component));
        let is_async = plain.is_none();
        let (component, cached) = plain.map_or_else(|| compile(Flavor::Async), Ok).map_err(|error| {
            LoadError::new(format!("{} is not a component that can run here: {error:#}", source.label))
        })?;

        let (engine, ty) = (component.engine(), component.component_type());
        // A world that `use`s a resource imports it again by its bare name. One that is not an alias fails to link.
        let is_loose = |item: &ComponentItem| {
            !matches!(item, ComponentItem::ComponentInstance(_) | ComponentItem::Type(_) | ComponentItem::Resource(_))
        };
        if let Some((name, _)) = ty.imports(engine).find(|(_, item)| is_loose(&item.ty)) {
            let problem = format!("imports `{name}` on its own, but only interfaces can be linked; put it in one");
            return Err(LoadError::new(format!("{} {problem}", source.label)));
        }
        let (imports, exports) =
            (Interface::all(engine, ty.imports(engine)), Interface::all(engine, ty.exports(engine)));
        let (sha256, size) = (source.sha256.clone(), source.bytes.len() as u64);
        let mut program = Self { sha256, size, is_async, imports, exports, component, recycled: None };
        if !is_async && is_short_lived(&program) {
            program.recycled = compile(Flavor::Recycling).ok().map(|(component, _)| (component, engines.room.clone()));
        }
        Ok((program, cached))
    }

    /// Whether it exports any version of one of these interfaces.
    pub fn exports_any(&self, interfaces: &[&str]) -> bool {
        self.exports.iter().any(|export| interfaces.iter().any(|name| Name::base_of(name) == export.name.base()))
    }
}

fn names_async(component: &Component) -> bool {
    let (engine, ty) = (component.engine(), component.component_type());
    let is_async = |name: &str| {
        name.starts_with("cotillion:lifecycle-async/") || name.starts_with("wasi:") && name.contains("@0.3.")
    };
    let mut items = ty.imports(engine).chain(ty.exports(engine));
    items.any(|(name, item)| matches!(item.ty, ComponentItem::ComponentInstance(_)) && is_async(name))
}
