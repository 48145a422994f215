//! Limits, and what to do about a failure.

use std::time::Duration;

/// The limits that hold where none is given.
pub mod defaults {
    use std::time::Duration;

    /// From the abort signal to the kill.
    pub const ABORT_GRACE: Duration = Duration::from_millis(500);
    /// The wait for requests in flight.
    pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
    /// For all the drain hooks together, and again for all the shutdown hooks.
    pub const HOOKS_TIMEOUT: Duration = Duration::from_secs(20);
    /// For the start of a driven component, and for any that an exit, a restart or a reload waits for.
    pub const AWAITED_START: Duration = Duration::from_secs(60);
    /// The same for a stop.
    pub const AWAITED_STOP: Duration = Duration::from_secs(10);
    /// How long each step of the system's start and stop waits for a component that is not critical.
    pub const NOT_CRITICAL: Duration = Duration::from_secs(2);
    /// Shared by the stops that are left when the system's limit expires in an exit.
    pub const OVERTIME: Duration = Duration::from_secs(2);
}

/// Limits on a start and a stop, of the system or of one component.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    /// The longest that a start may take.
    pub start: Option<Duration>,
    /// The longest that a stop may take.
    pub stop: Option<Duration>,
}

impl Timeouts {
    /// One limit for both.
    pub fn both(limit: Duration) -> Self {
        Self { start: Some(limit), stop: Some(limit) }
    }
}

/// What follows the failure of a running instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// Replace that instance.
    Restart,
    /// Stop the components that depend on it, replace it, and start them again.
    RestartDependents,
    /// Stop the whole system and start it again.
    RestartSystem,
    /// Stop the system, and end with the error.
    Exit,
    /// Emit the event, and nothing more.
    #[default]
    Ignore,
}

/// What the stop before an exit does when a component's stop fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnStopFailure {
    /// Kill that component and stop the rest.
    #[default]
    Continue,
    /// Skip the rest, as any other stop does.
    Halt,
}

/// How long to wait before a restart, and when to give up.
///
/// The wait doubles with each failure in a row, up to the maximum, and a random part of up to
/// half is taken off. An instance that stays up for the maximum ends the row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub(crate) initial: Duration,
    pub(crate) max: Duration,
    pub(crate) limit: Option<u32>,
    pub(crate) within: Option<Duration>,
}

impl Backoff {
    /// A backoff that never gives up.
    pub fn new(initial: Duration, max: Duration) -> Self {
        Self { initial, max, limit: None, within: None }
    }

    /// Gives up on a failure that follows `restarts` restarts, `within` that time or ever.
    #[must_use]
    pub fn limit(mut self, restarts: u32, within: Option<Duration>) -> Self {
        (self.limit, self.within) = (Some(restarts), within);
        self
    }
}

impl Default for Backoff {
    /// From 100 ms to 30 s.
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(30))
    }
}
