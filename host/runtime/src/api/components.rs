//! The `components` and `handle` resources.

use std::sync::{Arc, Weak};

use wasmtime::component::Resource;
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::{Interface, resource};
use crate::call::in_own_task;
use crate::instance::{Instance, State};
use crate::value::Bounded;
use crate::version::{Version, Wiring};
use crate::{CallError, Handle};

pub(crate) struct Components;

/// It holds a name, so that it follows restarts and reloads.
struct GuestHandle {
    name: String,
    /// What the name meant under the wiring of its last use.
    known: (Weak<Wiring>, Weak<Version>),
}

enum Callee {
    Wasm(Arc<Version>),
    Native(Handle),
    /// A native component whose value is not a [`Handle`]. A `String` is shown to guests.
    Opaque(Option<String>),
    Gone,
}

type This = Resource<GuestHandle>;
type CallParams = (This, Bounded<String>, Bounded<Vec<u8>>);

pub(super) fn define(types: &mut Interface<'_>) -> Result<()> {
    resource::<Components>(types, "components")?;
    types.func_wrap("[method]components.names", |store, _: (Resource<Components>,)| {
        let instance = &store.data().instance;
        let manifest = &instance.version.wiring().directory.manifest;
        let mut names = instance.context.names();
        names.retain(|name| manifest.may_use(instance.name(), name));
        Ok((names,))
    })?;
    types.func_wrap("[method]components.get", |mut store, (_, name): (Resource<Components>, String)| {
        let state = store.data_mut();
        let handle = may_take(&state.instance, &name).then(|| GuestHandle { name, known: Default::default() });
        Ok((handle.map(|handle| state.sandbox.table.push(handle)).transpose()?,))
    })?;

    resource::<GuestHandle>(types, "handle")?;
    types.func_wrap("[method]handle.name", |store, (this,): (This,)| {
        Ok((store.data().sandbox.table.get(&this)?.name.clone(),))
    })?;
    types.func_wrap("[method]handle.value", |mut store, (this,): (This,)| {
        Ok((match callee(store.data_mut(), &this)? {
            Callee::Wasm(version) => version.value(),
            Callee::Native(handle) => handle.value(),
            Callee::Opaque(value) => value,
            Callee::Gone => None,
        },))
    })?;
    types.func_wrap_async("[method]handle.call", |store, params: CallParams| {
        Box::new(async move { Ok((call(store, params)?.await,)) })
    })
}

pub(super) fn define_async(waits: &mut Interface<'_>) -> Result<()> {
    waits.func_wrap_concurrent("call", |accessor, params: CallParams| {
        Box::pin(async move {
            let call = accessor.with(|mut access| call(access.as_context_mut(), params))?;
            Ok((in_own_task(call).await?,))
        })
    })
}

/// A refusal that the manifest could lift logs the line to add.
fn may_take(instance: &Instance, name: &str) -> bool {
    let (user, version) = (instance.name(), &instance.version);
    let manifest = &version.wiring().directory.manifest;
    let allowed = manifest.may_use(user, name);
    if allowed {
        instance.context.depend_on(name);
    } else if manifest.is_before(name, user) {
        let uses: Vec<_> = version.settings.uses.iter().flatten().map(String::as_str).chain([name]).collect();
        version.policy.warn(&format!("may not use {name}; to allow it, add `uses = {uses:?}` to [components.{user}]"));
    }
    allowed && instance.context.sees(name)
}

fn callee(state: &mut State, this: &This) -> Result<Callee> {
    let (handle, instance) = (state.sandbox.table.get_mut(this)?, &state.instance);
    let wiring = instance.version.wiring();
    if handle.known.0.as_ptr() != Arc::as_ptr(&wiring) {
        let manifest = &wiring.directory.manifest;
        if !manifest.may_use(instance.name(), &handle.name) {
            return Ok(Callee::Gone);
        }
        let Some(index) = manifest.components.get_index_of(&handle.name) else {
            return Ok(native(instance, &handle.name));
        };
        handle.known = (Arc::downgrade(&wiring), wiring.directory.versions[index].clone());
    }
    Ok(handle.known.1.upgrade().map_or(Callee::Gone, Callee::Wasm))
}

fn native(instance: &Instance, name: &str) -> Callee {
    let Some(value) = instance.context.get_any(name) else { return Callee::Gone };
    value.downcast_ref().cloned().map_or_else(|| Callee::Opaque(value.downcast_ref().cloned()), Callee::Native)
}

fn call(
    store: StoreContextMut<'_, State>,
    (this, Bounded(operation), Bounded(payload)): CallParams,
) -> Result<impl Future<Output = Result<Vec<u8>, CallError>> + use<>> {
    let (callee, caller) = State::with_errand(store, |state, errand| (callee(state, &this), state.caller(errand)));
    let callee = callee?;
    Ok(async move {
        let (operation, payload) = operation.zip(payload).ok_or(CallError::TooLarge)?;
        match callee {
            Callee::Wasm(version) => version.call(caller, operation, payload).await,
            Callee::Native(handle) => Box::pin(handle.call_as(caller, operation, payload)).await,
            Callee::Opaque(_) => Err(CallError::NotCallable),
            Callee::Gone => Err(CallError::Unavailable("a reload has put the component out of reach".to_owned())),
        }
    })
}
