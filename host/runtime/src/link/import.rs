//! The importer's end of a typed link.

use std::sync::Arc;

use futures::future::BoxFuture;
use wasmtime::component::{Accessor, GuestTaskId, LinkerInstance, ResourceType};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::holdings::Noted;
use super::typed::{Call, ResourceInTransit};
use super::{AnyProvider, in_own_task};
use crate::component::Unanswered;
use crate::instance::StoreData;
use crate::program::Interface;
use crate::value::{Fallback, Local, Message, Proxy, Values, flat_count, with_flat_count};

/// Defines an interface that a component imports from another. `link` is its place among the importer's links, if
/// it has a provider. `defined` has the resources so far, as one that a second interface `use`s is defined only once.
pub(crate) fn define_interface(
    linker: &mut LinkerInstance<'_, StoreData>,
    interface: &Interface,
    link: Option<(usize, Option<&dyn AnyProvider>)>,
    defined: &mut Vec<ResourceType>,
) -> Result<()> {
    for (name, resource) in &interface.resources {
        if !defined.contains(resource) {
            defined.push(*resource);
            linker.resource(name, ResourceType::host::<Proxy>(), |mut store, rep| {
                store.data_mut().release(rep).map(drop)
            })?;
        }
    }
    let Some((link, native)) = link else { return define_unprovided(linker, interface) };
    for (function, (name, ty)) in interface.functions.iter().enumerate() {
        if let Some(native) = native {
            native.define(linker, &interface.name, name, link, ty.async_())?;
            continue;
        }
        let import = Import { link, function, fallback: Fallback::of(ty) };
        // An import's result is one core value, or else none or in memory.
        let has_flat_result = flat_count(ty.results()) == 1;
        with_flat_count!(flat_count(ty.params().map(|(_, ty)| ty)), PARAMS => match has_flat_result {
            true => define::<PARAMS, 1>(linker, name, import, ty.async_()),
            false => define::<PARAMS, 0>(linker, name, import, ty.async_()),
        })?;
    }
    Ok(())
}

/// Such an import is in a trial, or is there only for its types.
fn define_unprovided(linker: &mut LinkerInstance<'_, StoreData>, interface: &Interface) -> Result<()> {
    interface.functions.iter().try_for_each(|(name, ty)| {
        let message = format!("called `{name}` of {}, which no component provides", interface.name);
        let trap = move || Err(wasmtime::Error::msg(message.clone()));
        match ty.async_() {
            true => linker.func_new_concurrent(name, move |_, _, _, _| Box::pin(std::future::ready(trap()))),
            false => linker.func_new(name, move |_, _, _, _| trap()),
        }
    })
}

fn define<const PARAMS: usize, const RESULTS: usize>(
    linker: &mut LinkerInstance<'_, StoreData>,
    name: &str,
    import: Import,
    is_async: bool,
) -> Result<()> {
    if is_async {
        linker.func_wrap_concurrent(name, move |accessor, Values::<PARAMS>(arguments)| {
            Box::pin(async move { import.call_concurrently(accessor, arguments).await.map(Values::<RESULTS>) })
        })
    } else {
        linker.func_wrap_async(name, move |store, Values::<PARAMS>(arguments)| {
            Box::new(import.call::<RESULTS>(store, arguments))
        })
    }
}

#[derive(Clone, Copy)]
struct Import {
    link: usize,
    function: usize,
    fallback: Option<Fallback>,
}

/// The task that made a call, and the objects that it lent to it.
struct Origin {
    task: Option<GuestTaskId>,
    borrowed: Vec<Noted>,
}

impl Import {
    async fn call<const RESULTS: usize>(
        self,
        mut store: StoreContextMut<'_, StoreData>,
        arguments: Message<Local>,
    ) -> Result<Values<RESULTS>> {
        let (call, origin) = self.depart(store.as_context_mut(), arguments, true)?;
        let importer = &store.data().instance.definition;
        let outcome = call.deliver(importer).await;
        self.arrive(store, outcome, origin).map(Values)
    }

    fn call_concurrently(
        self,
        accessor: &Accessor<StoreData>,
        arguments: Message<Local>,
    ) -> BoxFuture<'_, Result<Message<Local>>> {
        Box::pin(async move {
            let (call, origin) = accessor.with(|mut access| self.depart(access.as_context_mut(), arguments, false))?;
            let importer = accessor.with(|mut access| access.data_mut().instance.definition.clone());
            let outcome = in_own_task(async move { call.deliver(&importer).await }).await?;
            accessor.with(|mut access| self.arrive(access.as_context_mut(), outcome, origin))
        })
    }

    fn depart(
        self,
        mut store: StoreContextMut<'_, StoreData>,
        arguments: Message<Local>,
        blocks: bool,
    ) -> Result<(Call, Origin)> {
        let task = StoreData::current_task(&mut store);
        let (data, mut borrowed) = (store.data_mut(), Vec::new());
        let arguments = arguments.map_handles(|handle| match handle {
            Local::Proxy { rep, owned: true } => Ok(ResourceInTransit { object: data.release(rep)?, owned: true }),
            Local::Proxy { rep, owned: false } => {
                let object = data.object(rep)?;
                borrowed.push((rep, Arc::downgrade(&object)));
                Ok(ResourceInTransit { object, owned: false })
            }
            Local::Native(_) => wasmtime::bail!("an import cannot take its importer's own resource"),
        })?;
        let context = data.onward(task, blocks, self.fallback.is_some());
        let call = Call { link: self.link, function: self.function, context, arguments };
        Ok((call, Origin { task, borrowed }))
    }

    fn arrive(
        self,
        mut store: StoreContextMut<'_, StoreData>,
        outcome: Result<Message<ResourceInTransit>, Unanswered>,
        Origin { task, borrowed }: Origin,
    ) -> Result<Message<Local>> {
        match outcome {
            Ok(result) if result.handles.is_empty() => result.map_handles(|_| unreachable!()),
            Ok(result) => store.data_mut().with_call(task, |data, call| {
                result.map_handles(|passed| Ok(Local::Proxy { rep: data.acquire(passed.object, call)?, owned: true }))
            }),
            Err(unanswered) => {
                let dead = borrowed.into_iter().filter(|(_, object)| object.upgrade().is_some_and(|it| it.is_gone()));
                store.data_mut().with_call(task, |data, call| dead.for_each(|object| data.note_dead(call, object)));
                Ok(self.fallback.map(|it| it.answer(unanswered.failure, &unanswered.text)).ok_or(unanswered)?)
            }
        }
    }
}
