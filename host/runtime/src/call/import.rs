//! The importer's end of a typed link.

use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::types::ComponentFunc;
use wasmtime::component::{Accessor, LinkerInstance, ResourceType};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::link::{Call, Passed};
use super::{Object, Unanswered};
use crate::instance::State;
use crate::value::{Fallback, Local, Message, Proxy, Values, flat_count, with_flat_count};

pub(crate) fn define_resource(linker: &mut LinkerInstance<'_, State>, name: &str) -> Result<()> {
    linker.resource(name, ResourceType::host::<Proxy>(), |mut store, rep| store.data_mut().release(rep).map(drop))
}

/// `slot` is the function's place in the importer's wiring, which says at each call who provides it.
pub(crate) fn define_function(
    linker: &mut LinkerInstance<'_, State>,
    name: &str,
    ty: &ComponentFunc,
    slot: usize,
) -> Result<()> {
    let import = Import { slot, fallback: Fallback::of(ty) };
    // An import's result is one core value, or else none or in memory.
    let has_flat_result = flat_count(ty.results()) == 1;
    with_flat_count!(flat_count(ty.params().map(|(_, ty)| ty)), PARAMS => match has_flat_result {
        true => define::<PARAMS, 1>(linker, name, import, ty.async_()),
        false => define::<PARAMS, 0>(linker, name, import, ty.async_()),
    })
}

fn define<const PARAMS: usize, const RESULTS: usize>(
    linker: &mut LinkerInstance<'_, State>,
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

/// An async store polls nothing while its guest runs or blocks, so a callee polled there could stall until its limit.
pub(crate) async fn in_own_task<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> Result<T> {
    Ok(AbortOnDropHandle::new(tokio::spawn(call)).await?)
}

#[derive(Clone, Copy)]
struct Import {
    slot: usize,
    fallback: Option<Fallback>,
}

/// The proxies that a call borrowed.
type Lent = Vec<(u32, Weak<Object>)>;

impl Import {
    async fn call<const RESULTS: usize>(
        self,
        mut store: StoreContextMut<'_, State>,
        arguments: Message<Local>,
    ) -> Result<Values<RESULTS>> {
        let (call, lent) = self.depart(store.as_context_mut(), arguments)?;
        let importer = &store.data().instance.version;
        let outcome = call.deliver(importer).await;
        self.arrive(store, outcome, lent).map(Values)
    }

    fn call_concurrently(
        self,
        accessor: &Accessor<State>,
        arguments: Message<Local>,
    ) -> BoxFuture<'_, Result<Message<Local>>> {
        Box::pin(async move {
            let (call, lent) = accessor.with(|mut access| self.depart(access.as_context_mut(), arguments))?;
            let importer = accessor.with(|mut access| access.data_mut().instance.version.clone());
            let outcome = in_own_task(async move { call.deliver(&importer).await }).await?;
            accessor.with(|mut access| self.arrive(access.as_context_mut(), outcome, lent))
        })
    }

    fn depart(self, store: StoreContextMut<'_, State>, arguments: Message<Local>) -> Result<(Call, Lent)> {
        State::with_errand(store, |state, errand| {
            let mut lent = Lent::new();
            let arguments = arguments.map_handles(|handle| match handle {
                Local::Proxy { rep, owned: true } => Ok(Passed { object: state.release(rep)?, owned: true }),
                Local::Proxy { rep, owned: false } => {
                    let object = state.held(rep)?;
                    lent.push((rep, Arc::downgrade(&object)));
                    Ok(Passed { object, owned: false })
                }
                Local::Native(_) => wasmtime::bail!("an import cannot take its importer's own resource"),
            })?;
            Ok((Call { slot: self.slot, caller: state.caller(errand), arguments }, lent))
        })
    }

    fn arrive(
        self,
        store: StoreContextMut<'_, State>,
        outcome: Result<Message<Passed>, Unanswered>,
        lent: Lent,
    ) -> Result<Message<Local>> {
        match outcome {
            Ok(result) if result.handles.is_empty() => result.map_handles(|_| unreachable!()),
            Ok(result) => State::with_errand(store, |state, errand| {
                result
                    .map_handles(|passed| Ok(Local::Proxy { rep: state.acquire(passed.object, errand)?, owned: true }))
            }),
            Err(unanswered) => {
                State::with_errand(store, |state, errand| {
                    let dead =
                        lent.into_iter().filter(|(_, object)| object.upgrade().is_some_and(|it| it.home.is_dead()));
                    dead.for_each(|proxy| state.note(&mut errand.proxies().found_dead, proxy));
                });
                Ok(self.fallback.map(|fallback| fallback.answer(unanswered.why, &unanswered.text)).ok_or(unanswered)?)
            }
        }
    }
}
