//! Defining a component.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::native::Native;
use super::{Context, Driver};
use crate::machine::Options;
use crate::pool::{VersionId, VersionSpec};
use crate::{Backoff, BoxError, OnFailure, Timeouts, defaults};

/// A part of a system, with its start, its stop and its limits. `T` is what its start produces.
#[must_use]
pub struct Component<T = ()> {
    pub(crate) definition: Definition,
    value: PhantomData<fn() -> T>,
}

pub(crate) struct Definition {
    pub id: VersionId,
    pub name: String,
    pub source: Source,
    pub options: Options,
}

/// Where a component's code comes from.
pub(crate) enum Source {
    Native(Native),
    Driven(Arc<dyn Driver>),
    /// The version that is running already.
    Keep,
    /// The methods were called in a way that means nothing. This says how.
    Malformed(&'static str),
}

impl Component {
    /// A native component. Its [`start`](Self::start) and [`stop`](Self::stop) are each optional.
    pub fn new(name: impl Into<String>) -> Self {
        Self::from_source(name.into(), Source::Native(Native::default()))
    }

    /// A component whose instances `driver` makes. Its pool knows this version by the same `spec`.
    pub fn driven(name: impl Into<String>, spec: &VersionSpec, driver: Arc<dyn Driver>) -> Self {
        let mut component = Self::from_source(name.into(), Source::Driven(driver)).instances(spec.instances);
        (component.definition.id, component.definition.options.excluded) = (spec.id, spec.excluded.clone());
        component
    }

    /// In a [reload](crate::System::reload), stands for a component that has not changed.
    /// It keeps its options too.
    pub fn keep(name: impl Into<String>) -> Self {
        Self::from_source(name.into(), Source::Keep)
    }

    fn from_source(name: String, source: Source) -> Self {
        let driven = matches!(source, Source::Driven(_));
        let options = Options {
            instances: 1,
            timeouts: Timeouts::default(),
            abortable: None,
            abort_grace: defaults::ABORT_GRACE,
            on_failure: OnFailure::default(),
            backoff: Backoff::default(),
            critical: true,
            stop_first: false,
            is_bounded: driven,
            has_start: driven,
            has_stop: driven,
            is_callable: true,
            uses: None,
            excluded: Arc::default(),
        };
        Self::from_definition(Definition { id: VersionId::new(), name, source, options })
    }

    /// Acquires what an instance needs. The value goes to its stop, and to later components
    /// through [`Context::get`]. A panic fails the start, and a kill drops the future.
    pub fn start<T, F>(mut self, start: impl Fn(Context) -> F + Send + Sync + 'static) -> Component<T>
    where
        T: Any + Send + Sync,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        let Definition { source, options, .. } = &mut self.definition;
        match source {
            Source::Native(native) if !options.has_start && !options.has_stop => native.set_start(start),
            _ => *source = Source::Malformed("`start` must follow `Component::new`, once, and before `stop`"),
        }
        options.has_start = true;
        Component::from_definition(self.definition)
    }
}

impl<T> Component<T> {
    fn from_definition(definition: Definition) -> Self {
        Self { definition, value: PhantomData }
    }

    /// Releases what the start produced. Earlier components are still running.
    pub fn stop<F>(mut self, stop: impl Fn(Arc<T>) -> F + Send + Sync + 'static) -> Component
    where
        T: Any + Send + Sync,
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let Definition { source, options, .. } = &mut self.definition;
        match source {
            Source::Native(native) if !options.has_stop => native.set_stop(stop),
            Source::Malformed(_) => {}
            _ => *source = Source::Malformed("`stop` must follow `Component::new`, once"),
        }
        options.has_stop = true;
        Component::from_definition(self.definition)
    }

    /// For a driven component with no stop: at its turn it is killed, and skipped as `missing`.
    pub fn without_stop(mut self) -> Self {
        self.definition.options.has_stop = false;
        self
    }

    /// How many instances run side by side, each with its own start and stop. 1 unless set.
    pub fn instances(mut self, instances: u32) -> Self {
        self.definition.options.instances = instances;
        self
    }

    /// Its own limits.
    pub fn timeouts(mut self, timeouts: Timeouts) -> Self {
        self.definition.options.timeouts = timeouts;
        self
    }

    /// Whether its start may be cut short. Overrides [`Context::set_abortable`].
    pub fn abortable(mut self, abortable: bool) -> Self {
        self.definition.options.abortable = Some(abortable);
        self
    }

    /// From the abort signal to the kill. 500 ms unless set.
    pub fn abort_grace(mut self, grace: Duration) -> Self {
        self.definition.options.abort_grace = grace;
        self
    }

    /// What follows a failure after its start. Nothing but the event, unless set.
    pub fn on_failure(mut self, policy: OnFailure) -> Self {
        self.definition.options.on_failure = policy;
        self
    }

    /// The waits between restarts, and their limit.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.definition.options.backoff = backoff;
        self
    }

    /// If false, nothing that it does fails the system's start, health or stop, and those wait for it
    /// [only briefly](defaults::NOT_CRITICAL).
    pub fn critical(mut self, critical: bool) -> Self {
        self.definition.options.critical = critical;
        self
    }

    /// Whether other components can call it. If they cannot, a reload never pauses it for their sake.
    pub fn callable(mut self, is_callable: bool) -> Self {
        self.definition.options.is_callable = is_callable;
        self
    }

    /// Promises that it calls no other components than these, so that a reload need pause no others for it.
    pub fn uses(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.definition.options.uses = Some(names.into_iter().collect());
        self
    }

    /// In a reload, stops the old version before this one starts.
    pub fn stop_first(mut self, stop_first: bool) -> Self {
        self.definition.options.stop_first = stop_first;
        self
    }
}
