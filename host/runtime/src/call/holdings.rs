//! The resources of other components that one instance holds.

use std::collections::btree_map::Entry;
use std::sync::{Arc, Weak};

use cotillion_lifecycle::{Cause, Error, ErrorKind};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{Caller, Object};
use crate::instance::{Errand, State};

/// Stands for an object in a holder's table, so it counts against `limits.handles` and ends with the holder.
/// One host type serves every linked resource, as the guest's own table keeps their types apart.
struct Held(Arc<Object>);

impl State {
    /// What a call that this instance makes now brings with it.
    pub fn caller(&self, errand: &Errand) -> Caller {
        // An async instance's other tasks can end its reservations while this one waits.
        let chain = match self.claims.is_empty() || self.instance.version.program.is_async {
            true => errand.chain.clone(),
            false => errand.chain.iter().chain(self.claims.keys()).copied().collect(),
        };
        Caller {
            trace: errand.trace.clone(),
            chain,
            message_limit: Some(self.instance.version.settings.limits.message),
        }
    }

    pub(super) fn hold(&mut self, object: Arc<Object>) -> Result<u32> {
        if let Some(claim) = &object.claim {
            *self.claims.entry(claim.id).or_default() += 1;
        }
        Ok(self.sandbox.table.push(Held(object))?.rep())
    }

    /// [`hold`](Self::hold), for an object that the instance owns and may keep.
    pub(super) fn acquire(&mut self, object: Arc<Object>, errand: &mut Errand) -> Result<u32> {
        let weak = Arc::downgrade(&object);
        let rep = self.hold(object)?;
        self.note(&mut errand.proxies().acquired, (rep, weak));
        Ok(rep)
    }

    pub(super) fn held(&self, rep: u32) -> Result<Arc<Object>> {
        Ok(self.sandbox.table.get(&Resource::<Held>::new_borrow(rep))?.0.clone())
    }

    pub(super) fn release(&mut self, rep: u32) -> Result<Arc<Object>> {
        let Held(object) = self.sandbox.table.delete(Resource::<Held>::new_own(rep))?;
        if let Some(Entry::Occupied(mut count)) = object.claim.as_ref().map(|claim| self.claims.entry(claim.id)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Ok(object)
    }

    /// Adds to a list of proxies, which is kept in proportion to those still held however long the call is.
    pub(super) fn note(&self, list: &mut Vec<(u32, Weak<Object>)>, proxy: (u32, Weak<Object>)) {
        if list.len() == list.capacity() {
            list.retain(|proxy| self.still_held(proxy).is_some());
            list.sort_unstable_by_key(|(rep, _)| *rep);
            list.dedup_by_key(|(rep, _)| *rep);
            list.reserve(list.len());
        }
        list.push(proxy);
    }

    fn still_held(&self, (rep, object): &(u32, Weak<Object>)) -> Option<Arc<Object>> {
        self.held(*rep).ok().filter(|held| Arc::as_ptr(held) == object.as_ptr())
    }

    /// At the end of a call, takes note of what the instance has kept.
    pub fn settle(&mut self, errand: &mut Errand) {
        if let Some(background) = self.errand.proxies.as_mut().filter(|it| !it.found_dead.is_empty()) {
            errand.proxies().found_dead.append(&mut background.found_dead);
        }
        let Some(proxies) = &errand.proxies else { return };
        let instance = &self.instance;
        if instance.version.kind == crate::Kind::Handler {
            return;
        }
        for object in proxies.acquired.iter().filter_map(|proxy| self.still_held(proxy)) {
            object.end_loan();
            instance.version.keeps_resources_of.lock().insert(object.home.name().to_owned());
        }
        // Rule 28.
        if let Some(object) = proxies.found_dead.iter().find_map(|proxy| self.still_held(proxy)) {
            let message = format!(
                "The component {} holds a resource of an instance of {} that has ended",
                instance.name(),
                object.home.name()
            );
            instance.version.pool.set_open(instance, false);
            instance.context.report(Error::new(ErrorKind::Host, message), Cause::Stale);
        }
    }
}
