//! A plan as a running system.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::System;
use parking_lot::RwLock;

use crate::{Manifest, Plan, ReloadError, Reloaded, Stats, reload};

/// The system that a [`Plan`] describes, with reloads and figures. Clones are the same host.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub system: System,
    pub plan: RwLock<Arc<Plan>>,
    /// Held for the whole of a reload.
    pub reloading: tokio::sync::Mutex<()>,
}

impl Host {
    /// Nothing is started until the [system](Self::system) is.
    pub fn new(plan: Plan) -> Self {
        let system = plan.system();
        Self(Arc::new(Inner { system, plan: RwLock::new(Arc::new(plan)), reloading: Default::default() }))
    }

    /// Starts, stops and reports on the components.
    pub fn system(&self) -> &System {
        &self.0.system
    }

    /// The plan in force: the first, or that of the last good reload.
    pub fn plan(&self) -> Arc<Plan> {
        self.0.plan.read().clone()
    }

    /// Changes the running system to match `manifest`, reading every component's file again, or
    /// that of `only` one. It goes on if the future is dropped. On an error nothing has changed.
    pub async fn reload(&self, manifest: Manifest, only: Option<&str>) -> Result<Reloaded, ReloadError> {
        let task = tokio::spawn(reload::run(self.clone(), manifest, only.map(str::to_owned)));
        task.await.unwrap_or_else(|error| Err(ReloadError::Failed(cotillion_lifecycle::Error::component(error))))
    }

    /// Each component's figures, in the plan's order.
    pub fn stats(&self) -> Vec<Stats> {
        let plan = self.plan();
        plan.versions().map(|version| version.slot.counters.read(version.name(), version.pool.queue_depth())).collect()
    }

    /// Says where the admin listener is, so that no grant with `*` for its port covers it.
    pub fn admin_is_at(&self, address: SocketAddr) {
        self.plan().platform.admin_port.store(address.port(), Relaxed);
    }
}
