//! Native providers: Rust code that exports WIT interfaces, and is a component like any other to its callers.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{BoxError, Context, Error};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use wasmtime::Result;
use wasmtime::component::{ComponentNamedList, Lift, LinkerInstance, Lower, Resource};

use super::native::{Answer, Call, Function, OnResource};
use crate::component::{CallError, Target, Trigger, enter};
use crate::instance::{CallContext, Definition, Instance, StoreData};
use crate::program::{Interface, Name};
use crate::telemetry::Trace;
use crate::value::Proxy;

type Config = BTreeMap<String, String>;
type Step<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out, BoxError>> + Send + Sync>;
type State = Arc<dyn Any + Send + Sync>;
type Job<In, Out> = Option<Arc<dyn Fn(State, In) -> BoxFuture<'static, Out> + Send + Sync>>;

/// Defines a function for one importer, given the place of its link and whether it imports it as `async`.
type Define = Box<dyn Fn(&mut LinkerInstance<'_, StoreData>, usize, bool) -> Result<()> + Send + Sync>;

/// Rust code that a manifest can run as `wasm = "builtin:NAME"`. Name it with [`Loader::provider`](crate::Loader::provider).
///
/// Each instance has an `S` from its own start, and takes up to 256 calls at once. A panic, or a call that outlasts
/// `limits.call`, ends the instance as a trap would.
#[must_use]
pub struct Provider<S> {
    start: Step<(Context, Arc<Definition>), Arc<S>>,
    stop: Option<Step<Arc<S>, ()>>,
    functions: Vec<(Name, String, Define)>,
    is_exclusive: bool,
    maintenance: Maintenance,
    attachment: Option<fn() -> State>,
}

/// What the host asks of a built-in store on its own account.
#[derive(Clone, Default)]
pub(super) struct Maintenance {
    roll_back: Job<(), ()>,
    purge: Job<String, Result<(), String>>,
}

impl<S: Send + Sync + 'static> Provider<S> {
    /// `start` makes an instance, from its link to the system and the component's `config`.
    pub fn new<F>(start: impl Fn(Context, Config) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<S, BoxError>> + Send + 'static,
    {
        let start = move |context, definition: Arc<Definition>| {
            let config = definition.settings().config.iter().map(|(key, value)| (key.clone(), value.expose().into()));
            start(context, config.collect()).map(|state| state.map(Arc::new))
        };
        Self { is_exclusive: false, ..Self::exclusive(start) }
    }

    /// One whose instances each take one call at a time.
    pub(crate) fn exclusive<F>(start: impl Fn(Context, Arc<Definition>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Arc<S>, BoxError>> + Send + 'static,
    {
        let start = Box::new(move |(context, definition)| start(context, definition).boxed());
        Self {
            start,
            stop: None,
            functions: Vec::new(),
            is_exclusive: true,
            maintenance: Maintenance::default(),
            attachment: None,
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
        self,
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
        self.export(interface, name, move |call, params| body(call.state, params))
    }

    pub(crate) fn export<P: ComponentNamedList + Lift + 'static, F: Future<Output: Answer> + Send + 'static>(
        self,
        interface: &str,
        name: &str,
        body: impl Fn(Call<S>, P) -> F + Send + Sync + 'static,
    ) -> Self {
        self.add(interface, name, None, body)
    }

    /// Exports a function whose first parameter is the provider's resource.
    pub(crate) fn method<P: OnResource, F: Future<Output: Answer> + Send + 'static>(
        self,
        interface: &str,
        name: &str,
        body: impl Fn(Call<S>, P) -> F + Send + Sync + 'static,
    ) -> Self {
        self.add(interface, name, Some(P::receiver), body)
    }

    fn add<P: ComponentNamedList + Lift + 'static, F: Future<Output: Answer> + Send + 'static>(
        mut self,
        interface: &str,
        name: &str,
        receiver: Option<fn(&P) -> &Resource<Proxy>>,
        body: impl Fn(Call<S>, P) -> F + Send + Sync + 'static,
    ) -> Self {
        let body = Box::new(move |call, params| body(call, params).boxed());
        let function = Arc::new(Function { name: Arc::new(name.to_owned()), receiver, body });
        let define: Define = Box::new(move |linker, link, is_async| function.clone().define(linker, link, is_async));
        self.functions.push((interface.into(), name.to_owned(), define));
        self
    }

    /// Gives each version a `T` that its instances share, through [`Definition::get`].
    pub(crate) fn attach<T: Any + Default + Send + Sync>(self) -> Self {
        Self { attachment: Some(|| Arc::new(T::default())), ..self }
    }

    /// Ends a transaction that its holder has dropped, or has lost.
    pub(crate) fn roll_back<F>(mut self, job: fn(Arc<S>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.maintenance.roll_back = Some(Arc::new(move |state, ()| job(own(state)).boxed()));
        self
    }

    /// Deletes the buckets whose names begin with a member's prefix.
    pub(crate) fn purge<F>(mut self, job: fn(Arc<S>, String) -> F) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.maintenance.purge = Some(Arc::new(move |state, prefix| job(own(state), prefix).boxed()));
        self
    }
}

fn own<S: Send + Sync + 'static>(state: State) -> Arc<S> {
    state.downcast().expect("an instance has the state of its own provider")
}

pub(super) fn state_of<S: Send + Sync + 'static>(instance: &Instance) -> Option<Arc<S>> {
    instance.native.lock().clone()?.downcast().ok()
}

impl Maintenance {
    fn of(instance: &Instance) -> Option<(&Self, State)> {
        instance.definition.get().zip(instance.native.lock().clone())
    }

    pub async fn roll_back(instance: &Instance) {
        let job = Self::of(instance).and_then(|(maintenance, state)| Some(maintenance.roll_back.as_ref()?(state, ())));
        OptionFuture::from(job).await;
    }

    /// It does nothing in a store that is not built in.
    pub async fn purge(store: &Definition, prefix: String) -> Result<(), Error> {
        let mut call = CallContext::unlimited(Kind::Call, "deleting a member's buckets");
        let lease = enter(Target::Component(store), &mut call).await?;
        let job =
            Self::of(&lease.instance).and_then(|(maintenance, state)| Some(maintenance.purge.as_ref()?(state, prefix)));
        let Some(job) = job else { return Ok(()) };
        Ok(lease.instance.execute_native(call, job).await??)
    }
}

/// Any [`Provider`], so that one map can hold them all.
pub(crate) trait AnyProvider: Send + Sync {
    fn exports(&self) -> Arc<[Interface]>;
    /// Makes `definition` a version of this provider.
    fn trigger(self: Arc<Self>, definition: &mut Definition) -> Box<dyn Trigger>;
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

    fn trigger(self: Arc<Self>, definition: &mut Definition) -> Box<dyn Trigger> {
        definition.is_exclusive = self.is_exclusive;
        definition.attachments.push(Arc::new(self.maintenance.clone()));
        definition.attachments.extend(self.attachment.map(|new| new()));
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
        let start = (self.start)((instance.context.clone(), instance.definition.clone()));
        Box::pin(async {
            let state =
                start.await.map_err(|error| instance.definition.log.clean(Error::component(error).message()))?;
            *instance.native.lock() = Some(state);
            Ok(())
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
