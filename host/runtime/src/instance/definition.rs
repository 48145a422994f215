//! What the instances of one version of a component share.

use std::any::Any;
use std::sync::Arc;

use cotillion_lifecycle::Context;
use cotillion_lifecycle::pool::{Pool, VersionId, VersionSpec};
use parking_lot::Mutex;

use super::{Configured, Cpu, Instance, Template};
use crate::manifest::Settings;
use crate::plan::{Blueprint, Kind};
use crate::telemetry::Log;

pub(crate) struct Definition {
    pub spec: VersionSpec,
    pub blueprint: Blueprint,
    pub log: Arc<Log>,
    /// Shared by every version of the component.
    pub pool: Arc<Pool<Instance>>,
    pub cpu: Cpu,
    /// `None` for a native provider or a set.
    pub template: Option<Arc<Template>>,
    /// It is a native provider whose instances each take one call at a time.
    pub is_exclusive: bool,
    pub extensions: Vec<Configured>,
    /// What the layers above keep for each version, at most one of each type.
    pub attachments: Vec<Arc<dyn Any + Send + Sync>>,
    /// What its latest start returned.
    pub value: Mutex<Option<String>>,
    pub membership: Option<Membership>,
}

/// What a member of a plugin set has of its set, which stands for it among the other components.
pub(crate) struct Membership {
    /// That of the set's instance.
    pub context: Context,
    /// The version of the set that its imports were checked against.
    pub version: VersionId,
    /// Its name within the set.
    pub name: String,
    /// How many members had this name before it.
    pub generation: u64,
}

impl Membership {
    /// What the names of its `wasi:keyvalue` buckets begin with in their store.
    pub fn bucket_prefix(&self) -> String {
        format!("plugins/{}/{}/{}/", self.context.name(), self.name, self.generation)
    }
}

impl Definition {
    pub fn name(&self) -> &str {
        &self.log.name
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.blueprint.planned.kind
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.blueprint.settings
    }

    pub fn is_async(&self) -> bool {
        self.template.as_ref().is_some_and(|template| template.program.is_async)
    }

    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.attachments.iter().find_map(|attachment| attachment.downcast_ref())
    }
}
