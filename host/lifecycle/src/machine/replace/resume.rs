//! Starting again what a replacement has stopped, for as long as that takes.

use std::time::Duration;

use super::{Pass, Replacement, Step, Swap};
use crate::machine::job::Outcome;
use crate::machine::version::{InstanceState, Stage, Version};
use crate::machine::{Effect, Machine, Phase, Time};
use crate::pool::VersionId;
use crate::{Error, ErrorKind, OnFailure};

/// While the system drains, a component that is needed cannot wait out a long backoff.
const LONGEST_BACKOFF_IN_A_DRAIN: Duration = Duration::from_secs(1);

impl Machine {
    /// Whether it is still for the current replacement to start the old version again. Another may have taken that over.
    pub(super) fn owns(&self, swap: &Swap) -> bool {
        let owner =
            |version: &Version| swap.index.map_or(version.returning, |index| version.slots[index as usize].repair);
        swap.old.and_then(|old| self.versions.get(&old)).is_some_and(|version| owner(version) == Some(self.current))
    }

    pub(super) fn disown(&mut self, swap: &Swap) {
        if let Some(old) = swap.old.filter(|_| self.owns(swap)) {
            let version = self.edit(old);
            *swap.index.map_or(&mut version.returning, |index| &mut version.slots[index as usize].repair) = None;
            swap.index.into_iter().for_each(|index| self.slot_freed(old, index));
            self.wake_replacements();
        }
    }

    /// Whether a version that has not failed must come back even in a stop, since a later one may need it to stop well.
    fn is_owed(&self, swap: &Swap) -> bool {
        let is_sound = swap.index.is_none() && swap.backoff.is_none() && self.cut.is_none();
        is_sound && swap.old.is_some_and(|old| self.has_running_dependents(old))
    }

    pub(in crate::machine) fn has_running_dependents(&self, id: VersionId) -> bool {
        let Some(provider) = self.versions.get(&id) else { return false };
        let mut needed = Vec::from_iter(self.retiring.iter().map(|id| &self.versions[id]));
        for version in self.tree.versions.iter().rev().map(|id| &self.versions[id]) {
            let is_needed = || needed.iter().any(|later| later.dependencies.contains_key(&version.name));
            if version.name == provider.name {
                return is_needed();
            } else if version.stage() != Stage::Stopped || version.returning.is_some() && is_needed() {
                needed.push(version);
            }
        }
        false
    }

    /// Whether the old version may start again now.
    pub(super) fn is_due(&mut self, swap: &Swap) -> bool {
        let longest = if self.is_stopping() { LONGEST_BACKOFF_IN_A_DRAIN } else { Duration::MAX };
        let is_needed = match self.phase {
            Phase::Starting | Phase::Running => true,
            _ if self.is_owed(swap) => true,
            // A stop abandons nobody, but is not held up for a component that nobody is waiting for.
            Phase::Draining => {
                swap.index.is_some() && swap.backoff.is_none() || self.is_flip_window_ahead() || self.is_awaited
            }
            _ => false,
        };
        let Some(version) = swap.old.filter(|_| is_needed && self.owns(swap)).map(|old| &self.versions[&old]) else {
            return false;
        };
        let is_recovering = |name: &String| {
            self.tree.order.sees(&version.name, name)
                && self.tree.get(name).is_some_and(|it| self.versions[&it].is_recovering())
        };
        let is_free = version.lock.is_none_or(|lock| lock == self.current);
        // Only a renewal can afford to wait for other operations, and for what its start would call.
        let is_urgent = swap.index.is_some_and(|index| version.serving_twin(index).is_none());
        (is_urgent || is_free && !version.dependencies.keys().any(is_recovering))
            && swap.backoff.is_none_or(|(delay, began)| self.reached(began + delay.min(longest)))
    }

    /// Returns `None` to wait, and `Some(None)` when nothing is left to start.
    pub(super) fn try_to_resume(&mut self, replacement: &mut Replacement) -> Option<Option<Step>> {
        if self.phase == Phase::Stopping {
            for swap in replacement.swaps.values() {
                if !self.is_owed(swap) {
                    self.disown(swap);
                }
            }
        }
        if replacement.ticket.is_some() && (replacement.error.is_some() || !self.will_resume_soon(replacement)) {
            self.answer(replacement);
        }
        let Replacement { swaps, demand, ticket, .. } = replacement;
        if ticket.is_none() {
            swaps.retain(|_, swap| self.owns(swap));
        }
        match *demand {
            _ if swaps.is_empty() => return Some(None),
            None if self.is_stopping() => {
                *demand = Some(self.run(Effect::Wanted(swaps.values().filter_map(|it| it.old).collect())))
            }
            Some(ticket) if self.result_of(ticket).is_some() => {
                self.is_awaited = true;
                self.wake_replacements();
            }
            _ => {}
        }
        swaps.values().any(|swap| self.is_due(swap)).then(|| Some(replacement.walk(Pass::Resume)))
    }

    /// Whether all that it waits for is another operation, so that whoever asked for it may as well wait too.
    fn will_resume_soon(&mut self, replacement: &Replacement) -> bool {
        let waits = |swap: &Swap| {
            let dependencies = swap
                .old
                .filter(|_| self.owns(swap))
                .into_iter()
                .flat_map(|old| self.versions[&old].dependencies.keys());
            dependencies.filter_map(|name| self.tree.get(name)).any(|id| self.is_held(id))
        };
        replacement.swaps.values().any(waits) || replacement.swaps.values().any(|swap| self.is_due(swap))
    }

    /// Whether another operation has the version, is stopping an instance of it, or is about to start it again for
    /// somebody who is waiting.
    pub(super) fn is_held(&self, id: VersionId) -> bool {
        let Version { lock, returning, slots, .. } = &self.versions[&id];
        let mut repairs = slots.iter().filter(|slot| slot.repair.is_some()).filter_map(|slot| slot.instance.as_ref());
        lock.is_some()
            || repairs.any(|it| matches!(it.state, InstanceState::Stopping))
            || returning.and_then(|by| self.replacements.get(&by)).is_some_and(|it| it.ticket.is_some())
    }

    /// Takes the outcome of a start, and returns its error.
    pub(super) fn resumed(&mut self, swap: &mut Swap, outcome: Outcome, began: Time) -> Option<Error> {
        let version = swap.old?;
        let is_first = std::mem::take(&mut self.edit(version).is_late);
        let error = match outcome {
            Outcome::Done if is_first => return None,
            Outcome::Done => {
                self.record_restart(version, began);
                return None;
            }
            Outcome::Aborted => {
                self.disown(swap);
                return None;
            }
            Outcome::Failed(error) => error,
        };
        let mut policy = self.versions[&version].options.on_failure;
        if swap.index.is_some() {
            self.record_failure(version, error.clone());
            policy = OnFailure::Restart;
        }
        let tries_again = self.owns(swap) && !self.is_stopping();
        let counts = tries_again && !matches!(policy, OnFailure::Ignore | OnFailure::Exit);
        let delay = counts.then(|| self.count_failure(version, swap.index.unwrap_or(0), Duration::ZERO)).flatten();
        swap.backoff = delay.filter(|_| policy != OnFailure::RestartSystem).map(|delay| (delay, self.now));
        if swap.backoff.is_none() {
            self.disown(swap);
        }
        match (policy, delay) {
            _ if !tries_again => {}
            (OnFailure::Exit, _) => self.exit_for(version, error.clone()),
            (OnFailure::RestartSystem, Some(delay)) => self.restart_system(self.versions[&version].name.clone(), delay),
            (_, None) if counts => self.give_up(version, &error),
            _ => {}
        }
        Some(error)
    }

    /// The error of a restart whose component has not failed, but is not up either.
    pub(super) fn why_not_restarted(&self, replacement: &Replacement) -> Option<Error> {
        let (name, swap) = replacement.swaps.first()?;
        if self.versions.get(&swap.old?).is_none_or(|version| version.stage() == Stage::Serving) {
            None
        } else if self.is_stopping() {
            Some(Error::new(ErrorKind::Abort, "The system is stopping"))
        } else {
            Some(Error::new(
                ErrorKind::Host,
                format!("The component {name} will start once those that it depends on have"),
            ))
        }
    }
}
