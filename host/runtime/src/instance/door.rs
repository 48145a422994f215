//! One way into a store for both kinds of instance, so that each kind of call is written once.

use std::mem::{swap, take};

use futures::future::BoxFuture;
use wasmtime::component::{self, Accessor, AccessorTask, ComponentNamedList, Lift, Lower, ResourceAny};
use wasmtime::{AsContextMut, Result, StoreContextMut, bail};

use super::{Errand, Instance, State};
use crate::program::{Export, Linkable};
use crate::value::{Arguments, Local, Message, with_flat_count};

/// What is done in an instance. An error kills it.
///
/// Calls between components have types of their own, which spares them a box. For the rest there is [`Door::job`].
pub(crate) trait Job<T>: Send + 'static {
    fn run(self, door: &mut Door<'_>) -> impl Future<Output = Result<T>> + Send;
}

impl<T, F> Job<T> for F
where
    F: for<'a, 'b> FnOnce(&'a mut Door<'b>) -> BoxFuture<'a, Result<T>> + Send + 'static,
{
    fn run(self, door: &mut Door<'_>) -> impl Future<Output = Result<T>> + Send {
        self(door)
    }
}

pub(crate) struct Door<'a> {
    pub instance: &'a Instance,
    access: Access<'a>,
    exports: component::Instance,
    /// It is in the store's [`State`] while the guest runs.
    pub errand: Errand,
}

enum Access<'a> {
    Whole(StoreContextMut<'a, State>),
    /// The store is running other calls too.
    Shared(&'a Accessor<State>),
}

impl<'a> Door<'a> {
    pub(super) fn whole(
        store: StoreContextMut<'a, State>,
        instance: &'a Instance,
        exports: component::Instance,
        errand: Errand,
    ) -> Self {
        Self { instance, access: Access::Whole(store), exports, errand }
    }

    pub(super) fn shared(
        accessor: &'a Accessor<State>,
        instance: &'a Instance,
        exports: component::Instance,
        errand: Errand,
    ) -> Self {
        Self { instance, access: Access::Shared(accessor), exports, errand }
    }

    /// Gives a closure the bounds of a job, which Rust does not infer through the trait.
    pub fn job<T, F>(job: F) -> F
    where
        F: for<'x, 'y> FnOnce(&'x mut Door<'y>) -> BoxFuture<'x, Result<T>> + Send + 'static,
    {
        job
    }

    /// Ends the errand of a job that has succeeded.
    pub(super) fn settle(&mut self) {
        self.with(|mut store, errand| store.data_mut().settle(errand));
    }

    pub fn with<T>(&mut self, act: impl FnOnce(StoreContextMut<'_, State>, &mut Errand) -> T) -> T {
        match &mut self.access {
            Access::Whole(store) => act(store.as_context_mut(), &mut self.errand),
            Access::Shared(accessor) => accessor.with(|mut access| act(access.as_context_mut(), &mut self.errand)),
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

    /// Runs a resource's destructor.
    pub async fn destroy(&mut self, resource: ResourceAny) -> Result<()> {
        let Access::Whole(store) = &mut self.access else { bail!("a destructor needs the whole store") };
        swap(&mut store.data_mut().errand, &mut self.errand);
        resource.resource_drop_async(&mut *store).await?;
        swap(&mut store.data_mut().errand, &mut self.errand);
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
            let state = store.data_mut();
            state.lingering.replace(state.instance.context.begin_request()).is_some()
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
            store.data_mut().sandbox.flush().await;
        }
    }

    async fn call_alone<P, R>(&mut self, export: Export<P, R>, params: P) -> Result<R>
    where
        P: ComponentNamedList + Lower + 'static,
        R: ComponentNamedList + Lift + 'static,
    {
        let Access::Whole(store) = &mut self.access else { bail!("this call needs the whole store") };
        let function = export.of(&mut *store, self.exports)?;
        swap(&mut store.data_mut().errand, &mut self.errand);
        store.data_mut().pass_trace_on();
        let result = function.call_async(&mut *store, params).await;
        swap(&mut store.data_mut().errand, &mut self.errand);
        result
    }

    async fn call_among_others<P, R>(
        &mut self,
        accessor: &Accessor<State>,
        export: Export<P, R>,
        params: P,
    ) -> Result<R>
    where
        P: ComponentNamedList + Lower + 'static,
        R: ComponentNamedList + Lift + 'static,
    {
        let exports = self.exports;
        let (function, call) = self.with(|mut store, errand| {
            let function = export.of(&mut store, exports)?;
            let call = function.start_call_concurrent(&mut store, params)?;
            store.data_mut().errands.insert(call.task(), take(errand));
            store.data_mut().pass_trace_on();
            wasmtime::error::Ok((function, call))
        })?;
        let task = call.task();
        let result = function.finish_call_concurrent(accessor, call).await;
        self.with(|mut store, errand| {
            *errand = store.data_mut().errands.remove(&task).unwrap_or_default();
            store.data_mut().pass_trace_on();
        });
        result
    }
}

struct Linger;

impl AccessorTask<State> for Linger {
    async fn run(self, accessor: &Accessor<State>) -> Result<()> {
        std::future::poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)).await;
        accessor.with(|mut access| access.data_mut().lingering = None);
        Ok(())
    }
}
