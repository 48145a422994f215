//! A store, with its limits, and the component instance in it.

use std::pin::pin;
use std::sync::Arc;

use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{Cause, Error, ErrorKind};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::{AsContextMut, Engine, Result, Store, component};

use super::explain::explain;
use super::{CallContext, Deadline, Death, DeathKind, Guest, Instance, StoreData, Template};
use crate::program::ticker;
use crate::telemetry::Trace;

/// WASI's own calls need some room, however low `limits.message` is.
const LEAST_FUEL: u64 = 1 << 20;

/// Wasmtime's records of an async call: its task, its thread, its waitable set and so on.
const RECORDS_PER_CALL: usize = 8;

pub(super) struct GuestStore {
    pub store: Store<StoreData>,
    pub exports: component::Instance,
    /// Its place in the recycling engine. It comes after the store, which must give its memory back first.
    place: Option<OwnedSemaphorePermit>,
}

impl GuestStore {
    pub async fn instantiate(instance: &Arc<Instance>, template: &Template) -> Result<Box<Self>, Death> {
        let room = template.program.recycled.as_ref().filter(|_| instance.is_fresh);
        let place = room.and_then(|(_, room)| room.clone().try_acquire_owned().ok());
        let pre = template.recycled.as_ref().filter(|_| place.is_some()).unwrap_or(&template.pre);
        let mut store = new_store(instance, pre.engine(), template.program.footprint.unseen).map_err(|error| {
            let message = format!("The component {} cannot be instantiated: {error:#}", instance.name());
            instance.end(Death { kind: DeathKind::Trapped, error: Error::new(ErrorKind::Host, message) }, Cause::Died)
        })?;
        let what = "its instantiation";
        let call = CallContext::new(Kind::Exclusive, what, Deadline::Limit(what), Trace::default()).summary();
        let outcome = instance.watch(Some(&call), pin!(pre.instantiate_async(&mut store))).await?;
        match outcome {
            Ok(exports) => Ok(Box::new(Self { store, exports, place })),
            Err(error) => Err(instance.end(explain(&mut store, &error), Cause::Died)),
        }
    }

    /// Gives a call the whole store.
    pub fn enter<'a>(&'a mut self, instance: &'a Instance, call: Box<CallContext>) -> Guest<'a> {
        self.store.set_epoch_deadline(1);
        Guest::whole(self.store.as_context_mut(), instance, self.exports, self.place.is_some(), call)
    }

    pub fn explain(&mut self, error: &wasmtime::Error) -> Death {
        explain(&mut self.store, error)
    }
}

fn new_store(instance: &Arc<Instance>, engine: &Engine, footprint: u64) -> Result<Store<StoreData>> {
    let limits = instance.definition.settings().limits;
    let mut store = Store::new(engine, StoreData::new(instance, footprint)?);
    store.limiter(|data| &mut data.memory);
    store.set_hostcall_fuel(limits.message.max(LEAST_FUEL) as usize);
    StoreData::fit_handles(store.as_context_mut());
    if let Some(tasks) = store.concurrent_resource_table() {
        tasks.set_max_capacity(limits.handles as usize + super::MOST_AT_ONCE as usize * RECORDS_PER_CALL);
    }
    store.epoch_deadline_callback(|store| {
        store.data().instance.set_held(true);
        Ok(ticker::at_deadline())
    });
    store.set_epoch_deadline(1);
    Ok(store)
}
