//! The host's data in a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use cotillion_lifecycle::InFlight;
use tokio_util::task::task_tracker::TaskTrackerToken;
use wasmtime::component::GuestTaskId;
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use super::{Errand, Instance};
use crate::call::ClaimId;
use crate::sandbox::{Sandbox, Sandboxed};

/// Wasmtime counts a handle twice while it is lent, and the sandbox's table should be the first to fill.
const SPARE_HANDLES: usize = 16;

pub(crate) struct State {
    pub sandbox: Sandbox,
    pub instance: Arc<Instance>,
    /// That of the call that has the whole store. In an async instance, that of its background tasks.
    pub errand: Errand,
    /// Those of an async instance's calls.
    pub errands: BTreeMap<GuestTaskId, Errand>,
    /// How many proxies it holds under each claim.
    pub claims: BTreeMap<ClaimId, u32>,
    /// How many of its own `reservation`s it holds.
    pub reservations: u32,
    /// Keeps a drain waiting for the tasks that a stock handler's requests have left running.
    pub lingering: Option<InFlight>,
    /// Last, so that the destructors of all that it held are queued before it counts as gone.
    _alive: TaskTrackerToken,
}

impl State {
    pub(super) fn new(instance: &Arc<Instance>) -> Result<Self> {
        Ok(Self {
            sandbox: Sandbox::new(&instance.version.policy, instance.context.instance())?,
            instance: instance.clone(),
            errand: Errand::default(),
            errands: BTreeMap::new(),
            claims: BTreeMap::new(),
            reservations: 0,
            lingering: None,
            _alive: instance.stores.token(),
        })
    }

    /// Gives a host function the errand of the call that it is part of.
    pub fn with_errand<T>(mut store: StoreContextMut<'_, Self>, act: impl FnOnce(&mut Self, &mut Errand) -> T) -> T {
        let is_shared = !store.data().errands.is_empty();
        let task = is_shared.then(|| store.async_call_stack().ok()?.last()).flatten();
        let state = store.data_mut();
        let task = task.filter(|task| state.errands.contains_key(task));
        let mut errand = std::mem::take(state.errand_of(task));
        let output = act(state, &mut errand);
        *state.errand_of(task) = errand;
        output
    }

    fn errand_of(&mut self, task: Option<GuestTaskId>) -> &mut Errand {
        task.and_then(|task| self.errands.get_mut(&task)).unwrap_or(&mut self.errand)
    }

    /// What an instance has made for others counts against their limits, so that they cannot kill it by hoarding.
    pub fn fit_handles(mut store: StoreContextMut<'_, Self>) {
        let instance = &store.data().instance;
        let limit = instance.version.settings.limits.handles as usize + instance.objects.count() + SPARE_HANDLES;
        store.set_max_component_handles(limit);
    }

    /// Outgoing requests cannot be told apart by task, so they join a trace only while there is one call.
    pub(super) fn pass_trace_on(&mut self) {
        if self.instance.version.traced {
            let only = self.errands.values().next().filter(|_| self.errands.len() == 1);
            self.sandbox.set_traceparent(only.unwrap_or(&self.errand).trace.header());
        }
    }
}

impl Sandboxed for State {
    fn sandbox(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.sandbox.wasi()
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.sandbox.http()
    }
}
