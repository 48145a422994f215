//! Draining the system, or one component (rules 33 to 35).

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use tokio::time::{Instant, sleep, timeout};

use super::{Engine, Phase, Run, not_running};
use crate::member::Member;
use crate::operation::Outcome;
use crate::tree::Tree;
use crate::{Activity, DrainPhase, Error, ErrorKind, EventKind, HookKind, Operation, Report, RequestsReport, Signal};

/// Why a component drains by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    /// The system stops without having been ready (rule 35).
    Unready,
    /// It will start again, behind the same listeners.
    Restart,
    /// Another version has taken its traffic.
    Replaced,
    /// A reload has dropped it.
    Removed,
    /// It is a new version that will not take over.
    Undone,
}

impl Departure {
    fn runs_drain_hooks(self) -> bool {
        !matches!(self, Self::Unready | Self::Undone)
    }

    /// Otherwise requests to its name go on, and are not its to wait for.
    fn ends_traffic(self) -> bool {
        matches!(self, Self::Unready | Self::Removed)
    }
}

impl Engine {
    pub fn drain(self: &Arc<Self>, reason: &str) -> Operation<()> {
        self.change(|state| match &state.phase {
            Phase::Running(run) => self.begin_drain(run, &state.tree, reason),
            Phase::Stopping(stop) => stop.run.drain_hooks.get().unwrap_or(&stop.stopped).operation(),
            _ => Operation::refused(not_running()),
        })
    }

    /// Steps 1 and 2, unless they have begun.
    pub(super) fn begin_drain(self: &Arc<Self>, run: &Run, tree: &Arc<Tree>, reason: &str) -> Operation<()> {
        let hooks = run.drain_hooks.get_or_init(|| {
            self.queue(EventKind::SystemDraining { reason: reason.to_owned() });
            tree.members.iter().for_each(|member| member.slot.traffic.set_leaving(true));
            run.drain.fire(Error::new(ErrorKind::Abort, reason));

            let hooks = Outcome::new();
            let (engine, tree, reason, done) = (self.clone(), tree.clone(), reason.to_owned(), hooks.clone());
            self.spawn(async move {
                let report = engine.run_hooks(&tree.members, HookKind::Drain, &reason).await;
                engine.hooks_finished(DrainPhase::DrainHooks, &report);
                engine.reports.lock().drain = Some(report);
                done.set(Ok(()));
            });
            hooks
        });
        hooks.operation()
    }

    /// Waits for step 2, then takes steps 3 to 6.
    pub(super) async fn finish_drain(self: &Arc<Self>, run: &Run, tree: &Arc<Tree>, reason: &str) {
        _ = self.begin_drain(run, tree, reason).await;
        let settings = &self.common.settings;
        if self.is_exiting() && !settings.flip_window.is_zero() {
            let (began, wait) = (Instant::now(), self.common.waits.begin(&settings.name, Activity::FlipWindow));
            sleep(settings.flip_window).await;
            drop(wait);
            self.phase_finished(DrainPhase::FlipWindow, began.elapsed(), false);
        }

        let requests = self.drain_requests(&tree.members).await;
        if requests.in_flight > 0 || requests.timed_out {
            self.phase_finished(DrainPhase::Requests, requests.duration, requests.timed_out);
        }
        self.reports.lock().requests = Some(requests);

        let report = self.run_hooks(&tree.members, HookKind::Shutdown, reason).await;
        self.hooks_finished(DrainPhase::ShutdownHooks, &report);
        self.reports.lock().shutdown = Some(report);
        for member in &tree.members {
            member.take_undrained();
        }
    }

    /// The drain of one component, before its stop. `unless` cuts it short.
    pub(super) async fn wind_down(&self, member: &Arc<Member>, departure: Departure, reason: &str, unless: &Signal) {
        let alone = slice::from_ref(member);
        let steps = async {
            if departure.ends_traffic() {
                member.slot.traffic.set_leaving(true);
            }
            for context in member.contexts() {
                context.0.drain.fire(Error::new(ErrorKind::Abort, reason));
            }
            if departure.runs_drain_hooks() {
                self.run_hooks(alone, HookKind::Drain, reason).await;
            }
            if departure.ends_traffic() {
                self.drain_requests(alone).await;
            } else {
                self.drain_own_requests(member, departure != Departure::Restart).await;
            }
            self.run_hooks(alone, HookKind::Shutdown, reason).await;
        };
        if unless.unless_fired(steps).await.is_err() && departure != Departure::Restart {
            drop(member.close());
            member.driver.cut();
        }
    }

    /// Steps 4 and 5.
    async fn drain_requests(&self, members: &[Arc<Member>]) -> RequestsReport {
        let (began, before) = (Instant::now(), requests_in_flight(members));
        let closing = members.iter().map(|member| {
            let (closed, traffic) = (member.close(), &member.slot.traffic);
            async move {
                let busy = closed.is_some() || traffic.in_flight() > 0;
                let _wait = busy.then(|| self.common.waits.begin(&member.name, Activity::Requests));
                OptionFuture::from(closed).await;
                traffic.idle().await;
            }
        });
        let drained = async {
            join_all(closing).await;
            requests_drained(members).await;
        };
        let timed_out = timeout(self.common.settings.drain_timeout, drained).await.is_err();
        let mut cut = 0;
        if timed_out {
            cut = requests_in_flight(members);
            members.iter().for_each(|member| member.driver.cut());
        }
        RequestsReport { in_flight: before, cut, timed_out, duration: began.elapsed() }
    }

    async fn drain_own_requests(&self, member: &Member, close: bool) {
        let closed = if close { member.close() } else { None };
        let _wait = self.common.waits.begin(&member.name, Activity::Requests);
        let drained = async {
            OptionFuture::from(closed).await;
            member.requests.wait().await;
        };
        if timeout(self.common.settings.drain_timeout, drained).await.is_err() && close {
            member.driver.cut();
        }
    }

    /// Runs these components' hooks one after another, within the hooks timeout.
    async fn run_hooks(&self, members: &[Arc<Member>], kind: HookKind, reason: &str) -> Report {
        let began = Instant::now();
        let of = |member| std::iter::repeat(member).zip(Member::hooks(member, kind));
        let mut hooks: Vec<_> = members.iter().map(Arc::as_ref).flat_map(of).collect();
        hooks.sort_by_key(|(_, (place, _))| *place);
        let mut reports = Vec::new();
        for (member, (_, name)) in hooks {
            let budget = self.common.settings.hooks_timeout.saturating_sub(began.elapsed());
            reports.extend(member.run_hook(kind, &name, &member.serving(), Some(reason), budget).await);
        }
        Report::new(reports, began.elapsed())
    }

    fn hooks_finished(&self, phase: DrainPhase, report: &Report) {
        if !report.hooks.is_empty() {
            self.phase_finished(phase, report.duration, report.hooks.iter().any(|hook| hook.timed_out));
        }
    }

    fn phase_finished(&self, phase: DrainPhase, duration: Duration, timed_out: bool) {
        self.common.bus.emit(&self.common.settings.name, EventKind::DrainPhaseFinished { phase, duration, timed_out });
    }

    pub async fn requests_drained(&self) {
        requests_drained(&self.tree().members).await;
    }
}

pub(super) fn requests_in_flight(members: &[Arc<Member>]) -> usize {
    members.iter().map(|member| member.slot.traffic.in_flight()).sum()
}

async fn requests_drained(members: &[Arc<Member>]) {
    // A request to one component may begin another, in one that was already idle.
    while requests_in_flight(members) > 0 {
        for member in members {
            member.slot.traffic.idle().await;
        }
    }
}
