//! The one procedure by which anything in a running system is replaced.
//!
//! A crash, a restart and a reload each give it a list of [`Swap`]s. It then walks the order several times:
//!
//! ```text
//! a reload    Early ──▶ Clear ──▶ Late ──▶ the switch ──▶ Retire
//!               └─────────┴─────────┴─ failure ─▶ Undo ─┐
//!                                                       ▼
//! a crash or a restart                     Clear ──▶ Resume ◀──▶ a backoff
//! ```
//!
//! To [renew](renew) an instance is two of the second kind: one fills an empty slot, and the other empties the old one.

mod plan;
mod reload;
mod renew;
mod resume;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

pub(super) use self::plan::Request;
use super::job::{Outcome, Work};
use super::version::{Stage, StopCause};
use super::{Effect, Machine, STOP, Ticket, Time, Tree};
use crate::Error;
use crate::order::{Direction, Failure, Next, Order, Walk};
use crate::pool::{OperationId, VersionId};

pub(super) struct Replacement {
    step: Step,
    /// By the name of the component.
    swaps: IndexMap<String, Swap>,
    /// The order in which the old versions stop.
    order: Arc<Order>,
    /// For a reload, what takes the place of the tree.
    next: Option<Tree>,
    /// Who asked for it, until they have their answer.
    ticket: Option<Ticket>,
    began: Time,
    /// Why it has failed, or must not switch.
    error: Option<Error>,
    /// In the system's drain, the wait for a caller who needs what it has stopped.
    demand: Option<Ticket>,
}

/// What happens to one component.
struct Swap {
    /// `None` for a component that is added.
    old: Option<VersionId>,
    /// `None` for one that is removed, or only paused. For a restart it is the old version again.
    new: Option<VersionId>,
    /// One instance, or with `None` the whole version.
    index: Option<u32>,
    /// The old version stops before the new one starts.
    stops_first: bool,
    /// The old version runs on, but its callers wait, so that none is stuck in it while what it calls is down.
    pauses: bool,
    /// The new version starts before anything stops.
    is_early: bool,
    /// The wait before the start, if it follows a failure that was counted, and when that wait began.
    backoff: Option<(Duration, Time)>,
    /// Why the new version did not start.
    failure: Option<Error>,
}

enum Step {
    /// It holds nothing, and waits until no other operation holds what it would touch.
    Waiting(Request),
    Walking(Pass, Box<Walk>),
    /// It holds nothing, and waits until something that it stopped may start again.
    Backoff,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// Starts the new versions that need nothing to stop first.
    Early,
    /// Stops or pauses, in reverse, what must be out of the way.
    Clear,
    /// Starts the other new versions.
    Late,
    /// Stops the old versions, in reverse.
    Retire,
    /// Stops the new versions, in reverse.
    Undo,
    /// Starts again what was stopped. Each serves as soon as it is up.
    Resume,
}

impl Swap {
    fn new(old: Option<VersionId>, new: Option<VersionId>) -> Self {
        Self { old, new, index: None, stops_first: false, pauses: false, is_early: false, backoff: None, failure: None }
    }

    fn restart(version: VersionId) -> Self {
        Self { stops_first: true, ..Self::new(Some(version), Some(version)) }
    }
}

impl Replacement {
    pub fn incoming(&self, name: &str) -> Option<VersionId> {
        self.swaps.get(name)?.new
    }

    fn order_of(&self, pass: Pass) -> Arc<Order> {
        match (&self.next, pass) {
            (Some(next), Pass::Early | Pass::Late | Pass::Undo) => next.order.clone(),
            _ => self.order.clone(),
        }
    }

    fn walk(&self, pass: Pass) -> Step {
        let is_stop = matches!(pass, Pass::Clear | Pass::Retire | Pass::Undo);
        let walk = Walk::new(&self.order_of(pass).root, if is_stop { Direction::Stop } else { Direction::Start });
        Step::Walking(pass, Box::new(walk))
    }
}

impl Machine {
    fn enqueue(&mut self, request: Request, ticket: Option<Ticket>) -> OperationId {
        let (id, replacement) = (self.operation_id(), self.new_replacement(request, ticket));
        self.replacements.insert(id, replacement);
        self.wake(id);
        id
    }

    fn new_replacement(&self, request: Request, ticket: Option<Ticket>) -> Replacement {
        let (step, swaps, order) = (Step::Waiting(request), IndexMap::new(), self.tree.order.clone());
        Replacement { step, swaps, order, next: None, ticket, began: self.now, error: None, demand: None }
    }

    /// Whether any has begun and not ended.
    pub(super) fn is_replacing(&self) -> bool {
        self.replacements.values().any(|replacement| !matches!(replacement.step, Step::Waiting(_)))
    }

    pub(super) fn advance_replacement(&mut self, id: OperationId) {
        let Some(mut replacement) = self.replacements.remove(&id) else { return };
        loop {
            let next = match replacement.step {
                Step::Waiting(_) => self.try_to_begin(&mut replacement),
                Step::Walking(pass, _) => self.walk(&mut replacement).map(|()| self.end_pass(&mut replacement, pass)),
                Step::Backoff => self.try_to_resume(&mut replacement),
            };
            match next {
                None => {
                    self.replacements.insert(id, replacement);
                    return;
                }
                Some(None) => break,
                Some(Some(step)) => replacement.step = step,
            }
            self.woken.extend(self.is_stopping().then_some(STOP));
        }
        if let Some(ticket) = replacement.demand {
            self.cancel(ticket);
        }
        // Waking itself drops its timer.
        self.woken.extend([id].into_iter().chain(self.is_stopping().then_some(STOP)));
    }

    /// Returns `Some` when the walk is over.
    fn walk(&mut self, replacement: &mut Replacement) -> Option<()> {
        let Step::Walking(pass, mut walk) = std::mem::replace(&mut replacement.step, Step::Backoff) else {
            return None;
        };
        let order = replacement.order_of(pass);
        for (position, outcome) in self.ended_jobs() {
            let name = &order.names[position];
            let (swap, began) = (&mut replacement.swaps[name], replacement.began);
            let error = match (pass, outcome) {
                (Pass::Resume, outcome) => self.resumed(swap, outcome, began),
                (Pass::Early | Pass::Late, Outcome::Failed(error)) => Some(swap.failure.insert(error).clone()),
                (Pass::Retire, _) => {
                    swap.old.into_iter().for_each(|old| self.destroy(old));
                    None
                }
                _ => None,
            };
            let halts = pass != Pass::Resume;
            walk.finish(position, error.map(|error| Failure { names: vec![name.clone()], error, halts }));
        }
        let is_before_switch = replacement.next.is_some() && matches!(pass, Pass::Early | Pass::Clear | Pass::Late);
        while let Some(next) = walk.next(is_before_switch && replacement.error.is_some(), false) {
            if let Next::Visit(position) = next
                && self.visit(replacement, pass, &order.names[position], position).is_none()
            {
                walk.finish(position, None);
            }
        }
        let outcome = walk.outcome();
        replacement.step = Step::Walking(pass, walk);
        let (failure, _) = outcome?;
        replacement.error = replacement.error.take().or(failure.map(|failure| failure.error));
        Some(())
    }

    /// Returns `Some` if it has begun a job.
    fn visit(&mut self, replacement: &mut Replacement, pass: Pass, name: &str, position: usize) -> Option<()> {
        let (id, swap) = (self.current, replacement.swaps.get(name)?);
        let reason = if replacement.next.is_some() { "reload" } else { "restart" };
        // A version has start and stop events only if the component is down without it.
        let runs_alone = swap.stops_first || swap.old.is_none() || swap.new.is_none();
        match pass {
            Pass::Early | Pass::Late => {
                let new = swap.new.filter(|_| swap.is_early == (pass == Pass::Early))?;
                self.edit(new).paused = Some(id);
                self.launch(self.scope(new, None, position, runs_alone));
            }
            Pass::Clear if swap.index.is_some() => {
                let old = swap.old.filter(|old| self.versions.contains_key(old))?;
                self.edit(old).blocked_repairs -= u32::from(replacement.swaps.len() > 1);
                self.owns(swap)
                    .then(|| self.retire(self.scope(old, swap.index, position, false), StopCause::Failed, ""))?;
            }
            // Nothing more is taken out of service once the system is stopping.
            Pass::Clear if self.is_stopping() => {
                if swap.old.is_some_and(|old| self.versions[&old].stage() == Stage::Serving) {
                    self.disown(swap);
                }
                return None;
            }
            Pass::Clear if swap.stops_first => {
                let (old, cause) =
                    (swap.old?, if swap.new.is_some() { StopCause::Restarted } else { StopCause::Removed });
                self.edit(old).returning = Some(id);
                self.retire(self.scope(old, None, position, true), cause, reason);
            }
            Pass::Clear => {
                let (old, job) = (swap.old.filter(|_| swap.pauses)?, self.operation_id());
                self.edit(old).paused = Some(id);
                let (scope, ticket) = (self.scope(old, None, position, false), self.run(Effect::Quiesce(old)));
                self.effects.insert(ticket, (job, None));
                self.spawn(job, scope, Work::Quiesce(ticket));
            }
            Pass::Retire => {
                let old = swap.old?;
                let cause = if swap.new.is_some() { StopCause::Replaced } else { StopCause::Removed };
                self.retire(self.scope(old, None, position, swap.new.is_none()), cause, reason);
            }
            Pass::Undo => {
                let new = swap.new.filter(|new| self.versions[new].paused.is_some())?;
                self.retire(self.scope(new, None, position, runs_alone), StopCause::Undone, reason);
            }
            Pass::Resume => {
                let old = swap.old.filter(|_| self.is_due(swap))?;
                if swap.index.is_none() {
                    self.edit(old).lock = Some(id);
                }
                self.launch(self.scope(old, swap.index, position, swap.index.is_none()));
            }
        }
        Some(())
    }

    /// Returns the next step, if there is one.
    fn end_pass(&mut self, replacement: &mut Replacement, pass: Pass) -> Option<Step> {
        let next = match pass {
            Pass::Clear if replacement.next.is_none() => {
                let backoffs = replacement.swaps.values_mut().filter_map(|swap| swap.backoff.as_mut());
                backoffs.for_each(|(_, began)| *began = self.now);
                replacement.swaps.values().filter(|swap| swap.new.is_none()).for_each(|swap| self.disown(swap));
                Pass::Resume
            }
            Pass::Early | Pass::Clear | Pass::Late if replacement.error.is_some() => Pass::Undo,
            Pass::Early => Pass::Clear,
            Pass::Clear => Pass::Late,
            Pass::Late => {
                self.switch(replacement);
                Pass::Retire
            }
            Pass::Undo => return Some(self.end_undo(replacement)),
            Pass::Retire => {
                self.answer(replacement);
                return None;
            }
            Pass::Resume => {
                self.release(replacement);
                return Some(Step::Backoff);
            }
        };
        Some(replacement.walk(next))
    }

    /// Lets go of the old versions, so that other operations may have them and paused ones serve again.
    fn release(&mut self, replacement: &Replacement) {
        let (id, mut was_awaited) = (Some(self.current), false);
        for old in replacement.swaps.values().filter_map(|swap| swap.old) {
            if let Some(version) = self.versions.get_mut(&old) {
                was_awaited |= version.lock.take_if(|lock| Some(*lock) == id).is_some();
                was_awaited |= version.options.on_failure == crate::OnFailure::RestartDependents;
                version.paused.take_if(|paused| Some(*paused) == id);
                self.woken.extend(&version.jobs);
                self.edited.insert(old);
            }
        }
        if was_awaited {
            self.wake_replacements();
        }
    }
}
