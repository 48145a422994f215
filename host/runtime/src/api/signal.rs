//! The `signal` resource.

use std::time::Duration;

use cotillion_lifecycle::{Context, Signal};
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{Pollable, subscribe};

use super::{Interface, context, resource};
use crate::instance::State;

#[derive(Clone)]
struct GuestSignal(Signal);

#[wasmtime_wasi::async_trait]
impl Pollable for GuestSignal {
    async fn ready(&mut self) {
        self.0.fired().await;
    }
}

type This = Resource<GuestSignal>;

pub(super) fn define(types: &mut Interface<'_>) -> Result<()> {
    resource::<GuestSignal>(types, "signal")?;
    let of_context: [fn(&Context) -> Signal; 3] = [Context::abort_signal, Context::drain_signal, Context::stop_signal];
    for (name, signal) in ["abort", "drain", "stop"].into_iter().zip(of_context) {
        types.func_wrap(&format!("[method]context.{name}-signal"), move |mut store, _: (context::This,)| {
            let state = store.data_mut();
            state.give(GuestSignal(signal(&state.instance.context)))
        })?;
    }
    types.func_wrap("[method]signal.reason", |store, (this,): (This,)| {
        Ok((get(store.data(), &this)?.reason().map(|reason| reason.to_string()),))
    })?;
    types.func_wrap_async("[method]signal.wait", |store, (this, millis): (This, u32)| {
        Box::new(async move {
            let signal = get(store.data(), &this)?;
            _ = signal.unless_fired(tokio::time::sleep(Duration::from_millis(millis.into()))).await;
            Ok((signal.has_fired(),))
        })
    })?;
    // The pollable has a copy, so the guest may drop the two in either order.
    types.func_wrap("[method]signal.subscribe", |mut store, (this,): (This,)| {
        let state = store.data_mut();
        let (copy,) = state.give(GuestSignal(get(state, &this)?))?;
        Ok((subscribe(&mut state.sandbox.table, copy)?,))
    })
}

pub(super) fn define_async(waits: &mut Interface<'_>) -> Result<()> {
    waits.func_wrap_concurrent("fired", |accessor, (this,): (This,)| {
        Box::pin(
            async move { Ok((accessor.with(|mut access| get(access.data_mut(), &this))?.fired().await.to_string(),)) },
        )
    })
}

fn get(state: &State, this: &This) -> Result<Signal> {
    Ok(state.sandbox.table.get(this)?.0.clone())
}
