//! The `context` resource, but for its signals and hooks.

use std::sync::Arc;

use cotillion_lifecycle::InFlight;
use wasmtime::Result;
use wasmtime::component::{Resource, ResourceType};
use wasmtime_wasi::p2::{Pollable, subscribe};

use super::{Interface, resource};
use crate::instance::{Instance, State};

/// All that it gives is in the store's [`State`].
pub(crate) struct GuestContext;

struct Reservation;

struct CallWaiting(Arc<Instance>);

#[wasmtime_wasi::async_trait]
impl Pollable for CallWaiting {
    async fn ready(&mut self) {
        self.0.version.pool.wanted(&self.0).await;
    }
}

pub(super) type This = Resource<GuestContext>;

pub(super) fn define(types: &mut Interface<'_>) -> Result<()> {
    resource::<GuestContext>(types, "context")?;
    types.func_wrap("[method]context.name", |store, _: (This,)| Ok((store.data().instance.name().to_owned(),)))?;
    types.func_wrap("[method]context.instance", |store, _: (This,)| Ok((store.data().instance.context.instance(),)))?;
    types.func_wrap("[method]context.config", |store, (_, key): (This, String)| {
        Ok((store.data().instance.version.settings.config.get(&key).map(|value| value.expose().to_owned()),))
    })?;
    types.func_wrap("[method]context.fail", |store, (_, error): (This, String)| {
        let instance = &store.data().instance;
        instance.context.fail(instance.version.policy.clean(&error));
        Ok(())
    })?;
    types.func_wrap("[method]context.call-waiting", |mut store, _: (This,)| {
        let state = store.data_mut();
        let (waiting,) = state.give(CallWaiting(state.instance.clone()))?;
        Ok((subscribe(&mut state.sandbox.table, waiting)?,))
    })?;

    resource::<InFlight>(types, "in-flight")?;
    types.func_wrap("[method]context.begin-request", |mut store, _: (This,)| {
        let state = store.data_mut();
        state.give(state.instance.context.begin_request())
    })?;

    types.func_wrap("[method]context.reserve", |store, _: (This,)| {
        State::with_errand(store, |state, errand| {
            errand.reserved = true;
            state.reservations += 1;
            state.give(Reservation)
        })
    })?;
    types.resource("reservation", ResourceType::host::<Reservation>(), |mut store, rep| {
        let state = store.data_mut();
        state.sandbox.table.delete(Resource::<Reservation>::new_own(rep))?;
        state.reservations -= 1;
        if state.reservations == 0 {
            state.instance.version.pool.unreserve(&state.instance, None);
        }
        Ok(())
    })
}
