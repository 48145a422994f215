//! The waits that the machine asks for: hooks, drains, and the opening of listeners.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all, select_all};
use tokio::time::{Instant, timeout};

use super::engine::Engine;
use super::member::Member;
use crate::machine::Effect;
use crate::{Activity, DrainPhase, Error, Event, EventKind, HookKind, Report, RequestsReport};

/// The last of each, for the whole system.
#[derive(Clone, Default)]
pub(super) struct Reports {
    pub warmup: Option<Report>,
    pub drain: Option<Report>,
    pub requests: Option<RequestsReport>,
    pub shutdown: Option<Report>,
}

impl Engine {
    pub(super) async fn run(&self, effect: Effect) -> Result<(), Error> {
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
                self.run_hooks(&Vec::from_iter(self.member(version)), kind, &reason).await;
            }
            Effect::Hooks(None, kind, reason) => self.run_all_hooks(kind, &reason).await,
            Effect::Drain { version, close, leaves } => {
                if let Some(member) = self.member(version)
                    && timeout(limit, self.drain(&member, close, leaves)).await.is_err()
                {
                    member.driver.cut();
                }
            }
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

    async fn drain_all(&self) {
        self.state.lock().is_closed = true;
        let (began, members) = (Instant::now(), self.all_members());
        let in_flight = self.requests_in_flight();
        let closing = members.iter().map(|member| {
            let closed = member.close();
            async move {
                let _wait = self.waits.begin(&member.name, Activity::Requests);
                OptionFuture::from(closed).await;
                member.traffic.idle().await;
            }
        });
        let mut drained = Box::pin(async {
            join_all(closing).await;
            self.requests_drained().await;
        });
        let timed_out = timeout(self.settings.drain_timeout, &mut drained).await.is_err();
        let cut = if timed_out { self.requests_in_flight() } else { 0 };
        drop(drained);
        members.iter().filter(|_| timed_out).for_each(|member| member.driver.cut());
        let duration = began.elapsed();
        if in_flight > 0 || timed_out {
            self.phase_finished(DrainPhase::Requests, duration, timed_out);
        }
        self.reports.lock().requests = Some(RequestsReport { in_flight, cut, timed_out, duration });
    }

    /// Over every name, with those that a reload has removed.
    pub(super) fn requests_in_flight(&self) -> usize {
        let members = self.all_members();
        let by_name: std::collections::HashMap<_, _> =
            members.iter().map(|it| (it.traffic.id(), &it.traffic)).collect();
        by_name.values().map(|traffic| traffic.in_flight()).sum()
    }

    pub(super) async fn requests_drained(&self) {
        // A request to one component may begin another, in one that was already idle.
        while self.requests_in_flight() > 0 {
            for member in self.all_members() {
                member.traffic.idle().await;
            }
        }
    }

    async fn run_all_hooks(&self, kind: HookKind, reason: &str) {
        let (began, members) = (Instant::now(), Vec::<Arc<Member>>::from_iter(self.state.lock().current().cloned()));
        if kind == HookKind::Warmup {
            let cold = members.iter().filter(|member| !member.hooks(kind).is_empty());
            let reports =
                join_all(cold.map(|member| async { self.warm_up(member, &member.contexts(false)).await })).await;
            return self.reports.lock().warmup = Some(Report::new(reports.concat(), began.elapsed()));
        }
        let report = self.run_hooks(&members, kind, reason).await;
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
