//! Answering health probes and `status`.

use futures::future::join_all;

use super::effects::Reports;
use super::engine::Engine;
use crate::{Check, ComponentState, ComponentStatus, HookKind, Liveness, Readiness, Status, SystemState};

impl Engine {
    pub fn system_state(&self) -> SystemState {
        self.state.lock().machine.state()
    }

    pub async fn readiness(&self) -> Readiness {
        let is_leaving = |state| matches!(state, SystemState::Draining | SystemState::Stopped);
        let mut checks =
            if is_leaving(self.system_state()) { Vec::new() } else { self.run_checks(HookKind::Readiness).await };
        let (components, in_flight_requests) = (self.components(), self.requests_in_flight());

        // Read after the checks, so that a probe that a drain overtakes does not say ready.
        let machine = &mut self.state.lock().machine;
        let (state, warm) = (machine.state(), machine.is_warm());
        if is_leaving(state) {
            checks.clear();
        }
        let down: Vec<_> = components.into_iter().filter(|it| it.state != ComponentState::Running).collect();
        let passed = state == SystemState::Ready && warm && pass(&checks) && !down.iter().any(|it| it.critical);
        let waiting_for = down.into_iter().map(|component| component.name).collect();
        let ready = machine.count_probe(passed);
        Readiness { ready, state, draining: is_leaving(state), warm, in_flight_requests, checks, waiting_for }
    }

    pub async fn liveness(&self) -> Liveness {
        let checks = self.run_checks(HookKind::Liveness).await;
        let machine = &self.state.lock().machine;
        let stays_stopped = machine.state() == SystemState::Stopped && !machine.is_exiting();
        Liveness { live: pass(&checks) && !stays_stopped, state: machine.state(), uptime: self.built.elapsed(), checks }
    }

    /// A component has checks from the end of its start until its turn to stop, which may come while they run.
    async fn run_checks(&self, kind: HookKind) -> Vec<Check> {
        let is_critical = |id| self.state.lock().machine.is_critical_if_serving(id);
        let members: Vec<_> = self.state.lock().current().cloned().collect();
        let mut due: Vec<_> =
            members.iter().flat_map(|member| member.checks(kind).into_iter().map(|it| (member.id, it))).collect();
        due.retain(|(id, _)| is_critical(*id).is_some());
        due.sort_by_key(|(_, check)| check.rank);
        let checks = due.into_iter().map(|(id, check)| async move {
            let check = check.run().await;
            Some(Check { critical: is_critical(id)? && check.critical, ..check })
        });
        tokio::task::coop::unconstrained(join_all(checks)).await.into_iter().flatten().collect()
    }

    fn components(&self) -> Vec<ComponentStatus> {
        let state = self.state.lock();
        let status = |id, in_flight_requests| ComponentStatus { in_flight_requests, ..state.machine.status(id) };
        state.current().map(|member| status(member.id, member.traffic.in_flight())).collect()
    }

    pub fn status(&self) -> Status {
        let Reports { warmup, drain, requests, shutdown } = self.reports.lock().clone();
        let (name, state, uptime) = (self.settings.name.clone(), self.system_state(), self.built.elapsed());
        Status { name, state, uptime, components: self.components(), warmup, drain, requests, shutdown }
    }
}

fn pass(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.ok || !check.critical)
}
