//! What a launch and a retirement have in common.

use super::launch::Launch;
use super::retire::Retirement;
use super::version::Instance;
use super::{InstanceId, Machine, Ticket, Time};
use crate::pool::{OperationId, VersionId};
use crate::{Activity, Error};

/// Work on the instances of one version, for an operation that waits for its [`Outcome`].
pub(super) struct Job {
    pub scope: Scope,
    pub work: Work,
}

pub(super) enum Work {
    Launch(Launch),
    Retirement(Retirement),
    /// Waiting for the calls in a version that has been paused.
    Quiesce(Ticket),
}

pub(super) struct Scope {
    pub version: VersionId,
    /// One instance, or with `None` the whole version.
    pub index: Option<u32>,
    /// The operation to tell, and the position by which it knows this job.
    pub parent: (OperationId, usize),
    /// When its start or its stop began.
    pub began: Time,
    /// Whether it has the events of a component's start or stop.
    pub announces: bool,
    /// Why it should end early.
    pub interruption: Option<Error>,
}

pub(super) enum Outcome {
    Done,
    /// An interruption came first.
    Aborted,
    Failed(Error),
}

impl Job {
    pub fn is_interrupted(&self) -> bool {
        self.scope.interruption.is_some()
    }
}

impl Machine {
    /// The scope of a job for the current operation.
    pub(super) fn scope(&self, version: VersionId, index: Option<u32>, position: usize, announces: bool) -> Scope {
        Scope { version, index, parent: (self.current, position), began: self.now, announces, interruption: None }
    }

    pub(super) fn spawn(&mut self, id: OperationId, scope: Scope, work: Work) {
        self.edit(scope.version).jobs.insert(id);
        self.jobs.insert(id, Job { scope, work });
        self.wake(id);
    }

    pub(super) fn operation_id(&self) -> OperationId {
        OperationId(self.ticket().0)
    }

    pub(super) fn advance_job(&mut self, id: OperationId) {
        let Some(mut job) = self.jobs.remove(&id) else { return };
        let outcome = match &mut job.work {
            Work::Launch(launch) => self.advance_launch(&job.scope, launch),
            Work::Retirement(retirement) => self.advance_retirement(&mut job.scope, retirement),
            Work::Quiesce(ticket) if job.scope.interruption.is_some() => {
                self.cancel(*ticket);
                Some(Outcome::Aborted)
            }
            Work::Quiesce(ticket) => self.result_of(*ticket).map(|_| Outcome::Done),
        };
        let Some(outcome) = outcome else {
            self.jobs.insert(id, job);
            return;
        };
        let Scope { version, parent: (parent, position), .. } = job.scope;
        let others = &mut self.edit(version).jobs;
        others.remove(&id);
        // A retirement waits to be the only job.
        let last = others.first().copied().filter(|_| others.len() == 1);
        self.woken.extend(last.into_iter().chain([parent, id]));
        self.inboxes.entry(parent).or_default().push_back((position, outcome));
    }

    /// Takes the jobs of the current operation that have ended.
    pub(super) fn ended_jobs(&mut self) -> impl Iterator<Item = (usize, Outcome)> + use<> {
        self.inboxes.remove(&self.current).into_iter().flatten()
    }

    /// Only the first reason is kept.
    pub(super) fn interrupt_jobs(&mut self, reason: &Error, which: impl Fn(&Self, &Job) -> bool) {
        let mut ids: Vec<_> = self.jobs.iter().filter(|(_, job)| which(self, job)).map(|(id, _)| *id).collect();
        ids.sort();
        ids.into_iter().for_each(|id| self.interrupt(id, reason));
    }

    pub(super) fn interrupt(&mut self, id: OperationId, reason: &Error) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.scope.interruption.get_or_insert_with(|| reason.clone());
            self.wake(id);
        }
    }

    pub(super) fn instances_in(&self, scope: &Scope) -> impl Iterator<Item = &Instance> {
        let slots = &self.versions[&scope.version].slots;
        let indexes = scope.index.map_or(0..slots.len(), |index| index as usize..index as usize + 1);
        slots[indexes].iter().filter_map(|slot| slot.instance.as_ref())
    }

    pub(super) fn select(&self, scope: &Scope, which: impl Fn(&Instance) -> bool) -> Vec<InstanceId> {
        self.instances_in(scope).filter(|instance| which(instance)).map(|instance| instance.id).collect()
    }

    /// The starts, stops and flip window in progress, each with its name and when it began, oldest first.
    pub fn activities(&self) -> Vec<(String, Activity, Time)> {
        let of_job = |(id, job): (&OperationId, &Job)| {
            let version = &self.versions[&job.scope.version];
            let activity = match &job.work {
                Work::Launch(_) if version.options.has_start => Activity::Start,
                Work::Retirement(retirement) if retirement.is_stopping() => Activity::Stop,
                _ => return None,
            };
            Some((*id, (version.name.clone(), activity, job.scope.began)))
        };
        let mut jobs: Vec<_> = self.jobs.iter().filter_map(of_job).collect();
        jobs.sort_by_key(|(id, _)| *id);
        let window = self.flip_window_began().map(|began| (self.settings.name.clone(), Activity::FlipWindow, began));
        jobs.into_iter().map(|(_, activity)| activity).chain(window).collect()
    }

    /// The components that have such a job, in declared order.
    pub(super) fn names_in_flight(&self, which: impl Fn(&Work) -> bool) -> Vec<String> {
        let names =
            self.jobs.values().filter(|job| which(&job.work)).map(|job| &self.versions[&job.scope.version].name);
        let mut names: Vec<_> = names.map(|name| (self.tree.order.names.get_index_of(name), name.clone())).collect();
        names.sort();
        names.dedup();
        names.into_iter().map(|(_, name)| name).collect()
    }
}
