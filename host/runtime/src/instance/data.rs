//! The host's data in a store.

use std::any::{Any, TypeId, type_name};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::InFlight;
use cotillion_lifecycle::pool::{Borrower, Kind, ReservationId};
use tokio_util::task::task_tracker::TaskTrackerToken;
use wasmtime::component::{GuestTaskId, ResourceTable};
use wasmtime::{Result, StoreContextMut};

use super::extension::AnyState;
use super::memory::Memory;
use super::{CallContext, Caller, Deadline, ExtensionState, Instance};
use crate::telemetry::Trace;

/// Wasmtime counts a handle twice while it is lent, and the host's own table should be the first to fill.
const SPARE_HANDLES: usize = 16;

/// The host's data in the store of one instance.
pub struct StoreData {
    /// Every resource that the host keeps for the instance, within `limits.handles`. It is emptied if they take too
    /// much of the host, so any look-up may fail.
    pub table: ResourceTable,
    pub(crate) instance: Arc<Instance>,
    /// How many resources it holds under each of other instances' reservations.
    pub(crate) held: BTreeMap<ReservationId, u32>,
    /// How many reservations of itself it holds.
    pub(crate) reservations: u32,
    /// The call that has the whole store, or else the instance's background tasks.
    pub(super) call: Box<CallContext>,
    /// The calls in an async instance.
    pub(super) calls: BTreeMap<GuestTaskId, Box<CallContext>>,
    /// Keeps a drain waiting for the tasks that calls have left running.
    pub(super) lingering: Option<InFlight>,
    pub(super) memory: Memory,
    pub(super) extensions: Vec<AnyState>,
    /// Last, so that the destructors of all that it held are queued before it counts as gone.
    _alive: TaskTrackerToken,
}

impl StoreData {
    pub(super) fn new(instance: &Arc<Instance>, footprint: u64) -> Result<Self> {
        let (definition, mut table) = (&instance.definition, ResourceTable::new());
        table.set_max_capacity(definition.settings().limits.handles as usize);
        Ok(Self {
            table,
            instance: instance.clone(),
            held: BTreeMap::new(),
            reservations: 0,
            call: CallContext::background(),
            calls: BTreeMap::new(),
            lingering: None,
            memory: Memory::new(&definition.log, definition.settings().limits.memory, footprint)?,
            extensions: definition.extensions.iter().map(|it| it.prepare(instance)).collect::<Result<_>>()?,
            _alive: instance.stores.token(),
        })
    }

    /// The state of an extension. Give this to a generated `add_to_linker`.
    ///
    /// # Panics
    ///
    /// If no extension has a state of this type.
    pub fn state<S: ExtensionState>(&mut self) -> &mut S {
        self.state_and_table().0
    }

    /// The same, for an extension that has resources.
    #[inline]
    pub fn state_and_table<S: ExtensionState>(&mut self) -> (&mut S, &mut ResourceTable) {
        let state = self.extensions.iter_mut().find(|(id, _)| *id == TypeId::of::<S>());
        let state = state.and_then(|(_, state)| (&mut **state as &mut dyn Any).downcast_mut());
        (state.unwrap_or_else(|| panic!("no extension has the state {}", type_name::<S>())), &mut self.table)
    }

    /// The task that has called a host function. Wasmtime knows it only until that function first waits.
    #[inline]
    pub(crate) fn current_task(store: &mut StoreContextMut<'_, Self>) -> Option<GuestTaskId> {
        let is_shared = !store.data().calls.is_empty();
        is_shared.then(|| store.async_call_stack().ok()?.last()).flatten()
    }

    /// Gives a host function the context of its task's call. A task whose call has returned is part of the background.
    pub(crate) fn with_call<T>(
        &mut self,
        task: Option<GuestTaskId>,
        act: impl FnOnce(&mut Self, &mut CallContext) -> T,
    ) -> T {
        let mut call = std::mem::replace(self.call_of(task), CallContext::background());
        let output = act(self, &mut call);
        *self.call_of(task) = call;
        output
    }

    fn call_of(&mut self, task: Option<GuestTaskId>) -> &mut Box<CallContext> {
        task.and_then(|task| self.calls.get_mut(&task)).unwrap_or(&mut self.call)
    }

    /// The context of a call that `task` makes to another component. It `blocks` the instance unless it is async, and it
    /// `can_fail` if its type has a way to say that it got no answer.
    #[inline]
    pub(crate) fn onward(&self, task: Option<GuestTaskId>, blocks: bool, can_fail: bool) -> Box<CallContext> {
        let call = task.and_then(|task| self.calls.get(&task)).unwrap_or(&self.call);
        let definition = &self.instance.definition;
        let mut onward = CallContext::new(Kind::Call, "a call", Deadline::Limit("a call"), call.trace.clone());
        let (due, is_late) = call.for_callee(&definition.settings().limits, onward.began, can_fail);
        (onward.due, onward.scope) = (due, call.scope.clone());
        onward.caller = Some(Caller { instance: self.instance.clone(), task: call.task, blocks, is_late });
        onward.operation = call.operation.or(Some(self.instance.outer_context().operation()));
        // An async instance's other tasks can end its reservations while this one waits.
        onward.reservations = match self.held.is_empty() || definition.is_async() {
            true => call.reservations.clone(),
            false => call.reservations.iter().chain(self.held.keys()).copied().collect(),
        };
        onward
    }

    /// The instance that made the call which `task` is serving.
    pub(crate) fn caller(&mut self, task: Option<GuestTaskId>) -> Option<&Instance> {
        Some(&self.call_of(task).caller.as_ref()?.instance)
    }

    pub(crate) fn borrower(&self, call: &CallContext) -> Borrower {
        Borrower { instance: self.instance.id, task: Some(call.task) }
    }

    /// The trace of the call in progress. A host function that has no store cannot tell several apart, so then there is none.
    pub(crate) fn sole_trace(&self) -> &Trace {
        &self.calls.values().next().filter(|_| self.calls.len() == 1).unwrap_or(&self.call).trace
    }

    /// What an instance has made for others counts against their limits, so that they cannot kill it by hoarding.
    pub(crate) fn fit_handles(mut store: StoreContextMut<'_, Self>) {
        let instance = &store.data().instance;
        let limit =
            instance.definition.settings().limits.handles as usize + instance.objects.load(Relaxed) + SPARE_HANDLES;
        store.set_max_component_handles(limit);
    }
}

impl Drop for StoreData {
    fn drop(&mut self) {
        self.extensions.iter_mut().for_each(|(_, state)| state.close(&mut self.table));
    }
}
