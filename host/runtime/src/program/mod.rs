//! A compiled component, and what it imports and exports.

mod exports;
mod imports;
mod interface;

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, InstancePre};

pub(crate) use exports::{CallAnswer, Export, Handler, Known, Lifecycle, Linkable, P2Handler, P3Handler};
pub(crate) use imports::Imports;
pub(crate) use interface::Interface;

use crate::Kind;
use crate::engine::{Engines, Flavor};
use crate::instance::State;
use crate::source::Source;
use crate::unfit::Unfit;

/// Components with the same content share one.
pub(crate) struct Program {
    pub sha256: String,
    pub size: u64,
    pub is_async: bool,
    pub imports: Imports,
    pub exports: Vec<Interface>,
    /// The exports that the host itself calls.
    pub known: Known,
    /// The functions of all of `exports`, in order.
    pub functions: Vec<Linkable>,
    pub pre: InstancePre<State>,
    /// For a stock HTTP handler, the same program in the recycling engine, and that engine's room.
    recycled: Option<(Arc<Self>, Arc<Semaphore>)>,
}

impl Program {
    /// Also says whether the code came from the cache.
    pub fn compile(engines: &Engines, source: Source) -> Result<(Self, bool), Unfit> {
        let binary = source.binary()?;
        let compile = |flavor| engines.cache.compile(&engines.get(flavor)?.core, &source.sha256, &binary);
        // What needs the async engine either fails quickly in the plain one, or says so in its names.
        let plain = compile(Flavor::Plain).ok().filter(|(component, _)| !names_async(component));
        let flavor = if plain.is_some() { Flavor::Plain } else { Flavor::Async };
        let compiled = plain.map_or_else(|| compile(flavor), Ok);
        let (component, cached) = compiled.map_err(|error| invalid(&source, error))?;
        let mut program = Self::link(engines, flavor, &source, &component)?;

        if flavor == Flavor::Plain
            && Kind::of(&program, None) == Some(Kind::Handler)
            && let Ok(engine) = engines.get(Flavor::Recycling)
            && let Ok((component, _)) = compile(Flavor::Recycling)
        {
            let recycled = Self::link(engines, Flavor::Recycling, &source, &component)?;
            program.recycled = Some((Arc::new(recycled), engine.room.clone()));
        }
        Ok((program, cached))
    }

    /// The form that is quickest to instantiate now, and the place that it takes until its store is dropped.
    pub fn for_one_request(self: &Arc<Self>) -> (Arc<Self>, Option<OwnedSemaphorePermit>) {
        match &self.recycled {
            Some((program, room)) if let Ok(place) = room.clone().try_acquire_owned() => (program.clone(), Some(place)),
            _ => (self.clone(), None),
        }
    }

    fn link(engines: &Engines, flavor: Flavor, source: &Source, component: &Component) -> Result<Self, Unfit> {
        let invalid = |error| invalid(source, error);
        let imports = Imports::of(component).map_err(|reason| Unfit::new(format!("{} {reason}", source.wasm)))?;
        let linker = engines.get(flavor).and_then(|engine| imports.linker(engine.linker()?)).map_err(invalid)?;
        let unlinkable = |error| {
            Unfit::new(format!("{} imports what the host does not have: {error:#}", source.wasm))
                .help("the host has WASI 0.2 and 0.3.0, and cotillion:lifecycle@0.1.0; build against those")
        };
        let pre = linker.instantiate_pre(component).map_err(unlinkable)?;
        let types = linker.substituted_component_type(component).map_err(unlinkable)?;

        let exports = Interface::all(component.engine(), component.component_type().exports(component.engine()));
        let known = Known::of(component, &types, &exports).map_err(|error| {
            Unfit::new(format!("{} has an export that the host cannot call: {error:#}", source.wasm))
                .help("build it against the WIT that `cotillion-host new` writes")
        })?;
        let functions = Linkable::all(component, &exports).map_err(invalid)?;
        let (sha256, size) = (source.sha256.clone(), source.bytes.len() as u64);
        let is_async = flavor == Flavor::Async;
        Ok(Self { sha256, size, is_async, imports, exports, known, functions, pre, recycled: None })
    }
}

fn invalid(source: &Source, error: wasmtime::Error) -> Unfit {
    Unfit::new(format!("{} is not a component that can run here: {error:#}", source.wasm))
}

fn names_async(component: &Component) -> bool {
    let (engine, ty) = (component.engine(), component.component_type());
    let is_async = |name: &str| {
        name.starts_with("cotillion:lifecycle-async/") || name.starts_with("wasi:") && name.contains("@0.3.")
    };
    let mut items = ty.imports(engine).chain(ty.exports(engine));
    items.any(|(name, item)| matches!(item.ty, ComponentItem::ComponentInstance(_)) && is_async(name))
}
