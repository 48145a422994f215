//! What a pool is asked for, and how it answers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static IDS: AtomicU64 = AtomicU64::new(0);

/// One version of one component. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionId(u64);

impl VersionId {
    /// Makes an id that no other version has.
    #[expect(clippy::new_without_default, reason = "no two are alike")]
    pub fn new() -> Self {
        Self(IDS.fetch_add(1, Relaxed))
    }
}

/// One reservation of one instance. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReservationId(u64);

impl ReservationId {
    pub(super) fn new() -> Self {
        Self(IDS.fetch_add(1, Relaxed))
    }
}

/// One start, stop or replacement, or one of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperationId(pub(crate) u64);

/// Whom a version takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Nobody, and no instance is coming. Callers are refused, unless another version is there.
    Down,
    /// Any caller. They wait if it has no instance yet.
    Open,
    /// Its borrowers, and the callers that no newer version fits. The others go to the open version, or wait for one.
    Draining,
    /// As when draining, and also the calls made on behalf of this operation. Its work and its checks wait.
    Paused(OperationId),
}

/// What a pool must know of a version.
#[derive(Clone, Debug)]
pub struct VersionSpec {
    /// Which version this is.
    pub id: VersionId,
    /// How many instances it should have.
    pub instances: u32,
    /// How many calls may wait while it is the newest.
    pub queue_limit: u32,
    /// The versions of other components that cannot call it, since their types do not fit.
    pub excluded: Arc<[VersionId]>,
}

/// Why an instance is wanted. Waiters are served in this order, and by arrival within a line.
///
/// 1. Whatever brings the instance's reservation.
/// 2. Checks, hooks and destructors.
/// 3. Calls and work.
/// 4. The stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// A call moves this and its like often, and the processor stalls on the odd-sized copies that a lone byte leads to.
#[repr(usize)]
pub enum Kind {
    /// A readiness or liveness check.
    Check,
    /// Any other hook.
    Hook,
    /// The destructor of a resource.
    Destructor,
    /// A call or a request. Only these count against the limit on the queue.
    Call,
    /// A unit of background work. An instance does one at a time, and two versions never do them at once.
    Work,
    /// A start or a stop, which waits for every lease and loan to end and then has the whole instance.
    Exclusive,
}

/// Who holds a [`Loan`](super::Loan): one task of an instance, or with no task the whole instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Borrower {
    /// The instance, by any number that tells it from others.
    pub instance: u64,
    /// The task within it.
    pub task: Option<u64>,
}

impl Borrower {
    /// Whether the holder of a loan can get no further while this one waits.
    pub(super) fn blocks(self, holder: Self) -> bool {
        self.instance == holder.instance && self.task.is_none_or(|task| Some(task) == holder.task)
    }
}

/// A test of an instance.
pub type Filter<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

/// What a waiter needs.
#[non_exhaustive]
pub struct Request<'a, T> {
    /// Why.
    pub kind: Kind,
    /// Only the instance with this id will do.
    pub instance: Option<u64>,
    /// Only an instance of this version will do.
    pub version: Option<VersionId>,
    /// Only an instance that passes this test will do.
    pub filter: Option<Filter<T>>,
    /// It may enter the instance that is kept by this reservation.
    pub reservation: Option<ReservationId>,
    /// The reservations of its own chain of callers, which cannot end while it waits.
    pub held: &'a [ReservationId],
    /// The version that is calling, and who in it.
    pub caller: Option<(VersionId, Borrower)>,
    /// The operation on whose behalf it is made.
    pub operation: Option<OperationId>,
}

impl<T> Request<'_, T> {
    /// A request for any instance, from nobody in particular.
    pub fn new(kind: Kind) -> Self {
        let (instance, version, filter, reservation, caller, operation) = (None, None, None, None, None, None);
        Self { kind, instance, version, filter, reservation, held: &[], caller, operation }
    }

    /// A request for one instance.
    pub fn of(kind: Kind, instance: u64) -> Self {
        Self { instance: Some(instance), ..Self::new(kind) }
    }
}

/// Why a request got no instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)] // For speed, as with `Kind`.
pub enum Refusal {
    /// There is none, and none is on its way.
    Down,
    /// The one that it needs has ended, or is stopping.
    Gone,
    /// The queue is at its limit.
    Full,
    /// Its own chain of callers has reserved every instance that would do.
    Reserved,
}
