//! The `components` and `handle` resources.

use std::sync::{Arc, Weak};

use futures::FutureExt;
use wasmtime::component::{Linker, Resource};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::{WAITS, types};
use crate::component::CallError;
use crate::instance::{Definition, StoreData};
use crate::link::{Directory, Handle, Listing, Wiring, call_by_handle, call_member_by_handle, in_own_task};
use crate::sets::PluginSet;
use crate::value::Bounded;

/// All that it gives is in the store's data.
pub struct GuestComponents;

/// It holds a name, so that it follows restarts and reloads.
pub struct GuestHandle {
    name: String,
    /// What the name meant in the directory of its last use.
    known: Option<(Weak<Directory>, Listing)>,
}

enum Callee {
    Hosted(Arc<Definition>),
    /// A set, and the name of one of its members.
    Member(Arc<Definition>, String),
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
        let may_use = |name: &String| directory.as_ref().is_some_and(|it| it.manifest.may_use(instance.name(), name));
        Ok(instance.context.names().into_iter().filter(may_use).collect())
    }

    /// A refusal that the manifest could lift logs the line to add.
    fn get(&mut self, _: Resource<GuestComponents>, name: String) -> Result<Option<This>> {
        let (user, definition) = (self.instance.name(), &self.instance.definition);
        let Some(directory) = Wiring::of(definition).directory() else { return Ok(None) };
        let (manifest, member) = (&directory.manifest, member(&directory, &name));
        let (whole, name) = (name.clone(), member.as_ref().map_or(name, |(set, _)| set.name().to_owned()));
        if manifest.may_use(user, &name) && self.instance.context.sees(&name) {
            self.instance.context.depend_on(&name);
            let exists = member.is_none_or(|(set, member)| PluginSet::of(&set).has(&member));
            return Ok(exists.then(|| self.table.push(GuestHandle { name: whole, known: None })).transpose()?);
        } else if !manifest.may_use(user, &name) && manifest.is_before(&name, user) {
            let uses: Vec<_> = definition.settings().uses.iter().flatten().chain([&name]).collect();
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
            Callee::Member(set, name) => PluginSet::of(&set).serving(&name).and_then(|it| it.value.lock().clone()),
            Callee::Native(handle) => handle.value(),
            Callee::Opaque(value) => value,
            Callee::Gone => None,
        })
    }

    fn call(&mut self, _: This, _: String, _: Vec<u8>) -> Result<Answer> {
        unreachable!("`link_calls` replaces this binding")
    }

    fn drop(&mut self, this: This) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}

/// Generated bindings trap on a message that is over the store's limit. These answer `too-large` instead.
pub(super) fn link_calls(linker: &mut Linker<StoreData>, is_async: bool) -> Result<()> {
    let mut types = linker.instance("cotillion:lifecycle/types@0.1.0")?;
    types.func_wrap_async("[method]handle.call", |store, params| match call(store, params, true) {
        Ok(call) => Box::new(call.map(|answer| Ok((answer,)))),
        Err(error) => Box::new(std::future::ready(Err(error))),
    })?;
    if is_async {
        linker.instance(WAITS)?.func_wrap_concurrent("call", |accessor, params| {
            let call = accessor.with(|mut store| call(store.as_context_mut(), params, false));
            Box::pin(async { Ok((in_own_task(call?).await?,)) })
        })?;
    }
    Ok(())
}

fn callee(data: &mut StoreData, this: &This) -> Result<Callee> {
    let (handle, instance) = (data.table.get_mut(this)?, &data.instance);
    let Some(directory) = Wiring::of(&instance.definition).directory() else { return Ok(Callee::Gone) };
    let may_use = |name: &str| directory.manifest.may_use(instance.name(), name);
    let (_, versions) = match &mut handle.known {
        Some(known) if known.0.as_ptr() == Arc::as_ptr(&directory) => known,
        _ if let Some((set, name)) = member(&directory, &handle.name) => {
            return Ok(if may_use(set.name()) { Callee::Member(set, name) } else { Callee::Gone });
        }
        _ if !may_use(&handle.name) => return Ok(Callee::Gone),
        known => match directory.components.get(&handle.name).cloned() {
            Some(versions) => known.insert((Arc::downgrade(&directory), versions)),
            None => {
                let Some(value) = instance.context.get_any(&handle.name) else { return Ok(Callee::Gone) };
                let handle = value.downcast_ref().cloned();
                return Ok(handle.map_or_else(|| Callee::Opaque(value.downcast_ref().cloned()), Callee::Native));
            }
        },
    };
    Ok(Directory::version(versions).map_or(Callee::Gone, Callee::Hosted))
}

/// The set and the member that a name such as `hooks/acme` stands for.
fn member(directory: &Directory, name: &str) -> Option<(Arc<Definition>, String)> {
    let (set, member) = name.split_once('/')?;
    Some((directory.set(set)?, member.to_owned()))
}

fn call(
    mut store: StoreContextMut<'_, StoreData>,
    (this, operation, payload): (This, Bounded<String>, Bounded<Vec<u8>>),
    blocks: bool,
) -> Result<impl Future<Output = Answer> + use<>> {
    let task = StoreData::current_task(&mut store);
    let (callee, context) = (callee(store.data_mut(), &this)?, store.data().onward(task, blocks, true));
    Ok(async move {
        let (operation, payload) = operation.0.zip(payload.0).ok_or(types::CallError::TooLarge)?;
        Ok(match callee {
            Callee::Hosted(definition) => call_by_handle(&definition, context, operation, payload).await?,
            Callee::Member(set, name) => {
                Box::pin(call_member_by_handle((&set, &name), context, operation, payload)).await?
            }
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
