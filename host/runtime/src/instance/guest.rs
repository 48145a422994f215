//! A store, with its limits, and the component instance in it.

use std::pin::pin;
use std::sync::Arc;

use cotillion_lifecycle::{Cause, Error, ErrorKind};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::{AsContextMut, Result, Store, component};
use wasmtime_wasi::I32Exit;

use super::{Death, Door, Errand, Fate, Instance, Purpose, State};
use crate::ticker;

/// WASI's own calls need some room, however low `limits.message` is.
const LEAST_FUEL: u64 = 1 << 20;

/// Wasmtime's records of an async call: its task, its thread, its waitable set and so on.
const RECORDS_PER_CALL: usize = 8;

pub(super) struct Guest {
    pub store: Store<State>,
    pub exports: component::Instance,
    /// In the recycling engine. After the store, which must give its memory back first.
    _place: Option<OwnedSemaphorePermit>,
}

impl Guest {
    pub async fn instantiate(
        instance: &Arc<Instance>,
        place: Option<OwnedSemaphorePermit>,
    ) -> Result<Box<Self>, Death> {
        let mut store = new_store(instance).map_err(|error| {
            let message = format!("The component {} cannot be instantiated: {error:#}", instance.name());
            instance.end(Death { fate: Fate::Trapped, error: Error::new(ErrorKind::Host, message) }, Cause::Died)
        })?;
        let outcome =
            instance.watch(&Purpose::Instantiation, pin!(instance.program.pre.instantiate_async(&mut store))).await?;
        match outcome {
            Ok(exports) => Ok(Box::new(Self { store, exports, _place: place })),
            Err(error) => Err(instance.end(explain(&mut store, &error), Cause::Died)),
        }
    }

    /// Gives a job the whole store.
    pub fn door<'a>(&'a mut self, instance: &'a Instance, errand: Errand) -> Door<'a> {
        self.store.set_epoch_deadline(1);
        Door::whole(self.store.as_context_mut(), instance, self.exports, errand)
    }

    pub fn explain(&mut self, error: &wasmtime::Error) -> Death {
        explain(&mut self.store, error)
    }
}

fn new_store(instance: &Arc<Instance>) -> Result<Store<State>> {
    let limits = instance.version.settings.limits;
    let mut store = Store::new(instance.program.pre.engine(), State::new(instance)?);
    store.limiter(|state| state.sandbox.limiter());
    store.set_hostcall_fuel(limits.message.max(LEAST_FUEL) as usize);
    State::fit_handles(store.as_context_mut());
    if let Some(tasks) = store.concurrent_resource_table() {
        tasks.set_max_capacity(limits.handles as usize + super::MOST_AT_ONCE as usize * RECORDS_PER_CALL);
    }
    store.epoch_deadline_callback(|_| Ok(ticker::at_deadline()));
    store.set_epoch_deadline(1);
    Ok(store)
}

fn explain(store: &mut Store<State>, error: &wasmtime::Error) -> Death {
    let fate = if matches!(error.downcast_ref(), Some(I32Exit(0))) { Fate::Exited } else { Fate::Trapped };
    let mut explained = store.data_mut().sandbox.explain(error);
    if error.chain().any(|cause| cause.to_string().starts_with("mmap failed to reserve")) {
        let help = "the process is out of address space; set `engine.reservation` lower, such as \"64MiB\"";
        explained = Error::new(ErrorKind::Host, format!("{explained}: {help}"));
    }
    Death { fate, error: explained }
}
