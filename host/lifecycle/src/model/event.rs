//! Everything that a system tells its listeners.

use std::net::SocketAddr;
use std::ops::Not;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use strum::IntoStaticStr;

use super::wording::{as_millis, as_rfc3339};
use crate::{Error, HookKind};

/// Something that happened. It serializes as one line of `--events`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// When.
    #[serde(serialize_with = "as_rfc3339")]
    pub time: SystemTime,
    /// What.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The component or, for an event of the whole system, the system.
    pub name: String,
}

impl Event {
    /// An event that happens now.
    pub fn new(name: impl Into<String>, kind: EventKind) -> Self {
        Self { time: SystemTime::now(), kind, name: name.into() }
    }

    /// Says that `name` accepts connections at `address`.
    pub fn listening(name: impl Into<String>, address: SocketAddr) -> Self {
        Self::new(name, EventKind::Listening { address })
    }
}

/// The kinds of event, each with its fields.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a field means the same in every variant")]
pub enum EventKind {
    /// A start of the system began.
    SystemStartInitiated,
    /// Every component has started.
    SystemStartSucceeded {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// The start failed or timed out. A stop follows.
    SystemStartFailed {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        error: Error,
    },
    /// A stop of the system began.
    SystemStopInitiated,
    /// Every component has stopped.
    SystemStopSucceeded {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// The stop failed or timed out.
    SystemStopFailed {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        error: Error,
    },
    /// The system has started and is warm.
    SystemReady,
    /// The system turned unready.
    SystemDraining { reason: String },
    /// A component's start began.
    ComponentStartInitiated,
    /// All its instances have started.
    ComponentStartSucceeded {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// Its start failed or timed out.
    ComponentStartFailed {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        error: Error,
    },
    /// Its start was not called.
    ComponentStartSkipped { reason: Reason },
    /// Its start gave up after the abort signal, or was killed for not doing so.
    ComponentStartAborted {
        reason: Reason,
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// A component's stop began.
    ComponentStopInitiated,
    /// All its instances have stopped.
    ComponentStopSucceeded {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// Its stop failed or timed out.
    ComponentStopFailed {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        error: Error,
    },
    /// Its stop was not called.
    ComponentStopSkipped { reason: Reason },
    /// An instance failed after its start, or its replacement did.
    ComponentFailed { error: Error },
    /// An instance was replaced, or the whole component was stopped and started.
    ComponentRestarted {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// A new version took over, and the old one has stopped.
    ComponentReloaded {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
    },
    /// A new version could not take over.
    ComponentReloadFailed {
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        error: Error,
    },
    /// A plugin set has a new member.
    PluginAdded,
    /// A member has left its set.
    PluginRemoved,
    /// A member's file or settings were not accepted, or it did not start.
    PluginRefused { error: Error },
    /// A run of a scheduled command ended.
    ScheduleFinished {
        ok: bool,
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
    },
    /// A run fell due while the last went on.
    ScheduleSkipped,
    /// A listener opened.
    Listening { address: SocketAddr },
    /// A warm-up, drain or shutdown hook ended in all the component's instances, or was late.
    HookFinished {
        kind: HookKind,
        hook: String,
        ok: bool,
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
        #[serde(skip_serializing_if = "Not::not")]
        timed_out: bool,
    },
    /// A phase of the drain ended. A phase with nothing to wait for has no event.
    DrainPhaseFinished {
        phase: DrainPhase,
        #[serde(serialize_with = "as_millis")]
        duration: Duration,
        #[serde(skip_serializing_if = "Not::not")]
        timed_out: bool,
    },
}

/// Why a start or stop was skipped, or a start aborted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It is already running.
    Started,
    /// It is not running.
    Stopped,
    /// It has no such function.
    Missing,
    /// It failed, or another component did.
    Failure,
    /// The system's limit ran out.
    Timeout,
    /// A stop came.
    Abort,
}

impl Reason {
    /// Its name in an event.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The steps of a drain that take time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DrainPhase {
    /// Running the drain hooks.
    DrainHooks,
    /// Serving on while unready, so that load balancers can notice.
    FlipWindow,
    /// Closing the listeners and waiting for requests. It has timed out if requests were cut.
    Requests,
    /// Running the shutdown hooks.
    ShutdownHooks,
}
