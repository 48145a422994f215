//! The host's side of `cotillion:lifecycle`, as `wit/` describes it.

mod components;
mod config;
mod context;
mod hooks;
mod signal;

use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

pub(crate) use self::bindings::cotillion::lifecycle::types;
use self::hooks::Hooks;
pub(crate) use self::hooks::Registered;
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Extension, InstanceInfo, StoreData};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit/async",
        inline: "package cotillion:host; world imports { import cotillion:lifecycle/types@0.1.0; }",
        imports: {
            "cotillion:lifecycle/types.[method]signal.wait": async | trappable,
            "cotillion:lifecycle/types.[method]context.reserve": store | trappable,
            default: trappable,
        },
        with: {
            "wasi:io/poll": wasmtime_wasi::p2::bindings::io::poll,
            "cotillion:lifecycle/types.components": super::GuestComponents,
            "cotillion:lifecycle/types.context": super::GuestContext,
            "cotillion:lifecycle/types.handle": super::components::GuestHandle,
            "cotillion:lifecycle/types.signal": super::signal::GuestSignal,
            "cotillion:lifecycle/types.in-flight": cotillion_lifecycle::InFlight,
            "cotillion:lifecycle/types.reservation": super::context::GuestReservation,
        },
    });
}

pub use self::components::GuestComponents;
pub use self::context::GuestContext;

const WAITS: &str = "cotillion:lifecycle-async/waits@0.1.0";

/// Its host functions need the whole of a store's data, so they are implemented on that.
type Data = HasSelf<StoreData>;

pub(crate) struct Lifecycle;

impl Extension for Lifecycle {
    type Config = Hooks;
    type State = Registered;

    fn provides(&self, interface: &str) -> bool {
        interface.starts_with("cotillion:lifecycle/") || interface.starts_with("cotillion:lifecycle-async/")
    }

    fn link(&self, linker: &mut Linker<StoreData>, is_async: bool) -> Result<()> {
        types::add_to_linker::<_, Data>(linker, |data| data)?;
        if is_async {
            signal::link_fired(linker)?;
        }
        components::link_calls(linker.allow_shadowing(true), is_async)?;
        linker.allow_shadowing(false);
        Ok(())
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Hooks, LoadError> {
        Hooks::new(component.template).map_err(|error| LoadError::bad_export(&component.settings.wasm, &error))
    }

    fn prepare(hooks: &Arc<Hooks>, instance: &InstanceInfo<'_>) -> Result<Registered> {
        Ok(Registered { hooks: hooks.clone(), instance: instance.0.id, has_failed: false, config: Default::default() })
    }
}

impl types::Host for StoreData {}
