//! What one call into an instance carries. A request, a linked call, a hook and a unit of work all have one.

use std::any::Any;

use cotillion_lifecycle::Cause;
use cotillion_lifecycle::pool::{Borrower, Kind, OperationId, ReservationId, VersionId};
use futures::future::BoxFuture;
use humantime::format_duration;

use super::{Instance, StoreData};
use crate::telemetry::Trace;

/// It is made in a box, since a call moves it through several futures, and copying it there costs a tenth of the call.
pub(crate) struct CallContext {
    pub kind: Kind,
    pub deadline: Deadline,
    pub trace: Trace,
    /// `None` if the host itself, a client or an embedder is calling.
    pub caller: Option<Caller>,
    /// The restart or reload on whose behalf the first call of its chain was made.
    pub operation: Option<OperationId>,
    /// The reservations that its callers hold.
    pub reservations: Box<[ReservationId]>,
    /// Tells it from the other calls in its instance. It is 0 for work with no end, such as a background task.
    pub task: u64,
    /// It has asked to reserve its instance.
    pub has_reserved: bool,
    pub holdings: Option<Box<dyn Holdings>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub version: VersionId,
    /// The call that it is making this one from.
    pub call: Borrower,
    /// Nothing else in its instance runs until it has its answer.
    pub blocks: bool,
    /// Its `limits.message`.
    pub message_limit: u64,
}

/// When a call has taken too long, and its instance is killed.
#[derive(Default)]
pub(crate) enum Deadline {
    /// Any limit is the lifecycle's, as for a start, a stop, a hook or a unit of work.
    #[default]
    None,
    /// After `limits.call`. The text says what the call is.
    Limit(&'static str),
    /// When its trigger says so.
    Watched(Box<dyn Watchdog>),
}

pub(crate) trait Watchdog: Send + Sync {
    /// Resolves when the instance should be killed, with what has outlasted what.
    fn expired<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, String>;
}

/// What a call has come to hold of other instances.
pub(crate) trait Holdings: Any + Send + Sync {
    /// The call has ended, so whatever it still holds is kept by its instance.
    fn settle(&mut self, store: &StoreData);
}

impl CallContext {
    pub fn new(kind: Kind, deadline: Deadline, trace: Trace) -> Box<Self> {
        let (caller, operation, reservations, holdings) = Default::default();
        Box::new(Self {
            kind,
            deadline,
            trace,
            caller,
            operation,
            reservations,
            task: 1,
            has_reserved: false,
            holdings,
        })
    }

    /// For a call that the host makes with no deadline, in no trace.
    pub fn unlimited(kind: Kind) -> Box<Self> {
        Self::new(kind, Deadline::None, Trace::default())
    }

    /// For an async instance's tasks, and for a command that runs until it is stopped.
    pub fn background() -> Box<Self> {
        let mut call = Self::unlimited(Kind::Hook);
        call.task = 0;
        call
    }

    /// A death is not counted against an instance when another component or a client asked for the call.
    pub(super) fn cause(&self) -> Cause {
        if matches!(self.kind, Kind::Call | Kind::Destructor) { Cause::DiedInCall } else { Cause::Died }
    }
}

impl Deadline {
    /// Resolves when the time is up, with what has outlasted what.
    pub(super) async fn expired(&self, instance: &Instance) -> String {
        let limit = instance.definition.settings().limits.call;
        match self {
            Self::None => std::future::pending().await,
            Self::Limit(what) => {
                tokio::time::sleep(limit).await;
                format!("{what} outlasted `limits.call`, {}", format_duration(limit))
            }
            Self::Watched(watchdog) => watchdog.expired(instance).await,
        }
    }
}
