//! The `context` resource, and the guards that it gives.

use std::sync::Arc;

use cotillion_lifecycle::InFlight;
use cotillion_lifecycle::pool::Pooled;
use wasmtime::component::{Access, Resource};
use wasmtime::{AsContextMut, Result};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::hooks::Registered;
use super::signal::GuestSignal;
use super::{Data, types};
use crate::instance::{Instance, StoreData};

/// All that it gives is in the store's data.
pub struct GuestContext;

pub struct GuestReservation;

struct CallWaiting(Arc<Instance>);

#[wasmtime_wasi::async_trait]
impl Pollable for CallWaiting {
    async fn ready(&mut self) {
        self.0.pool().wanted_in(&self.0).await;
    }
}

type This = Resource<GuestContext>;

impl types::HostContext for StoreData {
    fn name(&mut self, _: This) -> Result<String> {
        Ok(self.instance.name().to_owned())
    }

    fn instance(&mut self, _: This) -> Result<u32> {
        Ok(self.instance.context.instance())
    }

    fn config(&mut self, _: This, key: String) -> Result<Option<String>> {
        let definition = self.instance.definition.clone();
        self.state::<Registered>().config.note(&key, &definition);
        Ok(definition.settings().config.get(&key).map(|value| value.expose().to_owned()))
    }

    fn abort_signal(&mut self, _: This) -> Result<Resource<GuestSignal>> {
        Ok(self.table.push(GuestSignal(self.instance.context.abort_signal()))?)
    }

    fn drain_signal(&mut self, _: This) -> Result<Resource<GuestSignal>> {
        Ok(self.table.push(GuestSignal(self.instance.context.drain_signal()))?)
    }

    fn stop_signal(&mut self, _: This) -> Result<Resource<GuestSignal>> {
        Ok(self.table.push(GuestSignal(self.instance.context.stop_signal()))?)
    }

    fn fail(&mut self, _: This, error: String) -> Result<()> {
        let (instance, error) = (self.instance.clone(), self.instance.definition.log.clean(&error));
        // Each is an event, so a guest that repeats itself keeps to its rate.
        let is_first = !std::mem::replace(&mut self.state::<Registered>().has_failed, true);
        if is_first || instance.definition.log.admit_output(error.len(), 1) {
            instance.context.fail(error);
        }
        Ok(())
    }

    fn begin_request(&mut self, _: This) -> Result<Resource<InFlight>> {
        Ok(self.table.push(self.instance.context.begin_request())?)
    }

    fn call_waiting(&mut self, _: This) -> Result<Resource<DynPollable>> {
        let waiting = self.table.push(CallWaiting(self.instance.clone()))?;
        subscribe(&mut self.table, waiting)
    }

    fn register(&mut self, _: This, hook: types::Hook) -> Result<Result<(), String>> {
        let instance = self.instance.clone();
        Ok(self.state::<Registered>().register(&instance, hook))
    }

    fn unregister(&mut self, _: This, kind: types::HookKind, name: String) -> Result<()> {
        self.state::<Registered>().forget(kind, &name);
        self.instance.context.unregister(kind.into(), &self.instance.definition.log.clean(&name));
        Ok(())
    }

    fn drop(&mut self, this: This) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}

impl types::HostContextWithStore<StoreData> for Data {
    fn reserve(mut store: Access<'_, StoreData, Self>, _: This) -> Result<Resource<GuestReservation>> {
        let task = StoreData::current_task(&mut store.as_context_mut());
        store.data_mut().with_call(task, |data, call| {
            (call.has_reserved, data.reservations) = (true, data.reservations + 1);
            Ok(data.table.push(GuestReservation)?)
        })
    }
}

impl types::HostReservation for StoreData {
    fn drop(&mut self, this: Resource<GuestReservation>) -> Result<()> {
        self.table.delete(this)?;
        self.reservations -= 1;
        if self.reservations == 0 {
            self.instance.pool().unreserve(&self.instance, None);
        }
        Ok(())
    }
}

impl types::HostInFlight for StoreData {
    fn drop(&mut self, this: Resource<InFlight>) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}
