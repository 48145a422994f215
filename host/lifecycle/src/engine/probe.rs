//! Answering health probes and `status` (rules 29 to 31).

use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;

use super::drain::requests_in_flight;
use super::{Engine, Phase, State};
use crate::{Check, HookKind, Liveness, Readiness, Report, RequestsReport, Status, SystemState};

/// The last of each.
#[derive(Clone, Default)]
pub(super) struct Reports {
    pub warmup: Option<Report>,
    pub drain: Option<Report>,
    pub requests: Option<RequestsReport>,
    pub shutdown: Option<Report>,
}

impl State {
    fn system_state(&self) -> SystemState {
        match &self.phase {
            Phase::New(_) | Phase::Starting(_) => SystemState::Starting,
            Phase::Running(run) if !run.drain.has_fired() => SystemState::Ready,
            Phase::Running(_) | Phase::Stopping(_) => SystemState::Draining,
            Phase::Stopped if self.next.is_some() => SystemState::Starting,
            Phase::Stopped | Phase::Halted(_) => SystemState::Stopped,
        }
    }
}

impl Engine {
    pub fn system_state(&self) -> SystemState {
        self.state.lock().system_state()
    }

    pub async fn readiness(&self) -> Readiness {
        let leaving = |state| matches!(state, SystemState::Draining | SystemState::Stopped);
        let mut checks =
            if leaving(self.system_state()) { Vec::new() } else { self.run_checks(HookKind::Readiness).await };

        // Read after the checks, so that a probe that a drain overtakes does not say ready.
        let system = self.state.lock();
        let (state, members) = (system.system_state(), &system.tree.members);
        if leaving(state) {
            checks.clear();
        }
        let run = match &system.phase {
            Phase::Running(run) => Some(run),
            Phase::Stopping(stop) => Some(&stop.run),
            _ => None,
        };
        let warm = run.is_some_and(|run| run.warm.is_ok());
        let down: Vec<_> = members.iter().filter(|member| !member.is_up()).collect();
        let passed =
            state == SystemState::Ready && warm && pass(&checks) && !down.iter().any(|member| member.options.critical);
        let passes = run.map_or(0, |run| {
            let passes = if passed { run.passes.load(Relaxed).saturating_add(1) } else { 0 };
            run.passes.store(passes, Relaxed);
            passes
        });
        Readiness {
            ready: passes >= self.common.settings.ready_passes,
            state,
            draining: leaving(state),
            warm,
            in_flight_requests: requests_in_flight(members),
            checks,
            waiting_for: down.iter().map(|member| member.name.clone()).collect(),
        }
    }

    pub async fn liveness(&self) -> Liveness {
        let checks = self.run_checks(HookKind::Liveness).await;
        let system = self.state.lock();
        let state = system.system_state();
        let stays_stopped = state == SystemState::Stopped && system.exit.is_none();
        Liveness { live: pass(&checks) && !stays_stopped, state, uptime: self.built.elapsed(), checks }
    }

    async fn run_checks(&self, kind: HookKind) -> Vec<Check> {
        let mut due: Vec<_> = self.tree().members.iter().flat_map(|member| member.checks(kind)).collect();
        due.sort_by_key(|check| check.rank);
        let checks = join_all(due.into_iter().map(|check| check.run()));
        tokio::task::coop::unconstrained(checks).await.into_iter().flatten().collect()
    }

    pub fn status(&self) -> Status {
        let Reports { warmup, drain, requests, shutdown } = self.reports.lock().clone();
        Status {
            name: self.common.settings.name.clone(),
            state: self.system_state(),
            uptime: self.built.elapsed(),
            components: self.tree().members.iter().map(|member| member.status()).collect(),
            warmup,
            drain,
            requests,
            shutdown,
        }
    }
}

fn pass(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.ok || !check.critical)
}
