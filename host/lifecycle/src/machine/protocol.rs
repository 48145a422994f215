//! What goes into the machine, and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Rollback;
use crate::order::Order;
use crate::pool::{OperationId, Route, VersionId};
use crate::{Backoff, Error, EventKind, HookKind, OnFailure, OnStopFailure, Timeouts, defaults};

/// The settings of a system.
pub(crate) struct Settings {
    pub name: String,
    pub timeouts: Timeouts,
    pub flip_window: Duration,
    pub drain_timeout: Duration,
    pub hooks_timeout: Duration,
    pub ready_passes: u32,
    pub on_stop_failure: OnStopFailure,
}

/// The settings of one version of a component.
#[derive(Clone)]
pub(crate) struct Options {
    pub instances: u32,
    pub timeouts: Timeouts,
    pub abortable: Option<bool>,
    pub abort_grace: Duration,
    pub on_failure: OnFailure,
    pub backoff: Backoff,
    pub critical: bool,
    pub stop_first: bool,
    /// Its start and its stop have a limit even when nothing else is waiting for them.
    pub is_bounded: bool,
    pub has_start: bool,
    pub has_stop: bool,
    pub is_callable: bool,
    /// The only components that it may call, if they are named.
    pub uses: Option<BTreeSet<String>>,
    /// The versions of other components that cannot call it.
    pub excluded: Arc<[VersionId]>,
}

impl Options {
    /// For a component that is not critical, how long each step of a shutdown waits for it.
    pub fn patience(&self) -> Option<Duration> {
        (!self.critical).then(|| self.timeouts.stop.unwrap_or(defaults::NOT_CRITICAL))
    }
}

/// A definition of all the components.
pub(crate) struct Draft {
    pub order: Arc<Order>,
    /// By position.
    pub entries: Vec<Entry>,
}

pub(crate) enum Entry {
    /// Whichever version has this name when the reload begins.
    Keep,
    New(VersionId, Box<Options>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InstanceId {
    pub version: VersionId,
    /// Its slot.
    pub index: u32,
    /// Which of the component's instances it is. One that is being renewed shares this with its successor.
    pub number: u32,
    /// Tells it from those that had its index before.
    pub serial: u64,
}

/// Joins a request to its reply, or an effect to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(pub u64);

/// What a report says about an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// It lives, but cannot recover by itself.
    Reported,
    /// It is dead, so it gets no stop.
    Died,
    /// A call or request killed it. Its restart does not back off or count towards the limit.
    DiedInCall,
    /// It lives, but holds something of a dead instance. It is stopped and replaced at once and
    /// uncounted, under any policy, and there is no `component_failed`.
    Stale,
    /// It lives, but one of its calls will never end. Under [`OnFailure::Restart`] it is renewed, uncounted.
    Overdue,
    /// It works, but has done enough. It is renewed under any policy, and there is no `component_failed`.
    ///
    /// To renew an instance is to start its successor first, and then to drain and stop it.
    Worn,
    /// Something that it can do without has died, such as the instance for one request.
    /// This is the event and nothing more.
    Contained,
}

/// How closely a component is tied to an earlier one. Each implies those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependency {
    /// It has taken the other's value, or links to it.
    Calls,
    /// It can hold one of the other's resources during a call.
    Borrows,
    /// It has held one between calls, so it must stop before the version that made it.
    Keeps,
}

pub(crate) enum Input {
    Start(Ticket, Rollback),
    Warmed(Ticket),
    Restart(Ticket),
    /// The text is the reason, here and in the next two.
    Drain(Ticket, String),
    Stop(Ticket, String),
    Exit(String),
    RestartComponent(Ticket, String),
    Reload(Ticket, Draft),

    Abortable(InstanceId, bool),
    Started(InstanceId, Result<(), Error>),
    /// After a stop that succeeded, nothing is left of the instance. One that failed may have ended it too.
    Stopped {
        instance: InstanceId,
        result: Result<(), Error>,
        lives: bool,
    },
    Killed(InstanceId),
    /// `has_clients` says that a request is in flight somewhere.
    Report {
        instance: InstanceId,
        error: Error,
        cause: Cause,
        has_clients: bool,
    },
    Depends(VersionId, String, Dependency),
    Done(Ticket, Result<(), Error>),
}

pub(crate) enum Action {
    Emit(String, EventKind),
    Reply(Ticket, Result<(), Error>),
    Exit(Result<(), Error>),
    /// The system begins a new life, in which it is not draining.
    Reset,
    /// The reload that was asked for with this ticket has switched.
    Commit(Ticket),
    Route(VersionId, Route),
    /// Fires the drain signals of a version, or of the whole system. `leaves` says that its name is going too.
    SignalDrain {
        version: Option<VersionId>,
        reason: String,
        leaves: bool,
    },
    /// Ends a version's requests, and with `close` its listeners.
    Cut {
        version: VersionId,
        close: bool,
    },
    /// The version will never start again.
    Destroy(VersionId),

    /// Answered by [`Input::Started`], unless it is killed first. Its calls are on behalf of `operation`.
    Start {
        instance: InstanceId,
        order: Arc<Order>,
        operation: OperationId,
    },
    Abort(InstanceId, Error),
    Admit(InstanceId),
    /// Its successor takes the callers from here on.
    Close(InstanceId),
    /// Answered by [`Input::Stopped`], unless it is killed first.
    Stop(InstanceId),
    /// Answered by [`Input::Killed`], once none of its code is executing.
    Kill(InstanceId),

    /// Answered by [`Input::Done`], unless it is cancelled first.
    Run(Ticket, Effect),
    Cancel(Ticket),
}

/// Something to wait for. Hooks and drains end within the system's timeouts for them.
pub(crate) enum Effect {
    /// Opens a version's listeners, unless they are open. It ends at once.
    Open(VersionId),
    /// Runs the warm-up hooks of new instances.
    WarmUp(Vec<InstanceId>),
    /// Runs the hooks of a version, or of every component, and gives them a reason.
    Hooks(Option<VersionId>, HookKind, String),
    /// Waits until nothing needs a version, having closed its listeners if `close`. What is left at the timeout is cut.
    Drain { version: VersionId, close: bool, leaves: bool },
    /// Drains one instance whose successor is serving, with its drain and shutdown hooks.
    Recall(InstanceId),
    /// Waits for the calls in a paused version, and cuts nothing.
    Quiesce(VersionId),
    /// Closes every listener, and waits for every request.
    DrainAll,
    /// Waits until a caller is waiting for one of these.
    Wanted(Vec<VersionId>),
}
