//! The answers to health probes and to `status`. They serialize as the admin endpoints' bodies.

use std::ops::Not;
use std::time::Duration;

use serde::Serialize;
use strum::IntoStaticStr;

use super::wording::as_millis;
use crate::Error;

/// Where the system is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SystemState {
    /// Its start is to come, or under way.
    Starting,
    /// Its start has ended. [`Readiness`] says whether it should get traffic.
    Ready,
    /// It is draining or stopping.
    Draining,
    /// Its stop has ended.
    Stopped,
}

impl SystemState {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Where a component is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ComponentState {
    /// It has not been reached, or has stopped.
    #[default]
    Stopped,
    /// Its instances are starting.
    Starting,
    /// At least one instance takes calls.
    Running,
    /// No instance takes calls, and one is coming.
    Restarting,
    /// Its turn to stop has come.
    Stopping,
    /// No instance is left, and none is coming.
    Failed,
}

impl ComponentState {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Whether traffic may be sent here.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Readiness {
    /// The verdict.
    pub ready: bool,
    /// The system's state.
    pub state: SystemState,
    /// Whether a drain or a stop has begun.
    pub draining: bool,
    /// Whether the warm-up has ended.
    pub warm: bool,
    /// Over all components.
    pub in_flight_requests: usize,
    /// The readiness checks, in registration order.
    pub checks: Vec<Check>,
    /// The components that are not up, in declared order.
    pub waiting_for: Vec<String>,
}

/// Whether the process should be left running.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Liveness {
    /// The verdict.
    pub live: bool,
    /// The system's state.
    pub state: SystemState,
    /// Since the system was built.
    #[serde(rename = "uptimeMs", serialize_with = "as_millis")]
    pub uptime: Duration,
    /// The liveness checks, in registration order.
    pub checks: Vec<Check>,
}

/// One check's answer to one probe.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Check {
    /// The component that registered it.
    pub component: String,
    /// Its name.
    pub name: String,
    /// Whether it passed.
    pub ok: bool,
    /// Whether it and its component are both critical, so that it counts in the verdict.
    pub critical: bool,
    /// How long the probe waited for it.
    #[serde(rename = "durationMs", serialize_with = "as_millis")]
    pub duration: Duration,
    /// What it returned, or why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// It had an instance, and did not answer in time.
    #[serde(skip_serializing_if = "Not::not")]
    pub timed_out: bool,
    /// It got no instance in time, so this repeats its last result.
    #[serde(skip_serializing_if = "Not::not")]
    pub stale: bool,
}

/// A snapshot of the system. Taking one runs no component's code.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The system's name.
    pub name: String,
    /// Its state.
    pub state: SystemState,
    /// Whether it should get traffic, going by the latest run of each check.
    pub ready: bool,
    /// Since it was built.
    #[serde(rename = "uptimeMs", serialize_with = "as_millis")]
    pub uptime: Duration,
    /// In declared order.
    pub components: Vec<ComponentStatus>,
    /// The latest result of each readiness check that has run.
    pub readiness_checks: Vec<Check>,
    /// The same for liveness.
    pub liveness_checks: Vec<Check>,
    /// The last warm-up of the whole system.
    pub warmup: Option<Report>,
    /// The last run of its drain hooks.
    pub drain: Option<Report>,
    /// The last wait for its requests.
    pub requests: Option<RequestsReport>,
    /// The last run of its shutdown hooks.
    pub shutdown: Option<Report>,
}

/// A snapshot of one component.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ComponentStatus {
    /// Its name.
    pub name: String,
    /// Its state.
    pub state: ComponentState,
    /// Whether it counts in the system's health.
    pub critical: bool,
    /// How many instances are up.
    pub instances: u32,
    /// How many it should have.
    pub desired_instances: u32,
    /// How often it, or one of its instances, was restarted.
    pub restarts: u64,
    /// Its requests in flight.
    pub in_flight_requests: usize,
    /// Its latest failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<Error>,
}

/// How all the hooks of one kind went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether every one succeeded in time.
    pub ok: bool,
    /// For all of them together.
    #[serde(rename = "durationMs", serialize_with = "as_millis")]
    pub duration: Duration,
    /// In the order that they ran; for a warm-up, by component.
    pub hooks: Vec<HookReport>,
}

impl Report {
    pub(crate) fn new(hooks: Vec<HookReport>, duration: Duration) -> Self {
        Self { ok: hooks.iter().all(|hook| hook.ok), duration, hooks }
    }
}

/// How one hook went, over all the instances that registered it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HookReport {
    /// The component that registered it.
    pub component: String,
    /// Its name.
    pub name: String,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it succeeded in time, in every instance.
    pub ok: bool,
    /// How long it was waited for.
    #[serde(rename = "durationMs", serialize_with = "as_millis")]
    pub duration: Duration,
    /// What it returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// It was late, or never reached.
    #[serde(skip_serializing_if = "Not::not")]
    pub timed_out: bool,
    /// It was never reached.
    #[serde(skip_serializing_if = "Not::not")]
    pub skipped: bool,
}

/// How the wait for requests went.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RequestsReport {
    /// How many were in flight when the listeners closed.
    pub in_flight: usize,
    /// How many were left at the drain timeout.
    pub cut: usize,
    /// The components that had those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cut_in: Vec<String>,
    /// Whether the drain timeout ran out.
    pub timed_out: bool,
    /// How long the wait was.
    #[serde(rename = "durationMs", serialize_with = "as_millis")]
    pub duration: Duration,
}
