//! The `signal` resource.

use std::time::Duration;

use cotillion_lifecycle::Signal;
use wasmtime::Result;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::{WAITS, types};
use crate::instance::StoreData;

#[derive(Clone)]
pub struct GuestSignal(pub(super) Signal);

#[wasmtime_wasi::async_trait]
impl Pollable for GuestSignal {
    async fn ready(&mut self) {
        self.0.fired().await;
    }
}

type This = Resource<GuestSignal>;

impl types::HostSignal for StoreData {
    fn reason(&mut self, this: This) -> Result<Option<String>> {
        Ok(self.table.get(&this)?.0.reason().map(|reason| reason.to_string()))
    }

    async fn wait(&mut self, this: This, millis: u32) -> Result<bool> {
        let GuestSignal(signal) = self.table.get(&this)?;
        _ = signal.unless_fired(tokio::time::sleep(Duration::from_millis(millis.into()))).await;
        Ok(signal.has_fired())
    }

    /// The pollable has a copy, so the guest may drop the two in either order.
    fn subscribe(&mut self, this: This) -> Result<Resource<DynPollable>> {
        let copy = self.table.get(&this)?.clone();
        let copy = self.table.push(copy)?;
        subscribe(&mut self.table, copy)
    }

    fn drop(&mut self, this: This) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}

pub(super) fn link_fired(linker: &mut Linker<StoreData>) -> Result<()> {
    linker.instance(WAITS)?.func_wrap_concurrent("fired", |accessor, (this,): (This,)| {
        let signal = accessor.with(|mut store| store.data_mut().table.get(&this).cloned());
        Box::pin(async { Ok((signal?.0.fired().await.to_string(),)) })
    })
}
