//! The host's side of `cotillion:handover`: state that belongs to a component's name, and not to any instance.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytesize::ByteSize;
use parking_lot::Mutex;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

use self::bindings::cotillion::handover::state;
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Extension, ExtensionState, InstanceInfo, StoreData};
use crate::plan::HANDOVER;

mod bindings {
    wasmtime::component::bindgen!({ path: "wit/handover" });
}

/// What a piece takes beside its bytes.
const OVERHEAD: u64 = 32;

/// By the name of the component.
#[derive(Default)]
pub(crate) struct Handover(Mutex<HashMap<String, Weak<States>>>);

/// By the number of the instance: the pieces, and their size.
type States = Mutex<HashMap<u32, (Vec<Vec<u8>>, u64)>>;

/// A component that does not import the interface has none.
pub(crate) struct Access(Option<(Arc<States>, u32, u64)>);

impl Extension for Handover {
    type Config = Option<Arc<States>>;
    type State = Access;

    fn provides(&self, interface: &str) -> bool {
        interface == HANDOVER
    }

    fn link(&self, linker: &mut Linker<StoreData>, _: bool) -> Result<()> {
        state::add_to_linker::<_, HasSelf<Access>>(linker, StoreData::state)
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Self::Config, LoadError> {
        Ok(component.template.program.imports(HANDOVER).then(|| {
            let mut all = self.0.lock();
            all.retain(|_, states| states.strong_count() > 0);
            let states = all.get(component.name).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(component.name.to_owned(), Arc::downgrade(&states));
            states
        }))
    }

    fn prepare(states: &Arc<Self::Config>, instance: &InstanceInfo<'_>) -> Result<Access> {
        let (number, limit) = (instance.context().instance(), instance.0.definition.settings().limits.memory);
        Ok(Access(Option::clone(states).map(|states| (states, number, limit))))
    }
}

impl ExtensionState for Access {}

impl state::Host for Access {
    fn append(&mut self, piece: Vec<u8>) -> Result<(), String> {
        let Some((states, number, limit)) = &self.0 else { return Ok(()) };
        let mut states = states.lock();
        let (pieces, size) = states.entry(*number).or_default();
        let total = *size + piece.len() as u64 + OVERHEAD;
        if total > *limit {
            return Err(format!("the state is over limits.memory ({})", ByteSize(*limit)));
        }
        *size = total;
        pieces.push(piece);
        Ok(())
    }

    fn get(&mut self, index: u32) -> Option<Vec<u8>> {
        let (states, number, _) = self.0.as_ref()?;
        states.lock().get(number)?.0.get(index as usize).cloned()
    }

    fn clear(&mut self) {
        self.0.iter().for_each(|(states, number, _)| _ = states.lock().remove(number));
    }
}
