//! Replacing an instance that still works, with no gap: its successor starts in the twin slot, and then it drains.

use super::Request;
use crate::machine::version::{InstanceState, Renewal, Slot, Stage, Version};
use crate::machine::{Action, Dependency, InstanceId, Machine};
use crate::pool::VersionId;

impl Machine {
    pub(in crate::machine) fn renew(&mut self, id: InstanceId) {
        let may_begin = self.instance(id).is_some_and(|it| it.is_serving() && it.renewal != Some(Renewal::Begun));
        let version = &self.versions[&id.version];
        let is_leaving = self.is_stopping() || version.stage() != Stage::Serving || !self.is_in_tree(id.version);
        if !may_begin || is_leaving || version.has_successor_for(id.index) {
            return;
        }
        let keeps = |other: &Version| other.dependencies.get(&version.name) == Some(&Dependency::Keeps);
        // It cannot run beside a successor, or others must stop before it does. A restart sees to both.
        if version.options.stop_first || self.versions.values().any(keeps) {
            self.enqueue(Request::Restart(version.name.clone()), None);
            let instances = self.edit(id.version).slots.iter_mut().filter_map(|slot| slot.instance.as_mut());
            return instances.for_each(|instance| instance.renewal = Some(Renewal::Begun));
        }
        let (twin, version) = (version.twin_of(id.index), self.edit(id.version));
        version.slots.resize_with(2 * version.options.instances as usize, Slot::default);
        let is_free = matches!(version.slots[twin as usize], Slot { instance: None, repair: None });
        let renewal = if is_free { Renewal::Begun } else { Renewal::Wanted };
        self.instance(id).into_iter().for_each(|instance| instance.renewal = Some(renewal));
        if is_free {
            self.repair(InstanceId { index: twin, ..id }, None, false);
        }
    }

    /// `successor` has begun to serve.
    pub(in crate::machine) fn recall_predecessor(&mut self, successor: InstanceId) {
        if let Some(id) = self.versions[&successor.version].serving_twin(successor.index).map(|it| it.id) {
            self.set_state(id, InstanceState::Draining);
            self.act(Action::Close(id));
            self.dismiss(id);
        }
    }

    /// A slot is free again, which the instance in its twin may have been waiting for.
    pub(super) fn slot_freed(&mut self, version: VersionId, index: u32) {
        let twin = self.versions[&version].serving_twin(index);
        if let Some(id) = twin.filter(|it| it.renewal == Some(Renewal::Wanted)).map(|it| it.id) {
            self.renew(id);
        }
    }
}
