//! The host's side of `cotillion:lifecycle`, as `wit/` describes it.

mod components;
mod context;
mod hooks;
mod signal;

use wasmtime::component::{ComponentType, Lift, Linker, LinkerInstance, Resource, ResourceType};
use wasmtime::{Engine, Result};

pub(crate) use components::Components;
pub(crate) use context::GuestContext;
pub(crate) use hooks::HookKind;

use crate::instance::State;
use crate::sandbox;

/// `worker.next`.
#[derive(Clone, Copy, ComponentType, Lift)]
#[component(variant)]
pub(crate) enum Next {
    #[component(name = "now")]
    Now,
    #[component(name = "after-ms")]
    AfterMs(u32),
    #[component(name = "done")]
    Done,
}

type Interface<'a> = LinkerInstance<'a, State>;

/// Has everything that the host provides to any component.
pub(crate) fn linker(engine: &Engine, is_async: bool) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    sandbox::add_to_linker(&mut linker, is_async)?;

    let mut types = linker.instance("cotillion:lifecycle/types@0.1.0")?;
    components::define(&mut types)?;
    context::define(&mut types)?;
    hooks::define(&mut types)?;
    signal::define(&mut types)?;
    if is_async {
        let mut waits = linker.instance("cotillion:lifecycle-async/waits@0.1.0")?;
        components::define_async(&mut waits)?;
        signal::define_async(&mut waits)?;
    }
    Ok(linker)
}

/// Defines a resource that is a `T` in the instance's table.
fn resource<T: Send + 'static>(interface: &mut Interface<'_>, name: &str) -> Result<()> {
    interface.resource(name, ResourceType::host::<T>(), |mut store, rep| {
        store.data_mut().sandbox.table.delete(Resource::<T>::new_own(rep))?;
        Ok(())
    })
}

impl State {
    fn give<T: Send + 'static>(&mut self, value: T) -> Result<(Resource<T>,)> {
        Ok((self.sandbox.table.push(value)?,))
    }
}
