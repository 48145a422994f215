//! Checks, warm-up steps, and drain and shutdown hooks, as a component registers them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use strum::IntoStaticStr;
use tokio::time::Instant;

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum HookKind {
    /// On each readiness probe: may traffic be sent here? Its timeout is 2 s unless set.
    Readiness,
    /// On each liveness probe: is the component alive? 2 s.
    Liveness,
    /// Once after the start, before the system is ready. 45 s.
    Warmup,
    /// As a drain begins, before the flip window. 10 s.
    Drain,
    /// After requests have drained, before any component stops. 10 s.
    Shutdown,
}

impl HookKind {
    /// Its name in an event.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub(crate) fn is_check(self) -> bool {
        matches!(self, Self::Readiness | Self::Liveness)
    }
}

/// Describes a hook for [`Context::register`](crate::Context::register).
#[derive(Clone, Debug)]
#[must_use]
pub struct Hook {
    pub(crate) kind: HookKind,
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) timeout: Duration,
    pub(crate) critical: bool,
    pub(crate) order: i32,
}

impl Hook {
    /// A critical hook of order 0, with its kind's timeout.
    pub fn new(kind: HookKind, name: impl Into<String>) -> Self {
        let seconds = match kind {
            HookKind::Readiness | HookKind::Liveness => 2,
            HookKind::Warmup => 45,
            HookKind::Drain | HookKind::Shutdown => 10,
        };
        Self {
            kind,
            name: name.into(),
            description: None,
            timeout: Duration::from_secs(seconds),
            critical: true,
            order: 0,
        }
    }

    /// Says in reports what it is for.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// How long it is waited for. It is not dropped when the time is up.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Shortens its timeout, if that is above `limit`.
    pub fn at_most(mut self, limit: Duration) -> Self {
        self.timeout = self.timeout.min(limit);
        self
    }

    /// For checks: whether a failure changes the verdict.
    pub fn critical(mut self, critical: bool) -> Self {
        self.critical = critical;
        self
    }

    /// For drain and shutdown hooks: lowest first, ties in registration order.
    pub fn order(mut self, order: i32) -> Self {
        self.order = order;
        self
    }
}

/// One run of a hook.
#[derive(Clone)]
pub struct HookCall {
    reason: Option<Arc<str>>,
    /// How long it has run.
    clock: Arc<Mutex<Clock>>,
}

type Clock = Box<dyn Fn() -> Duration + Send>;

impl HookCall {
    pub(crate) fn new(reason: Option<&str>) -> Self {
        Self { reason: reason.map(Arc::from), clock: Arc::new(Mutex::new(from_now())) }
    }

    /// Why the drain or shutdown began.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Says that a check is waiting for a busy instance, until the guard is dropped. That time
    /// makes the check stale rather than late.
    pub fn queued(&self) -> Queued {
        self.time_with(|| Duration::ZERO);
        Queued(self.clone())
    }

    /// Has `clock` say how long a check has run, where it shares its instance or its core with other work.
    pub fn time_with(&self, clock: impl Fn() -> Duration + Send + 'static) {
        *self.clock.lock() = Box::new(clock);
    }

    pub(crate) fn running_for(&self) -> Duration {
        self.clock.lock()()
    }
}

impl fmt::Debug for HookCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HookCall").field("reason", &self.reason).finish_non_exhaustive()
    }
}

fn from_now() -> Clock {
    let since = Instant::now();
    Box::new(move || since.elapsed())
}

/// See [`HookCall::queued`].
#[must_use = "the check counts as running when this is dropped"]
pub struct Queued(HookCall);

impl Drop for Queued {
    fn drop(&mut self) {
        *self.0.clock.lock() = from_now();
    }
}
