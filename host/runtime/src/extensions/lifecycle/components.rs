//! The `components` and `handle` resources.

use std::sync::{Arc, Weak};

use wasmtime::component::{Access, Accessor, Linker, Resource};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::signal::GuestSignal;
use super::{Data, types, waits};
use crate::component::{CallError, Component};
use crate::instance::{Definition, StoreData};
use crate::link::{Directory, Handle, Wiring, call_by_handle, in_own_task};
use crate::value::Bounded;

/// All that it gives is in the store's data.
pub struct GuestComponents;

/// It holds a name, so that it follows restarts and reloads.
pub struct GuestHandle {
    name: String,
    /// What the name meant in the directory of its last use.
    known: Option<(Weak<Directory>, Arc<Component>, Weak<Definition>)>,
}

enum Callee {
    Hosted(Arc<Definition>),
    Native(Handle),
    /// A native component whose value is not a [`Handle`]. A `String` is shown to guests.
    Opaque(Option<String>),
    Gone,
}

type This = Resource<GuestHandle>;
type Answer = Result<Vec<u8>, types::CallError>;

impl types::HostComponents for StoreData {
    fn names(&mut self, _: Resource<GuestComponents>) -> Result<Vec<String>> {
        let (instance, directory) = (&self.instance, Wiring::of(&self.instance.definition).directory());
        Ok(instance
            .context
            .names()
            .into_iter()
            .filter(|name| directory.manifest.may_use(instance.name(), name))
            .collect())
    }

    /// A refusal that the manifest could lift logs the line to add.
    fn get(&mut self, _: Resource<GuestComponents>, name: String) -> Result<Option<This>> {
        let (user, definition) = (self.instance.name(), &self.instance.definition);
        let manifest = &Wiring::of(definition).directory().manifest;
        if manifest.may_use(user, &name) && self.instance.context.sees(&name) {
            self.instance.context.depend_on(&name);
            return Ok(Some(self.table.push(GuestHandle { name, known: None })?));
        } else if !manifest.may_use(user, &name) && manifest.is_before(&name, user) {
            let uses: Vec<_> = definition.settings.uses.iter().flatten().chain([&name]).collect();
            definition
                .log
                .warn(&format!("may not use {name}; to allow it, add `uses = {uses:?}` to [components.{user}]"));
        }
        Ok(None)
    }

    fn drop(&mut self, this: Resource<GuestComponents>) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}

impl types::HostHandle for StoreData {
    fn name(&mut self, this: This) -> Result<String> {
        Ok(self.table.get(&this)?.name.clone())
    }

    fn value(&mut self, this: This) -> Result<Option<String>> {
        Ok(match callee(self, &this)? {
            Callee::Hosted(definition) => definition.value.lock().clone(),
            Callee::Native(handle) => handle.value(),
            Callee::Opaque(value) => value,
            Callee::Gone => None,
        })
    }

    fn drop(&mut self, this: This) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}

impl types::HostHandleWithStore<StoreData> for Data {
    async fn call(
        mut store: Access<'_, StoreData, Self>,
        this: This,
        operation: String,
        payload: Vec<u8>,
    ) -> Result<Answer> {
        Ok(call(store.as_context_mut(), &this, Some((operation, payload)), true)?.await)
    }
}

impl waits::HostWithStore<StoreData> for Data {
    async fn call(
        accessor: &Accessor<StoreData, Self>,
        this: This,
        operation: String,
        payload: Vec<u8>,
    ) -> Result<Answer> {
        in_own_task(accessor.with(|mut store| call(store.as_context_mut(), &this, Some((operation, payload)), false))?)
            .await
    }

    async fn fired(accessor: &Accessor<StoreData, Self>, signal: Resource<GuestSignal>) -> Result<String> {
        Ok(accessor.with(|mut store| store.get().table.get(&signal).cloned())?.0.fired().await.to_string())
    }
}

/// Generated bindings trap on a message that is over the store's limit. These take their place, and answer `too-large`.
pub(super) fn bound_calls(linker: &mut Linker<StoreData>, is_async: bool) -> Result<()> {
    type Params = (This, Bounded<String>, Bounded<Vec<u8>>);
    let mut types = linker.instance("cotillion:lifecycle/types@0.1.0")?;
    types.func_wrap_async("[method]handle.call", |store, (this, operation, payload): Params| {
        Box::new(async move { Ok((call(store, &this, operation.0.zip(payload.0), true)?.await,)) })
    })?;
    if is_async {
        let mut waits = linker.instance("cotillion:lifecycle-async/waits@0.1.0")?;
        waits.func_wrap_concurrent("call", |accessor, (this, operation, payload): Params| {
            let call =
                accessor.with(|mut store| call(store.as_context_mut(), &this, operation.0.zip(payload.0), false));
            Box::pin(async { Ok((in_own_task(call?).await?,)) })
        })?;
    }
    Ok(())
}

fn callee(data: &mut StoreData, this: &This) -> Result<Callee> {
    let (handle, instance) = (data.table.get_mut(this)?, &data.instance);
    let directory = Wiring::of(&instance.definition).directory();
    let (_, component, planned) = match &mut handle.known {
        Some(known) if known.0.as_ptr() == Arc::as_ptr(&directory) => known,
        _ if !directory.manifest.may_use(instance.name(), &handle.name) => return Ok(Callee::Gone),
        known => match directory.components.get(&handle.name).cloned() {
            Some((component, planned)) => known.insert((Arc::downgrade(&directory), component, planned)),
            None => {
                let Some(value) = instance.context.get_any(&handle.name) else { return Ok(Callee::Gone) };
                let handle = value.downcast_ref().cloned();
                return Ok(handle.map_or_else(|| Callee::Opaque(value.downcast_ref().cloned()), Callee::Native));
            }
        },
    };
    // The new versions of a reload see each other before they serve, and an old one sees those that have taken over.
    let planned = planned.upgrade().filter(|planned| !component.has_passed(planned));
    Ok(planned.or_else(|| component.serving()).map_or(Callee::Gone, Callee::Hosted))
}

fn call(
    store: StoreContextMut<'_, StoreData>,
    this: &This,
    message: Option<(String, Vec<u8>)>,
    blocks: bool,
) -> Result<impl Future<Output = Answer> + use<>> {
    let (callee, context) = StoreData::with_call(store, |data, call| (callee(data, this), data.onward(call, blocks)));
    let callee = callee?;
    Ok(async move {
        let (operation, payload) = message.ok_or(types::CallError::TooLarge)?;
        Ok(match callee {
            Callee::Hosted(definition) => call_by_handle(&definition, context, operation, payload).await?,
            Callee::Native(handle) => Box::pin(handle.call_in(context, operation, payload)).await?,
            Callee::Opaque(_) => Err(CallError::NotCallable)?,
            Callee::Gone => Err(CallError::Unavailable("a reload has put the component out of reach".to_owned()))?,
        })
    })
}

impl From<CallError> for types::CallError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Failed(text) => Self::Failed(text),
            CallError::Unavailable(text) => Self::Unavailable(text),
            CallError::Crashed(text) => Self::Crashed(text),
            CallError::TimedOut => Self::TimedOut,
            CallError::TooLarge => Self::TooLarge,
            CallError::NotCallable => Self::NotCallable,
        }
    }
}
