//! What only a reload has: new versions, the switch to them, and the way back.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Pass, Replacement, Request, Step, Swap};
use crate::machine::job::Work;
use crate::machine::version::{Stage, StopCause, Version};
use crate::machine::{Action, Dependency, Draft, Entry, Machine, START, Ticket, Tree};
use crate::order::Order;
use crate::pool::VersionId;
use crate::{Error, ErrorKind, EventKind};

impl Machine {
    pub(in crate::machine) fn ask_to_reload(&mut self, ticket: Ticket, Draft { order, entries }: Draft) {
        let versions = entries.into_iter().zip(&order.names).map(|(entry, name)| {
            let Entry::New(id, options) = entry else { return None };
            self.versions.entry(id).insert_entry(Version::new(name, *options)).get_mut().order = Some(order.clone());
            Some(id)
        });
        let request = Request::Reload(order.clone(), versions.collect());
        let id = self.enqueue(request, Some(ticket));
        self.reloads.push_back(id);
    }

    pub(super) fn plan_reload(
        &self,
        swaps: &mut IndexMap<String, Swap>,
        order: &Arc<Order>,
        changes: &[Option<VersionId>],
    ) -> Result<Tree, Error> {
        let mut versions = Vec::new();
        for (name, new) in order.names.iter().zip(changes) {
            let old = self.tree.get(name);
            let missing = || format!("The component {name} is malformed: there is no running version to keep");
            versions.push(new.or(old).ok_or_else(|| Error::new(ErrorKind::Host, missing()))?);
            if let Some(id) = new {
                let stops_first = old.is_some() && self.versions[id].options.stop_first;
                swaps.insert(name.clone(), Swap { stops_first, ..Swap::new(old, *new) });
            }
        }
        let removed = self.tree.order.names.iter().filter(|name| !order.names.contains(*name));
        swaps.extend(removed.map(|name| (name.clone(), Swap::new(self.tree.get(name), None))));
        Ok(Tree { order: order.clone(), versions: versions.into() })
    }

    /// Keeps the reload that has begun from switching, and asks its starts to give up.
    pub(in crate::machine) fn interrupt_reload(&mut self, reason: &Error) {
        let Some(id) = self.reloads.front().copied() else { return };
        if let Some(Replacement { step: Step::Walking(..), error, .. }) = self.replacements.get_mut(&id) {
            error.get_or_insert_with(|| reason.clone());
            self.interrupt_jobs(reason, |_, job| job.scope.parent.0 == id && !matches!(job.work, Work::Retirement(_)));
            self.wake(id);
        }
    }

    /// Makes all the new versions serve, at one instant.
    pub(super) fn switch(&mut self, replacement: &mut Replacement) {
        let Some(next) = replacement.next.clone() else { return };
        self.release(replacement);
        self.tree = next;
        // Those that were only paused are no longer this reload's, and the next may replace them.
        replacement.swaps.retain(|_, swap| swap.old.is_none_or(|old| !self.is_in_tree(old)));
        let mut retiring = Vec::new();
        for (name, swap) in &replacement.swaps {
            let mut restarts = 0;
            if let Some(old) = swap.old {
                let tied = self.retiring_before(name, swap, Dependency::Keeps).collect();
                let version = self.edit(old);
                (version.tied, version.returning, version.order) = (tied, None, Some(replacement.order.clone()));
                if version.stage() == Stage::Serving && swap.new.is_some() {
                    version.enter(Stage::Retiring(StopCause::Replaced));
                }
                restarts = version.restarts;
                retiring.push(old);
            }
            if let Some(version) = swap.new.map(|new| self.edit(new)) {
                (version.paused, version.order, version.restarts) = (None, None, restarts);
            }
        }
        self.retiring.extend(retiring);
        self.actions.extend(replacement.ticket.map(Action::Commit));
        self.let_next_reload_begin();
    }

    /// Takes a reload while the system is down between two automatic restarts, and starts it without more delay.
    pub(super) fn switch_between_lives(&mut self, replacement: &mut Replacement) {
        self.switch(replacement);
        self.retiring.clone().into_iter().for_each(|old| self.destroy(old));
        self.answer(replacement);
        self.next.iter_mut().for_each(|next| next.due = self.now);
        self.wake(START);
    }

    fn let_next_reload_begin(&mut self) {
        self.reloads.retain(|other| *other != self.current);
        self.wake_replacements();
    }

    /// The new versions have stopped. Those that stopped first come back, unless the whole system is about to.
    pub(super) fn end_undo(&mut self, replacement: &mut Replacement) -> Step {
        self.release(replacement);
        let by_stop = replacement.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Abort);
        match &replacement.next {
            Some(Tree { order, .. }) if by_stop && self.is_stopping() && self.next.is_some() => {
                let versions = order.names.iter().map(|name| replacement.incoming(name)).collect();
                let request = Request::Reload(order.clone(), versions);
                for swap in replacement.swaps.drain(..).map(|(_, swap)| swap) {
                    self.disown(&swap);
                    swap.new.into_iter().for_each(|new| self.edit(new).paused = None);
                }
                replacement.error = None;
                Step::Waiting(request)
            }
            _ => {
                replacement.swaps.values().filter_map(|swap| swap.new).for_each(|new| self.destroy(new));
                self.let_next_reload_begin();
                replacement.walk(Pass::Resume)
            }
        }
    }

    /// Ends a replacement that has not begun.
    pub(super) fn refuse(&mut self, replacement: &mut Replacement, error: Error) {
        if let Step::Waiting(Request::Reload(_, versions)) = &replacement.step {
            versions.iter().flatten().for_each(|new| self.destroy(*new));
            self.let_next_reload_begin();
        }
        self.reply(replacement.ticket.take(), &Err(error));
    }

    pub(super) fn destroy(&mut self, id: VersionId) {
        if let Some(route) = self.versions.remove(&id).and_then(|mut version| version.new_route()) {
            self.act(Action::Route(id, route));
        }
        self.act(Action::Destroy(id));
        // Another version's retirement, or a replacement, may have been waiting for it.
        if self.retiring.remove(&id) && !(self.retiring.is_empty() && self.replacements.is_empty()) {
            self.wake_all();
        }
    }

    /// Tells whoever asked for the replacement how it went.
    pub(super) fn answer(&mut self, replacement: &mut Replacement) {
        let Some(ticket) = replacement.ticket.take() else { return };
        self.wake_replacements();
        let (duration, error) = (self.now - replacement.began, replacement.error.take());
        if replacement.next.is_none() {
            let error = error.or_else(|| self.why_not_restarted(replacement));
            return self.reply([ticket], &error.map_or(Ok(()), Err));
        }
        let has_culprit = replacement.swaps.values().any(|swap| swap.failure.is_some());
        for (name, swap) in replacement.swaps.iter().filter(|(_, swap)| swap.new.is_some()) {
            let event = match &error {
                None => swap.old.map(|_| EventKind::ComponentReloaded { duration }),
                Some(error) => (swap.failure.as_ref().or((!has_culprit).then_some(error)))
                    .map(|error| EventKind::ComponentReloadFailed { duration, error: error.clone() }),
            };
            self.actions.extend(event.map(|event| Action::Emit(name.clone(), event)));
        }
        self.reply([ticket], &error.map_or(Ok(()), Err));
    }
}
