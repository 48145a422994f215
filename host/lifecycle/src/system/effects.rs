//! The waits that the machine asks for: hooks, drains, and the opening of listeners.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{OptionFuture, join, join_all, select_all};
use indexmap::IndexSet;
use tokio::time::{Instant, timeout};

use super::engine::Engine;
use super::member::Member;
use crate::machine::{Effect, InstanceId};
use crate::pool::VersionId;
use crate::{
    Activity, DrainPhase, Error, ErrorKind, Event, EventKind, HookKind, Report, RequestsReport, SystemState, defaults,
};

/// The last of each, for the whole system.
#[derive(Clone, Default)]
pub(super) struct Reports {
    pub warmup: Option<Report>,
    pub drain: Option<Report>,
    pub requests: Option<RequestsReport>,
    pub shutdown: Option<Report>,
}

impl Engine {
    pub(super) async fn run(self: &Arc<Self>, effect: Effect) -> Result<(), Error> {
        let limit = self.settings.drain_timeout;
        match effect {
            Effect::Open(version) => {
                let is_closed = self.state.lock().is_closed;
                return self.member(version).filter(|_| !is_closed).map_or(Ok(()), |member| member.open());
            }
            Effect::WarmUp(instances) => {
                if let Some(member) = instances.first().and_then(|first| self.member(first.version)) {
                    let contexts: Vec<_> = instances.iter().filter_map(|id| member.context(*id)).collect();
                    self.warm_up(&member, &contexts).await;
                }
            }
            Effect::Hooks(Some(version), kind, reason) => {
                let limit = self.within_patience(version, self.settings.hooks_timeout);
                self.run_hooks(&Vec::from_iter(self.member(version)), None, (kind, &reason), limit).await;
            }
            Effect::Hooks(None, HookKind::Warmup, _) => self.warm_up_all().await,
            Effect::Hooks(None, kind, reason) => self.run_all_hooks(kind, &reason).await,
            Effect::Drain { version, close, leaves } => {
                if let Some(member) = self.member(version)
                    && timeout(self.within_patience(version, limit), self.drain(&member, close, leaves)).await.is_err()
                {
                    member.driver.cut();
                }
            }
            Effect::Recall(id) => _ = self.recall(id).await,
            Effect::Quiesce(version) => {
                if let Some(member) = self.member(version) {
                    let _wait = self.waits.begin(&member.name, Activity::Requests);
                    _ = timeout(limit, member.driver.idle()).await;
                }
            }
            Effect::DrainAll => self.drain_all().await,
            Effect::Wanted(versions) => {
                let wanted = versions.into_iter().filter_map(|id| self.member(id)).map(|member| member.driver.wanted());
                select_all(wanted.chain([Box::pin(std::future::pending()) as _])).await;
            }
        }
        Ok(())
    }

    /// Unless its name `leaves`, the requests to that name go on, and are not this version's to wait for.
    async fn drain(&self, member: &Member, close: bool, leaves: bool) {
        let _wait = self.waits.begin(&member.name, Activity::Requests);
        OptionFuture::from(close.then(|| member.close()).flatten()).await;
        // A call may leave a request behind it, and a request may take a loan.
        loop {
            member.driver.idle().await;
            if leaves && member.traffic.in_flight() > 0 {
                member.traffic.idle().await;
            } else if !member.requests.is_empty() {
                member.requests.wait().await;
            } else {
                return;
            }
        }
    }

    /// `None` for a critical component.
    fn patience(&self, version: VersionId) -> Option<Duration> {
        self.state.lock().machine.patience(version)
    }

    /// Shortens a wait for a component that is not critical, if the whole system is waiting with it.
    fn within_patience(&self, version: VersionId, limit: Duration) -> Duration {
        let patience = self.patience(version).filter(|_| self.system_state() != SystemState::Ready);
        patience.map_or(limit, |patience| patience.min(limit))
    }

    async fn recall(&self, id: InstanceId) -> Option<()> {
        const REASON: &str = "restart";
        let members = [self.member(id.version)?];
        let (context, instance) = members[0].started(id)?;
        let hooks = |kind| self.run_hooks(&members, Some(&context), (kind, REASON), self.settings.hooks_timeout);
        context.0.drain.fire(Error::new(ErrorKind::Abort, REASON));
        hooks(HookKind::Drain).await;
        _ = timeout(self.settings.drain_timeout, instance.idle().then(|()| context.0.requests.wait())).await;
        hooks(HookKind::Shutdown).await;
        Some(())
    }

    async fn drain_all(&self) {
        self.state.lock().is_closed = true;
        let (began, members) = (Instant::now(), self.all_members());
        let in_flight = self.requests_in_flight();
        let closing = members.iter().map(|member| {
            let closed = member.close();
            async move {
                let _wait = self.waits.begin(&member.name, Activity::Requests);
                OptionFuture::from(closed).await;
                _ = timeout(self.patience(member.id).unwrap_or(Duration::MAX), member.traffic.idle()).await;
            }
        });
        let mut drained = Box::pin(async {
            join_all(closing).await;
            self.requests_drained(|member| self.patience(member.id).is_none()).await;
        });
        let timed_out = timeout(self.settings.drain_timeout, &mut drained).await.is_err();
        let (cut, mut cut_in) = (self.requests_in_flight(), IndexSet::new());
        cut_in.extend(members.iter().filter(|it| it.traffic.in_flight() > 0).map(|it| it.name.clone()));
        drop(drained);
        members.iter().filter(|it| timed_out || cut_in.contains(&it.name)).for_each(|member| member.driver.cut());
        let (duration, cut_in) = (began.elapsed(), cut_in.into_iter().collect());
        if in_flight > 0 || timed_out {
            self.phase_finished(DrainPhase::Requests, duration, timed_out);
        }
        self.reports.lock().requests = Some(RequestsReport { in_flight, cut, cut_in, timed_out, duration });
    }

    /// Over every name, with those that a reload has removed.
    pub(super) fn requests_in_flight(&self) -> usize {
        let members = self.all_members();
        let by_name: std::collections::HashMap<_, _> =
            members.iter().map(|it| (it.traffic.id(), &it.traffic)).collect();
        by_name.values().map(|traffic| traffic.in_flight()).sum()
    }

    pub(super) async fn requests_drained(&self, counts: impl Fn(&Member) -> bool) {
        // A request to one component may begin another, in one that was already idle.
        while let busy =
            Vec::from_iter(self.all_members().into_iter().filter(|it| it.traffic.in_flight() > 0 && counts(it)))
            && !busy.is_empty()
        {
            for member in busy {
                member.traffic.idle().await;
            }
        }
    }

    /// The current components that have hooks of this kind: the critical ones, and the rest.
    fn with_hooks(&self, kind: HookKind) -> (Vec<Arc<Member>>, Vec<Arc<Member>>) {
        let members: Vec<_> = self.state.lock().current().cloned().collect();
        members.into_iter().filter(|it| !it.hooks(kind).is_empty()).partition(|it| self.patience(it.id).is_none())
    }

    async fn warm_up_all(self: &Arc<Self>) {
        let (began, (critical, others)) = (Instant::now(), self.with_hooks(HookKind::Warmup));
        let warm_up = |member: Arc<Member>| {
            let engine = self.clone();
            async move { engine.warm_up(&member, &member.contexts(false)).await }
        };
        // These go on in their own tasks once the system is ready.
        let others = others.into_iter().map(|member| timeout(defaults::NOT_CRITICAL, tokio::spawn(warm_up(member))));
        let (reports, others) = join(join_all(critical.into_iter().map(warm_up)), join_all(others)).await;
        let reports = reports.into_iter().chain(others.into_iter().flatten().flatten()).flatten();
        self.reports.lock().warmup = Some(Report::new(reports.collect(), began.elapsed()));
    }

    /// A component that is not critical has a sequence of its own, so that it holds up no other's hooks.
    async fn run_all_hooks(&self, kind: HookKind, reason: &str) {
        let (began, limit, (critical, others)) = (Instant::now(), self.settings.hooks_timeout, self.with_hooks(kind));
        let others = others.chunks(1).map(|alone| (alone, self.within_patience(alone[0].id, limit)));
        let sequences = [(&critical[..], limit)].into_iter().chain(others);
        let runs: Vec<_> =
            sequences.map(|(members, limit)| self.run_hooks(members, None, (kind, reason), limit)).collect();
        let report = Report::new(join_all(runs).await.concat(), began.elapsed());
        let phase = if kind == HookKind::Drain { DrainPhase::DrainHooks } else { DrainPhase::ShutdownHooks };
        if !report.hooks.is_empty() {
            self.phase_finished(phase, report.duration, report.hooks.iter().any(|hook| hook.timed_out));
        }
        let reports = &mut *self.reports.lock();
        *if kind == HookKind::Drain { &mut reports.drain } else { &mut reports.shutdown } = Some(report);
    }

    fn phase_finished(&self, phase: DrainPhase, duration: Duration, timed_out: bool) {
        self.bus.emit(Event::new(&self.settings.name, EventKind::DrainPhaseFinished { phase, duration, timed_out }));
    }
}
