//! The resources of other components that one instance holds.

use std::any::Any;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Weak};

use cotillion_lifecycle::pool::{Borrower, Pooled};
use cotillion_lifecycle::{Cause, Dependency, Error, ErrorKind};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::Wiring;
use super::object::Object;
use crate::instance::{CallContext, Holdings, StoreData};

/// Stands for an object in a holder's table, so it counts against `limits.handles` and ends with the holder.
/// One host type serves every linked resource, as the guest's own table keeps their types apart.
struct Held(Arc<Object>);

/// An object, and its place in the table at the time.
pub(super) type Noted = (u32, Weak<Object>);

/// What one call has done with objects.
#[derive(Default)]
struct ObjectUses {
    acquired: Vec<Noted>,
    /// Those that it used, and found to be gone.
    found_dead: Vec<Noted>,
}

fn notes(call: &mut CallContext) -> &mut ObjectUses {
    let holdings: &mut dyn Any = &mut **call.holdings.get_or_insert_with(|| Box::<ObjectUses>::default());
    holdings.downcast_mut().expect("only links keep holdings")
}

impl StoreData {
    pub(super) fn hold(&mut self, object: Arc<Object>) -> Result<u32> {
        if let Some(reservation) = &object.reservation {
            *self.held.entry(reservation.id).or_default() += 1;
        }
        Ok(self.table.push(Held(object))?.rep())
    }

    /// [`hold`](Self::hold), for an object that the instance owns and may keep.
    pub(super) fn acquire(&mut self, object: Arc<Object>, call: &mut CallContext) -> Result<u32> {
        let rep = self.hold(object.clone())?;
        if object.name.is_some() {
            return Ok(rep);
        }
        // No end of a call will show whether a background task keeps it, but a reservation is meant to be brief.
        if call.task == 0 && object.reservation.is_none() {
            self.keep(&object);
        } else {
            object.lend_to(Some(self.borrower(call)));
            self.instance.outer_context().tie_to(object.home.name(), Dependency::Borrows);
        }
        if call.task != 0 {
            self.note(&mut notes(call).acquired, (rep, Arc::downgrade(&object)));
        }
        Ok(rep)
    }

    fn keep(&self, object: &Object) {
        if object.is_native() {
            // Any of its calls may finish a transaction, and a drain of its home waits for that.
            object.lend_to((!object.is_gone()).then_some(Borrower { instance: self.instance.id, task: None }));
            return;
        }
        // An instance that is made for one request keeps nothing beyond it.
        if !self.instance.definition.kind().is_per_request() {
            Wiring::of(&self.instance.definition).keeps.lock().insert(object.home.name().to_owned());
            self.instance.outer_context().tie_to(object.home.name(), Dependency::Keeps);
            object.lend_to(None);
        }
    }

    pub(super) fn object(&self, rep: u32) -> Result<Arc<Object>> {
        Ok(self.table.get(&Resource::<Held>::new_borrow(rep))?.0.clone())
    }

    pub(super) fn release(&mut self, rep: u32) -> Result<Arc<Object>> {
        let Held(object) = self.table.delete(Resource::<Held>::new_own(rep))?;
        if let Some(Entry::Occupied(mut count)) = object.reservation.as_ref().map(|it| self.held.entry(it.id)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Ok(object)
    }

    pub(super) fn note_dead(&self, call: &mut CallContext, object: Noted) {
        self.note(&mut notes(call).found_dead, object);
    }

    /// Adds to a list, which is kept in proportion to the objects still held however long the call is.
    fn note(&self, list: &mut Vec<Noted>, object: Noted) {
        if list.len() == list.capacity() {
            list.retain(|object| self.still_held(object).is_some());
            list.sort_unstable_by_key(|(rep, _)| *rep);
            list.dedup_by_key(|(rep, _)| *rep);
            list.reserve(list.len());
        }
        list.push(object);
    }

    fn still_held(&self, (rep, object): &Noted) -> Option<Arc<Object>> {
        self.object(*rep).ok().filter(|held| Arc::as_ptr(held) == object.as_ptr())
    }
}

impl Holdings for ObjectUses {
    fn settle(&mut self, store: &StoreData) {
        self.acquired.iter().filter_map(|object| store.still_held(object)).for_each(|object| store.keep(&object));
        let (instance, dead) = (&store.instance, self.found_dead.iter().find_map(|object| store.still_held(object)));
        // It would fail in the same way at every call, so it is replaced.
        if let Some(object) = dead.filter(|it| !it.is_native() && !instance.definition.kind().is_per_request()) {
            let (holder, home) = (instance.name(), object.home.name());
            let message = format!("The component {holder} holds a resource of {home} that is gone");
            instance.pool().close(instance);
            instance.context.report(Error::new(ErrorKind::Host, message), Cause::Stale);
        }
    }
}
