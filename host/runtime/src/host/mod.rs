//! Puts the layers together: from a manifest to a plan, and from that to a running system.

mod call;
mod inspection;
mod job;
mod linker;
mod listeners;
mod loader;
mod members;
mod plan;
mod reload;
mod steps;
mod version;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::System;
use parking_lot::RwLock;
use tokio::sync::watch;

pub use self::inspection::{Inspection, Interface};
pub use self::loader::{Loader, Progress};
pub use self::plan::Plan;
pub use self::reload::{ReloadError, Reloaded, Reloading};
pub use self::steps::shutdown_time;
use crate::component::Version;
use crate::sets::PluginSet;
use crate::telemetry::Stats;

/// The system that a [`Plan`] describes, with reloads and figures. Clones are the same host.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    system: System,
    plan: RwLock<Arc<Plan>>,
    /// Held by a reload until its switch, since the next is planned against the outcome of that.
    reloading: Arc<tokio::sync::Mutex<Option<reload::Loading>>>,
    /// How many reloads of everything are waiting for that.
    waiting: watch::Sender<usize>,
}

impl Host {
    /// Nothing is started until the [system](Self::system) is.
    pub fn new(plan: Plan) -> Self {
        let system = steps::system(plan.manifest(), plan.steps());
        Self(Arc::new(Inner {
            system,
            plan: RwLock::new(Arc::new(plan)),
            reloading: Arc::default(),
            waiting: watch::Sender::new(0),
        }))
    }

    /// Starts, stops and reports on the components.
    pub fn system(&self) -> &System {
        &self.0.system
    }

    /// The plan in force: the first, or that of the last good reload.
    pub fn plan(&self) -> Arc<Plan> {
        self.0.plan.read().clone()
    }

    /// Each component's figures, in the plan's order. Those of a plugin set are the totals of its members.
    pub fn stats(&self) -> Vec<Stats> {
        let stats = |(name, version): (&String, &Version)| match version.definition.get::<PluginSet>() {
            Some(set) => set.stats(),
            None => version.component.stats(name),
        };
        self.plan().entries.iter().map(stats).collect()
    }

    /// The plugin set of this name.
    pub fn plugins(&self, set: &str) -> Option<PluginSet> {
        self.plan().entries.get(set)?.definition.get().cloned()
    }

    /// Whether a component's `limits.log-rate` has room for a line about it. Ask before logging an event that it can cause
    /// at will. A line that is refused is counted as dropped.
    pub fn may_log(&self, component: &str, bytes: usize) -> bool {
        let member = || component.split_once('/').and_then(|(set, name)| self.plugins(set)?.serving(name));
        let definition = self.plan().entries.get(component).map(|version| version.definition.clone());
        definition.or_else(member).is_none_or(|definition| definition.log.admit_report(bytes))
    }

    /// Says where the admin listener is, so that no grant with `*` for its port covers it.
    pub fn admin_is_at(&self, address: SocketAddr) {
        self.plan().platform.admin_port.store(address.port(), Relaxed);
    }
}
