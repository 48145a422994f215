//! Working out what a crash, a restart or a reload must touch, and when it may begin.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};

use super::{Pass, Replacement, Step, Swap};
use crate::machine::job::Outcome;
use crate::machine::version::{Stage, Version};
use crate::machine::{Dependency, InstanceId, Machine, Phase, Ticket, not_running};
use crate::order::{Direction, Node, Order, Walk};
use crate::pool::{OperationId, VersionId};
use crate::{Error, ErrorKind, OnFailure};

pub(in crate::machine) enum Request {
    /// The new version at each position of an order, or `None` to keep the one that is there.
    Reload(Arc<Order>, Vec<Option<VersionId>>),
    Restart(String),
    /// Restart those that depend on the component of this name.
    RestartDependents(String),
}

type Swaps = IndexMap<String, Swap>;

fn alone(name: &str) -> Arc<Order> {
    Arc::new(Order::new(Node::One(0), IndexSet::from([name.to_owned()])))
}

impl Machine {
    pub(in crate::machine) fn ask_to_restart_component(&mut self, ticket: Ticket, name: String) {
        self.enqueue(Request::Restart(name), Some(ticket));
    }

    /// Replaces one instance. It waits for no other operation, so if one holds a dependent, the dependents follow later.
    pub(in crate::machine) fn repair(
        &mut self,
        instance: InstanceId,
        backoff: Option<Duration>,
        with_dependents: bool,
    ) -> OperationId {
        let (id, name) = (self.operation_id(), self.versions[&instance.version].name.clone());
        let mut replacement = self.new_replacement(Request::Restart(name.clone()), None);
        // The dependents are on their way down already if another instance has failed, and wait for every repair.
        if with_dependents && !self.versions[&instance.version].is_being_repaired() {
            self.add_dependents(&mut replacement.swaps, Some(&name));
            if !self.may_begin(&replacement.swaps) {
                replacement.swaps.clear();
                self.enqueue(Request::RestartDependents(name.clone()), None);
            }
        }
        self.take_hold(id, &replacement.swaps, true);
        let version = self.edit(instance.version);
        version.slots[instance.index as usize].repair = Some(id);
        version.blocked_repairs += u32::from(!replacement.swaps.is_empty());
        if replacement.swaps.is_empty() {
            // The cost of a crash does not grow with the size of the system.
            replacement.order = alone(&name);
        }
        let backoff = backoff.map(|delay| (delay, self.now));
        replacement
            .swaps
            .insert(name, Swap { index: Some(instance.index), backoff, ..Swap::restart(instance.version) });
        replacement.step = replacement.walk(Pass::Clear);
        self.replacements.insert(id, replacement);
        self.wake(id);
        id
    }

    /// Takes over the first start of a component that the system has gone on without: its job, or why it failed.
    pub(in crate::machine) fn adopt(&mut self, version: VersionId, launch: Result<OperationId, Error>) {
        let (id, name) = (self.operation_id(), self.versions[&version].name.clone());
        let mut replacement = self.new_replacement(Request::Restart(name.clone()), None);
        replacement.order = alone(&name);
        replacement.swaps.insert(name, Swap::restart(version));
        self.take_hold(id, &replacement.swaps, true);
        let mut walk = Walk::new(&replacement.order.root, Direction::Start);
        walk.next(false, false);
        replacement.step = Step::Walking(Pass::Resume, Box::new(walk));
        self.edit(version).is_late = launch.is_ok();
        match launch {
            Ok(job) => {
                self.jobs.entry(job).and_modify(|job| job.scope.parent = (id, 0));
                self.wake(job);
            }
            Err(error) => self.inboxes.entry(id).or_default().push_back((0, Outcome::Failed(error))),
        }
        self.replacements.insert(id, replacement);
        self.wake(id);
    }

    /// Stops an instance for good: it is a repair that never starts another.
    pub(in crate::machine) fn dismiss(&mut self, instance: InstanceId) {
        let id = self.repair(instance, None, false);
        self.replacements.entry(id).and_modify(|it| it.swaps[0].new = None);
    }

    /// Returns `None` to wait, and `Some(None)` if the replacement has ended without beginning.
    pub(super) fn try_to_begin(&mut self, replacement: &mut Replacement) -> Option<Option<Step>> {
        let Step::Waiting(request) = &replacement.step else { return None };
        let is_reload = matches!(request, Request::Reload(..));
        // A reload may be just what a system that keeps restarting needs.
        let is_between_lives = is_reload && self.next.is_some();
        let planned = match self.phase {
            _ if is_reload && self.reloads.front() != Some(&self.current) => return None,
            Phase::Running => self.plan(request),
            Phase::Stopped if is_between_lives => self.plan(request),
            Phase::Starting => return None,
            _ if is_between_lives => return None,
            _ => Err(not_running()),
        };
        (replacement.swaps, replacement.next) = match planned {
            Ok((swaps, next)) if self.may_begin(&swaps) => (swaps, next),
            Ok(_) => return None,
            Err(error) => {
                self.refuse(replacement, error);
                return Some(None);
            }
        };
        (replacement.order, replacement.began) = (self.tree.order.clone(), self.now);
        if self.phase == Phase::Stopped {
            self.switch_between_lives(replacement);
            return Some(None);
        }
        if let Request::Restart(name) = request
            && let Some(version) = self.tree.get(name)
        {
            self.edit(version).failures.forget();
        }
        self.take_hold(self.current, &replacement.swaps, !is_reload);
        Some(Some(replacement.walk(if is_reload { Pass::Early } else { Pass::Clear })))
    }

    fn plan(&self, request: &Request) -> Result<(Swaps, Option<crate::machine::Tree>), Error> {
        let mut swaps = Swaps::new();
        match request {
            Request::Reload(order, versions) => {
                let next = self.plan_reload(&mut swaps, order, versions)?;
                self.add_dependents(&mut swaps, None);
                self.add_pauses(&mut swaps, order);
                return Ok((swaps, Some(next)));
            }
            Request::RestartDependents(name) => self.add_dependents(&mut swaps, Some(name)),
            Request::Restart(name) => {
                let unknown = || Error::new(ErrorKind::Host, format!("There is no component {name}"));
                let version = self.tree.get(name).ok_or_else(unknown)?;
                swaps.insert(name.clone(), Swap::restart(version));
                let takes_dependents = self.versions[&version].options.on_failure == OnFailure::RestartDependents;
                self.add_dependents(&mut swaps, takes_dependents.then_some(name));
            }
        }
        self.add_pauses(&mut swaps, &self.tree.order);
        Ok((swaps, None))
    }

    /// The versions of the tree in declared order, each with what it depends on and still sees.
    fn dependencies(&self) -> impl DoubleEndedIterator<Item = (VersionId, &Version, Vec<(&str, Dependency)>)> {
        self.tree.versions.iter().map(|id| {
            let version = &self.versions[id];
            let seen = version.dependencies.iter().filter(|(name, _)| self.tree.order.sees(&version.name, name));
            (*id, version, seen.map(|(name, how)| (name.as_str(), *how)).collect())
        })
    }

    /// Has those stop first that could not work without a version that does, and all that depend on `root`.
    fn add_dependents(&self, swaps: &mut Swaps, root: Option<&str>) {
        let is_reload = swaps.values().any(|swap| swap.old != swap.new);
        let mut affected: HashSet<_> = root.into_iter().collect();
        for (id, version, dependencies) in self.dependencies() {
            let is_tied = |(name, how): &(&str, Dependency)| {
                let Some(Swap { stops_first: true, new, .. }) = swaps.get(*name) else { return false };
                *how == Dependency::Keeps || new.is_none_or(|new| self.versions[&new].options.excluded.contains(&id))
            };
            let is_affected = dependencies.iter().any(|(name, _)| affected.contains(name));
            affected.extend(is_affected.then_some(version.name.as_str()));
            // One that is waiting to start again will wait for this replacement by itself.
            let is_in_service = version.stage() != Stage::Stopped || version.lock.is_some();
            if !is_affected && !dependencies.iter().any(is_tied) {
                continue;
            } else if let Some(swap) = swaps.get_mut(&version.name) {
                swap.stops_first = true;
            } else if !is_reload && is_in_service {
                swaps.insert(version.name.clone(), Swap::restart(id));
            }
        }
    }

    /// While a version is stopped, a call to it waits inside its caller and takes up an instance there. This pauses
    /// the callers in which that would hold up the replacement itself.
    fn add_pauses(&self, swaps: &mut Swaps, next: &Order) {
        let mut closed: HashSet<_> =
            swaps.iter().filter(|(_, it)| it.stops_first).map(|(name, _)| name.clone()).collect();
        let mut callers = Vec::new();
        for (name, swap) in swaps.iter_mut().filter(|(_, swap)| swap.old != swap.new) {
            swap.is_early = !swap.stops_first && !closed.iter().any(|earlier| next.sees(name, earlier));
            callers.extend(swap.new.filter(|_| !swap.is_early).map(|new| &self.versions[&new]));
        }
        let mut blocked = closed.clone();
        for (_, version, dependencies) in self.dependencies() {
            blocked.extend(dependencies.iter().any(|(name, _)| blocked.contains(*name)).then(|| version.name.clone()));
        }
        // The new versions need a free instance of each unchanged component that they may call through.
        let mut needed = HashSet::new();
        for (_, Version { name, options, .. }, dependencies) in self.dependencies().rev() {
            let may_call = |caller: &&Version| {
                next.sees(&caller.name, name) && caller.options.uses.as_ref().is_none_or(|uses| uses.contains(name))
            };
            let is_unchanged = blocked.contains(name) && !swaps.contains_key(name);
            if is_unchanged && (needed.contains(name.as_str()) || options.is_callable && callers.iter().any(may_call)) {
                needed.extend(dependencies.iter().map(|(name, _)| *name).chain([name.as_str()]));
            }
        }
        for (id, version, dependencies) in self.dependencies() {
            // A version that closes waits for its resources, whose holder must not be waiting for another that has.
            let waits = dependencies.iter().filter(|(name, _)| blocked.contains(*name)).count();
            let closest = if waits > 1 { Dependency::Borrows } else { Dependency::Keeps };
            let holds_up = dependencies.iter().any(|(name, how)| closed.contains(*name) && *how >= closest);
            let is_needed = waits > 0 && needed.contains(version.name.as_str()) && !swaps.contains_key(&version.name);
            if (holds_up || is_needed) && closed.insert(version.name.clone()) {
                swaps.entry(version.name.clone()).or_insert(Swap::new(Some(id), None)).pauses = true;
            }
        }
    }

    /// The versions that earlier reloads have replaced, and that must stop before the old version of `swap` does:
    /// those that its successor could not serve or run beside, and those tied to it at least as closely as `closest`.
    pub(super) fn retiring_before(
        &self,
        name: &str,
        swap: &Swap,
        closest: Dependency,
    ) -> impl Iterator<Item = VersionId> {
        let new = swap.new.map(|new| &self.versions[&new].options);
        let is_tied = move |(id, version): &(&VersionId, &Version)| match (version.dependencies.get(name), new) {
            _ if version.name == name => new.is_some_and(|new| new.stop_first),
            (Some(how), Some(new)) => *how >= closest || new.excluded.contains(id),
            (dependency, _) => dependency.is_some(),
        };
        self.retiring.iter().map(|id| (id, &self.versions[id])).filter(is_tied).map(|(id, _)| *id)
    }

    /// Whether a reload that has yet to switch has a new version that may call this component.
    fn is_needed_by_reload(&self, name: &str) -> bool {
        let reload = self.reloads.front().and_then(|id| self.replacements.get(id));
        let Some(Replacement { swaps, next: Some(next), .. }) = reload else { return false };
        swaps.values().filter_map(|swap| self.versions.get(&swap.new?)).any(|new| {
            next.order.sees(&new.name, name) && new.options.uses.as_ref().is_none_or(|uses| uses.contains(name))
        })
    }

    fn may_begin(&self, swaps: &Swaps) -> bool {
        let is_free = |swap: &Swap| swap.old.is_none_or(|old| !self.is_held(old));
        let is_needed = |name, swap| {
            self.retiring_before(name, swap, Dependency::Borrows).next().is_some() || self.is_needed_by_reload(name)
        };
        swaps.iter().all(|(name, swap)| is_free(swap) && !((swap.stops_first || swap.pauses) && is_needed(name, swap)))
    }

    fn take_hold(&mut self, id: OperationId, swaps: &Swaps, will_restart: bool) {
        for (old, stops_first) in swaps.values().filter_map(|swap| Some((swap.old?, swap.stops_first))) {
            let version = self.edit(old);
            version.lock = Some(id);
            version.returning = (will_restart && stops_first).then_some(id).or(version.returning);
        }
    }
}
