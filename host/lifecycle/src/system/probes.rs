//! Answering health probes and `status`.

use std::time::Duration;

use futures::future::join_all;

use super::checks::DueCheck;
use super::effects::Reports;
use super::engine::Engine;
use crate::machine::Machine;
use crate::pool::VersionId;
use crate::{Check, ComponentState, ComponentStatus, HookKind, Liveness, Readiness, Status, SystemState};

/// How long a probe waits for the check of a component that is not critical. A prober may give up after a second.
const PATIENCE: Duration = Duration::from_millis(250);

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
        let ready = machine.count_probe(is_fit(machine, &components, &checks));
        let down = components.into_iter().filter(|it| it.state != ComponentState::Running);
        let waiting_for = down.map(|component| component.name).collect();
        Readiness { ready, state, draining: is_leaving(state), warm, in_flight_requests, checks, waiting_for }
    }

    pub async fn liveness(&self) -> Liveness {
        let checks = self.run_checks(HookKind::Liveness).await;
        let machine = &self.state.lock().machine;
        let stays_stopped = machine.state() == SystemState::Stopped && !machine.is_exiting();
        Liveness { live: pass(&checks) && !stays_stopped, state: machine.state(), uptime: self.built.elapsed(), checks }
    }

    /// A component has checks from the end of its start until its turn to stop. Each comes with whether it is critical.
    fn checks(&self, kind: HookKind) -> Vec<(VersionId, bool, DueCheck)> {
        let members: Vec<_> = self.state.lock().current().cloned().collect();
        let due = members.iter().flat_map(|member| member.checks(kind).into_iter().map(|it| (member.id, it)));
        let mut due: Vec<_> =
            due.filter_map(|(id, check)| Some((id, self.is_critical_if_serving(id)?, check))).collect();
        due.sort_by_key(|(.., check)| check.rank);
        due
    }

    fn is_critical_if_serving(&self, version: VersionId) -> Option<bool> {
        self.state.lock().machine.is_critical_if_serving(version)
    }

    pub async fn run_checks(&self, kind: HookKind) -> Vec<Check> {
        let checks = self.checks(kind).into_iter().map(|(id, is_critical, check)| async move {
            let check = check.run(if is_critical { Duration::MAX } else { PATIENCE }).await;
            // Its turn to stop may have come meanwhile.
            Some(Check { critical: self.is_critical_if_serving(id)? && check.critical, ..check })
        });
        tokio::task::coop::unconstrained(join_all(checks)).await.into_iter().flatten().collect()
    }

    fn latest_checks(&self, kind: HookKind) -> Vec<Check> {
        let latest = |(_, is_critical, due): (_, bool, DueCheck)| {
            due.latest().map(|check| Check { critical: is_critical && check.critical, ..check })
        };
        self.checks(kind).into_iter().filter_map(latest).collect()
    }

    fn components(&self) -> Vec<ComponentStatus> {
        let state = self.state.lock();
        let status = |id, in_flight_requests| ComponentStatus { in_flight_requests, ..state.machine.status(id) };
        state.current().map(|member| status(member.id, member.traffic.in_flight())).collect()
    }

    pub fn status(&self) -> Status {
        let Reports { warmup, drain, requests, shutdown } = self.reports.lock().clone();
        let (name, state, uptime) = (self.settings.name.clone(), self.system_state(), self.built.elapsed());
        let [readiness_checks, liveness_checks] =
            [HookKind::Readiness, HookKind::Liveness].map(|it| self.latest_checks(it));
        let components = self.components();
        let ready = is_fit(&self.state.lock().machine, &components, &readiness_checks);
        Status {
            name,
            state,
            ready,
            uptime,
            components,
            readiness_checks,
            liveness_checks,
            warmup,
            drain,
            requests,
            shutdown,
        }
    }
}

/// Whether one probe passes.
fn is_fit(machine: &Machine, components: &[ComponentStatus], checks: &[Check]) -> bool {
    let is_up = components.iter().all(|it| it.state == ComponentState::Running || !it.critical);
    machine.state() == SystemState::Ready && machine.is_warm() && is_up && pass(checks)
}

fn pass(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.ok || !check.critical)
}
