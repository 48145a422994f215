//! A guest as a call sees it, whether it is plain or async, so that each kind of call is written once.

use std::mem::{replace, swap};

use futures::future::{BoxFuture, OptionFuture};
use wasmtime::component::{
    self, Accessor, AccessorTask, ComponentNamedList, GuestTaskId, Lift, Lower, ResourceAny, Val,
};
use wasmtime::{AsContextMut, Result, StoreContextMut, bail};

use super::{CallContext, Export, Instance, Linkable, StoreData};
use crate::value::{Arguments, Local, Message, with_flat_count};

/// What is done in an instance. An error kills it.
///
/// Calls between components have types of their own, which spares them a box. For the rest there is [`Guest::job`].
pub(crate) trait Job<T>: Send + 'static {
    /// Whether it must run outside an async instance's event loop.
    const NEEDS_WHOLE_STORE: bool = false;

    fn run(self, guest: &mut Guest<'_>) -> impl Future<Output = Result<T>> + Send;
}

impl<T, F> Job<T> for F
where
    F: for<'a, 'b> FnOnce(&'a mut Guest<'b>) -> BoxFuture<'a, Result<T>> + Send + 'static,
{
    fn run(self, guest: &mut Guest<'_>) -> impl Future<Output = Result<T>> + Send {
        self(guest)
    }
}

/// A job that needs the whole store, as a destructor or a flush does.
pub(crate) struct Exclusive<J>(pub J);

impl<T, J: Job<T>> Job<T> for Exclusive<J> {
    const NEEDS_WHOLE_STORE: bool = true;

    fn run(self, guest: &mut Guest<'_>) -> impl Future<Output = Result<T>> + Send {
        self.0.run(guest)
    }
}

pub(crate) struct Guest<'a> {
    pub instance: &'a Instance,
    access: Access<'a>,
    exports: component::Instance,
    is_recycled: bool,
    /// It is in the store's data while the guest runs.
    call: Box<CallContext>,
}

enum Access<'a> {
    Whole(StoreContextMut<'a, StoreData>),
    /// The store is running other calls too.
    Shared(&'a Accessor<StoreData>),
}

impl<'a> Guest<'a> {
    pub(super) fn whole(
        store: StoreContextMut<'a, StoreData>,
        instance: &'a Instance,
        exports: component::Instance,
        is_recycled: bool,
        call: Box<CallContext>,
    ) -> Self {
        Self { instance, access: Access::Whole(store), exports, is_recycled, call }
    }

    pub(super) fn shared(
        accessor: &'a Accessor<StoreData>,
        instance: &'a Instance,
        exports: component::Instance,
        call: Box<CallContext>,
    ) -> Self {
        Self { instance, access: Access::Shared(accessor), exports, is_recycled: false, call }
    }

    /// Gives a closure the bounds of a job, which Rust does not infer through the trait.
    pub fn job<T, F>(job: F) -> F
    where
        F: for<'x, 'y> FnOnce(&'x mut Guest<'y>) -> BoxFuture<'x, Result<T>> + Send + 'static,
    {
        job
    }

    /// Ends a call that has succeeded. That is also the time to look at what background tasks have found.
    pub(super) fn settle(&mut self) {
        let (kind, memory) = self.with(|mut store, call| {
            let background = store.data_mut().call.holdings.take();
            [call.holdings.take(), background].into_iter().flatten().for_each(|mut it| it.settle(store.data()));
            call.scope = None;
            (call.kind, store.data().memory.used())
        });
        self.instance.count_call(kind, memory);
    }

    pub fn with<T>(&mut self, act: impl FnOnce(StoreContextMut<'_, StoreData>, &mut Box<CallContext>) -> T) -> T {
        match &mut self.access {
            Access::Whole(store) => act(store.as_context_mut(), &mut self.call),
            Access::Shared(accessor) => accessor.with(|mut access| act(access.as_context_mut(), &mut self.call)),
        }
    }

    pub async fn call<P, R>(&mut self, export: Export<P, R>, params: P) -> Result<R>
    where
        P: ComponentNamedList + Lower + 'static,
        R: ComponentNamedList + Lift + 'static,
    {
        match self.access {
            Access::Whole(_) => self.call_alone(export, params).await,
            Access::Shared(accessor) => Box::pin(self.call_among_others(accessor, export, params)).await,
        }
    }

    /// Calls a function whose types only the plan knows.
    pub async fn call_linked(&mut self, function: &Linkable, arguments: Message<Local>) -> Result<Message<Local>> {
        let arguments = Arguments(arguments);
        match (&self.access, function.results) {
            (Access::Whole(_), 0) => Ok(self.call_alone(function.export::<0>(), arguments).await?.0),
            (Access::Whole(_), 1) => Ok(self.call_alone(function.export::<1>(), arguments).await?.0),
            (Access::Whole(_), _) => Ok(self.call_alone(function.export::<17>(), arguments).await?.0),
            (&Access::Shared(accessor), results) => {
                let call: BoxFuture<'_, _> = with_flat_count!(results, FLAT => Box::pin(async move {
                    Ok(self.call_among_others(accessor, function.export::<FLAT>(), arguments).await?.0)
                }));
                call.await
            }
        }
    }

    /// Calls a function with wasmtime's own values, which are slow but can be parsed and printed.
    pub async fn call_untyped(&mut self, function: &Linkable, params: &[Val], results: &mut [Val]) -> Result<()> {
        let (exports, is_recycled) = (self.exports, self.is_recycled);
        let function = self.with(|store, _| function.untyped(store, exports, is_recycled))?;
        match &mut self.access {
            Access::Whole(store) => {
                swap(&mut store.data_mut().call, &mut self.call);
                let result = function.call_async(&mut *store, params, results).await;
                swap(&mut store.data_mut().call, &mut self.call);
                result
            }
            &mut Access::Shared(accessor) => {
                let call = self.with(move |store, _| function.start_call_concurrent(store, params, results))?;
                self.as_task(call.task(), function.finish_call_concurrent(accessor, call)).await
            }
        }
    }

    /// Runs a resource's destructor.
    pub async fn destroy(&mut self, resource: ResourceAny) -> Result<()> {
        let Access::Whole(store) = &mut self.access else { bail!("a destructor needs the whole store") };
        swap(&mut store.data_mut().call, &mut self.call);
        resource.resource_drop_async(&mut *store).await?;
        swap(&mut store.data_mut().call, &mut self.call);
        Ok(())
    }

    /// Waits for the tasks that an async guest has left running.
    pub async fn background_tasks(&mut self) {
        if let Access::Shared(accessor) = self.access {
            std::future::poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)).await;
        }
    }

    /// Counts those tasks as one request, for a guest that cannot call `begin-request` itself.
    pub fn count_background_tasks(&mut self) -> Result<()> {
        let is_counted = self.with(|mut store, _| {
            let data = store.data_mut();
            data.lingering.replace(data.instance.context.begin_request()).is_some()
        });
        match self.access {
            // Wasmtime wakes only the latest of those who wait for the tasks.
            Access::Shared(accessor) if !is_counted => accessor.spawn(Linger).map(drop),
            _ => Ok(()),
        }
    }

    /// Lets out what a guest that has finished has written.
    pub async fn flush(&mut self) {
        if let Access::Whole(store) = &mut self.access {
            let StoreData { extensions, table, .. } = store.data_mut();
            for (_, state) in extensions {
                OptionFuture::from(state.flush(table)).await;
            }
        }
    }

    async fn call_alone<P, R>(&mut self, export: Export<P, R>, params: P) -> Result<R>
    where
        P: ComponentNamedList + Lower + 'static,
        R: ComponentNamedList + Lift + 'static,
    {
        let Access::Whole(store) = &mut self.access else { bail!("this call needs the whole store") };
        let function = export.of(&mut *store, self.exports, self.is_recycled)?;
        swap(&mut store.data_mut().call, &mut self.call);
        let result = function.call_async(&mut *store, params).await;
        swap(&mut store.data_mut().call, &mut self.call);
        result
    }

    async fn call_among_others<P, R>(
        &mut self,
        accessor: &Accessor<StoreData>,
        export: Export<P, R>,
        params: P,
    ) -> Result<R>
    where
        P: ComponentNamedList + Lower + 'static,
        R: ComponentNamedList + Lift + 'static,
    {
        let exports = self.exports;
        let (function, call) = self.with(|mut store, _| {
            let function = export.of(&mut store, exports, false)?;
            wasmtime::error::Ok((function, function.start_call_concurrent(&mut store, params)?))
        })?;
        self.as_task(call.task(), function.finish_call_concurrent(accessor, call)).await
    }

    /// Keeps the call's context in the store, under a task that has not run yet, until that has finished.
    async fn as_task<T>(&mut self, task: GuestTaskId, finish: impl Future<Output = T>) -> T {
        self.with(|mut store, call| store.data_mut().calls.insert(task, replace(call, CallContext::background())));
        let result = finish.await;
        self.with(|mut store, call| {
            *call = store.data_mut().calls.remove(&task).unwrap_or_else(CallContext::background);
        });
        result
    }
}

struct Linger;

impl AccessorTask<StoreData> for Linger {
    async fn run(self, accessor: &Accessor<StoreData>) -> Result<()> {
        std::future::poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)).await;
        accessor.with(|mut access| access.data_mut().lingering = None);
        Ok(())
    }
}
