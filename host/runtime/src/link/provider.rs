//! Native providers: Rust code that exports WIT interfaces, and is a component like any other to its callers.

use std::collections::BTreeMap;
use std::sync::Arc;

use cotillion_lifecycle::pool::{Kind, Refusal};
use cotillion_lifecycle::{BoxError, Context, Error};
use futures::FutureExt;
use futures::future::BoxFuture;
use wasmtime::component::{ComponentNamedList, Lift, LinkerInstance, Lower};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::{Measure, Wiring, in_own_task};
use crate::component::{CallError, Inline, Target, Trigger, Unanswered, answer, enter};
use crate::instance::{CallContext, Instance, Lease, StoreData, Subject};
use crate::program::{Interface, Name};
use crate::telemetry::Trace;

type Config = BTreeMap<String, String>;
type Step<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out, BoxError>> + Send + Sync>;

/// Defines a function for one importer, given the place of its link and whether it imports it as `async`.
type Define = Box<dyn Fn(&mut LinkerInstance<'_, StoreData>, usize, bool) -> Result<()> + Send + Sync>;

/// Rust code that a manifest can run as `wasm = "builtin:NAME"`. Name it with [`Loader::provider`](crate::Loader::provider).
///
/// Each instance has an `S` from its own start, and takes up to 256 calls at once. A panic, or a call that outlasts
/// `limits.call`, ends the instance as a trap would.
#[must_use]
pub struct Provider<S> {
    start: Step<(Context, Config), S>,
    stop: Option<Step<Arc<S>, ()>>,
    functions: Vec<(Name, String, Define)>,
}

impl<S: Send + Sync + 'static> Provider<S> {
    /// `start` makes an instance, from its link to the system and the component's `config`.
    pub fn new<F>(start: impl Fn(Context, Config) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<S, BoxError>> + Send + 'static,
    {
        Self {
            start: Box::new(move |(context, config)| start(context, config).boxed()),
            stop: None,
            functions: Vec::new(),
        }
    }

    /// Releases what the start made, once every call has ended.
    pub fn stop<F>(mut self, stop: impl Fn(Arc<S>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.stop = Some(Box::new(move |state| stop(state).boxed()));
        self
    }

    /// Exports a function of an interface such as `acme:shop/prices@1.0.0`, to plain and async importers alike.
    ///
    /// `P` is the tuple of its parameters. When a call cannot be answered, the caller gets that as an `E`.
    pub fn function<P, T, E, F>(
        mut self,
        interface: &str,
        name: &str,
        body: impl Fn(Arc<S>, P) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: ComponentNamedList + Lift + 'static,
        T: Lower + 'static,
        E: Lower + From<CallError> + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let (body, function) = (Arc::new(body), Arc::new(name.to_owned()));
        let define = move |linker: &mut LinkerInstance<'_, StoreData>, link: usize, is_async: bool| {
            let (body, name) = (body.clone(), function.clone());
            let begin = move |store: StoreContextMut<'_, StoreData>, params: P| {
                let (body, name) = (body.clone(), name.clone());
                let answer = call(store, link, !is_async, name, move |state: Arc<S>| body(state, params));
                answer.map(|answer| (answer.unwrap_or_else(|why| Err(CallError::from(why).into())),))
            };
            match is_async {
                false => linker.func_wrap_async(&function, move |store, params| Box::new(begin(store, params).map(Ok))),
                true => linker.func_wrap_concurrent(&function, move |accessor, params| {
                    let begin = begin.clone();
                    Box::pin(
                        async move { in_own_task(accessor.with(|mut it| begin(it.as_context_mut(), params))).await },
                    )
                }),
            }
        };
        self.functions.push((interface.into(), name.to_owned(), Box::new(define)));
        self
    }
}

fn call<S: Send + Sync + 'static, F: Future<Output: Send + 'static> + Send, B: FnOnce(Arc<S>) -> F + Send + 'static>(
    mut store: StoreContextMut<'_, StoreData>,
    link: usize,
    blocks: bool,
    name: Arc<String>,
    body: B,
) -> impl Future<Output = Result<F::Output, Unanswered>> + Send + use<S, F, B> {
    let task = StoreData::current_task(&mut store);
    let (importer, mut context) = (store.data().instance.definition.clone(), store.data().onward(task, blocks, true));
    async move {
        let import = &Wiring::of(&importer).imports[link];
        let provider = import.provider()?;
        let measure = Measure::begin(&provider, &mut context, || format!("{}.{name}", import.interface.base()));
        let outcome = async {
            let lease = enter(Target::Component(&provider), &mut context).await?;
            let state = state_of(&lease.instance).ok_or_else(|| Unanswered::refused(&provider, Refusal::Gone))?;
            context.subject = Subject::Other(name);
            let run = |lease: Lease, call| {
                Inline::new(async move {
                    let lease = lease;
                    lease.instance.execute_native(call, async { body(state).await }).await
                })
            };
            answer(&provider, lease, context, run).await
        };
        let outcome = outcome.await;
        measure.finish(&provider.log.counters, &outcome);
        outcome
    }
}

fn state_of<S: Send + Sync + 'static>(instance: &Instance) -> Option<Arc<S>> {
    instance.native.get()?.clone().downcast().ok()
}

/// Any [`Provider`], so that one map can hold them all.
pub(crate) trait AnyProvider: Send + Sync {
    fn exports(&self) -> Arc<[Interface]>;
    fn trigger(self: Arc<Self>) -> Box<dyn Trigger>;
    /// Defines nothing if it has no such function, which wasmtime then reports.
    fn define(
        &self,
        linker: &mut LinkerInstance<'_, StoreData>,
        interface: &Name,
        name: &str,
        link: usize,
        is_async: bool,
    ) -> Result<()>;
}

impl<S: Send + Sync + 'static> AnyProvider for Provider<S> {
    fn exports(&self) -> Arc<[Interface]> {
        let names: indexmap::IndexSet<_> = self.functions.iter().map(|(interface, ..)| interface.as_str()).collect();
        names.into_iter().map(Interface::empty).collect()
    }

    fn trigger(self: Arc<Self>) -> Box<dyn Trigger> {
        Box::new(self)
    }

    fn define(
        &self,
        linker: &mut LinkerInstance<'_, StoreData>,
        interface: &Name,
        name: &str,
        link: usize,
        is_async: bool,
    ) -> Result<()> {
        let function =
            self.functions.iter().find(|(its, function, _)| its.is_compatible(interface) && function == name);
        function.map_or(Ok(()), |(.., define)| define(linker, link, is_async))
    }
}

impl<S: Send + Sync + 'static> Trigger for Arc<Provider<S>> {
    fn start<'a>(&'a self, instance: &'a Instance, _: Trace) -> BoxFuture<'a, Result<(), Error>> {
        let config =
            instance.definition.settings().config.iter().map(|(key, value)| (key.clone(), value.expose().to_owned()));
        let start = (self.start)((instance.context.clone(), config.collect()));
        Box::pin(async {
            let state =
                start.await.map_err(|error| instance.definition.log.clean(Error::component(error).message()))?;
            Ok(_ = instance.native.set(Arc::new(state)))
        })
    }

    fn stop<'a>(&'a self, instance: &'a Instance, _: Trace) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let Some((stop, state)) = self.stop.as_ref().zip(state_of(instance)) else { return Ok(()) };
            let stopped =
                instance.execute_native(CallContext::unlimited(Kind::Exclusive, "`stop`"), stop(state)).await?;
            Ok(stopped.map_err(|error| instance.definition.log.clean(Error::component(error).message()))?)
        })
    }
}
