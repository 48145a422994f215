//! The seam for whatever guests import from the host.

use std::any::{Any, TypeId};
use std::sync::Arc;

use cotillion_lifecycle::Context;
use futures::future::BoxFuture;
use wasmtime::Result;
use wasmtime::component::{Linker, LinkerInstance, ResourceTable};

use super::{Instance, StoreData, Template};
use crate::error::LoadError;
use crate::manifest::Settings;
use crate::telemetry::Log;

/// Interfaces that the host provides to every component that imports them.
///
/// WASI and the lifecycle API are extensions. Add your own with [`Loader::extension`](crate::Loader::extension).
pub trait Extension: Send + Sync + 'static {
    /// What the instances of one version of a component share.
    type Config: Send + Sync + 'static;
    /// What one instance has to itself. Host functions reach it with [`StoreData::state`].
    type State: ExtensionState;

    /// Whether it provides an interface, which is named without its version. No component may stand in for those.
    fn provides(&self, interface: &str) -> bool;

    /// Defines its interfaces, once for each engine. Only an engine that `is_async` can have an `async func`.
    fn link(&self, linker: &mut Linker<StoreData>, is_async: bool) -> Result<()>;

    /// For an interface whose versions are drafts, which match only exactly: defines it under any version.
    fn draft(&self, _interface: &str) -> Option<Definer> {
        None
    }

    /// Runs for each component at every load and reload, whatever it imports. An error refuses that load.
    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Self::Config, LoadError>;

    /// Whether a reload must replace a component whose code and keys are as they were.
    fn has_changed(_running: &Self::Config, _new: &Self::Config) -> bool {
        false
    }

    /// Runs before each instance is made. An error fails its start, or its request.
    fn prepare(config: &Arc<Self::Config>, instance: &InstanceInfo<'_>) -> Result<Self::State>;
}

/// Defines the functions of one interface.
pub type Definer = fn(&mut LinkerInstance<'_, StoreData>) -> Result<()>;

/// An extension's part of one instance.
pub trait ExtensionState: Any + Send {
    /// Lets out what the guest has written, before the store of an instance that has finished is dropped.
    fn flush<'a>(&'a mut self, _table: &'a mut ResourceTable) -> Option<BoxFuture<'a, ()>> {
        None
    }

    /// Says what an error that has ended the instance means, if this extension knows.
    fn explain(&self, _error: &wasmtime::Error) -> Option<Ending> {
        None
    }

    /// Runs as the store is dropped, while its resources are still there.
    fn close(&mut self, _table: &mut ResourceTable) {}
}

/// How an instance came to an end.
pub enum Ending {
    /// It exited with this status. 0 is a success in a command or a stop.
    Exit(i32),
    /// It did this wrong.
    Fault(String),
}

/// What [`Extension::configure`] is told.
#[non_exhaustive]
pub struct ComponentInfo<'a> {
    /// Its name in the manifest.
    pub name: &'a str,
    /// Its keys.
    pub settings: &'a Arc<Settings>,
    pub(crate) log: &'a Arc<Log>,
    pub(crate) template: &'a Template,
}

/// What [`Extension::prepare`] is told.
pub struct InstanceInfo<'a>(pub(crate) &'a Instance);

impl InstanceInfo<'_> {
    /// The instance's link to its system, for its index, its signals and its hooks.
    pub fn context(&self) -> &Context {
        &self.0.context
    }
}

/// Any [`Extension`], so that one list can hold them all.
pub(crate) trait AnyExtension: Send + Sync {
    fn provides(&self, interface: &str) -> bool;
    fn link(&self, linker: &mut Linker<StoreData>, is_async: bool) -> Result<()>;
    fn draft(&self, interface: &str) -> Option<Definer>;
    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Configured, LoadError>;
}

type AnyConfig = Arc<dyn Any + Send + Sync>;
pub(super) type AnyState = (TypeId, Box<dyn ExtensionState>);

/// An extension, for one version of a component.
pub(crate) struct Configured {
    config: AnyConfig,
    has_changed: fn(&AnyConfig, &AnyConfig) -> bool,
    prepare: fn(AnyConfig, &InstanceInfo<'_>) -> Result<AnyState>,
}

impl Configured {
    pub fn has_changed_since(&self, running: &Self) -> bool {
        (self.has_changed)(&running.config, &self.config)
    }

    pub(super) fn prepare(&self, instance: &Instance) -> Result<AnyState> {
        (self.prepare)(self.config.clone(), &InstanceInfo(instance))
    }
}

impl<E: Extension> AnyExtension for E {
    fn provides(&self, interface: &str) -> bool {
        Extension::provides(self, interface)
    }

    fn link(&self, linker: &mut Linker<StoreData>, is_async: bool) -> Result<()> {
        Extension::link(self, linker, is_async)
    }

    fn draft(&self, interface: &str) -> Option<Definer> {
        Extension::draft(self, interface)
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Configured, LoadError> {
        Ok(Configured {
            config: Arc::new(Extension::configure(self, component)?),
            has_changed: |old, new| {
                old.downcast_ref().zip(new.downcast_ref()).is_none_or(|(old, new)| E::has_changed(old, new))
            },
            prepare: |config, instance| {
                let config = config.downcast().expect("it was made by the same extension");
                Ok((TypeId::of::<E::State>(), Box::new(E::prepare(&config, instance)?)))
            },
        })
    }
}
