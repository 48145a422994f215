//! The host's side of `cotillion:call`.

use std::sync::Arc;

use wasmtime::component::{Access, HasSelf, Linker};
use wasmtime::{AsContextMut, Result};

use self::cotillion::call::outcome;
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Extension, ExtensionState, InstanceInfo, StoreData};
use crate::plan::OUTCOME;

wasmtime::component::bindgen!({
    path: "wit/call",
    inline: "package cotillion:host; world imports { import cotillion:call/outcome@0.1.0; }",
    imports: { default: store },
});

pub(crate) struct Outcome;

impl Extension for Outcome {
    type Config = ();
    type State = Self;

    fn provides(&self, interface: &str) -> bool {
        interface == OUTCOME
    }

    fn link(&self, linker: &mut Linker<StoreData>, _: bool) -> Result<()> {
        outcome::add_to_linker::<_, HasSelf<StoreData>>(linker, |data| data)
    }

    fn configure(&self, _: &ComponentInfo<'_>) -> Result<(), LoadError> {
        Ok(())
    }

    fn prepare(_: &Arc<()>, _: &InstanceInfo<'_>) -> Result<Self> {
        Ok(Self)
    }
}

impl ExtensionState for Outcome {}

impl outcome::Host for StoreData {}

impl outcome::HostWithStore<StoreData> for HasSelf<StoreData> {
    fn fail(mut access: Access<'_, StoreData, Self>, message: String) {
        let task = StoreData::current_task(&mut access.as_context_mut());
        access.data_mut().with_call(task, |data, call| {
            call.failure = Some(data.instance.definition.log.clean(&message).into());
        });
    }
}
