//! The one way in. Whatever calls an instance takes a lease with [`enter`], and uses it with [`run`].

use std::future::ready;

use cotillion_lifecycle::pool::{Borrower, Entered, Filter, Kind, Pooled, Request, ReservationId};
use futures::future::Either;

use super::{Inline, Unanswered};
use crate::instance::{CallContext, Death, Definition, Instance, Job, Lease};

/// Which instances will do for a call.
pub(crate) enum Target<'a> {
    /// Any of the component of which this is a version, in whichever version is serving when the call's turn comes.
    Component(&'a Definition),
    /// Any of this version that passes the test, if there is one.
    Version(&'a Definition, Option<Filter<Instance>>),
    /// This one, with the reservation that lets the call in.
    Instance(&'a Instance, Option<ReservationId>),
}

/// Takes a place in the queue at once, so that whatever is asked for later comes after it.
/// A call or a check waits there for `limits.call` at most.
#[inline]
pub(crate) fn enter<'a>(
    target: Target<'a>,
    call: &CallContext,
) -> impl Future<Output = Result<Lease, Unanswered>> + use<'a> {
    let mut request = Request::new(call.kind);
    (request.held, request.operation) = (&call.reservations, call.operation);
    request.caller =
        call.caller.map(|it| (it.version, Borrower { task: it.call.task.filter(|_| !it.blocks), ..it.call }));
    let definition = match target {
        Target::Component(definition) => definition,
        Target::Version(definition, filter) => {
            (request.version, request.filter) = (Some(definition.terms.id), filter);
            definition
        }
        Target::Instance(instance, reservation) => {
            (request.instance, request.reservation) = (Some(instance.id()), reservation);
            &instance.definition
        }
    };
    let (refused, is_limited) =
        (|why| Unanswered::refused(definition, why), matches!(call.kind, Kind::Call | Kind::Check));
    // A call that need not wait does not carry the state of one that does.
    match definition.pool.enter(&request) {
        Entered::Answered(answer) => Either::Left(ready(answer.map_err(refused))),
        Entered::Queued(waiter) => Either::Right(Box::pin(async move {
            match is_limited {
                true => tokio::time::timeout(definition.settings().limits.call, waiter).await,
                false => Ok(waiter.await),
            }
            .map_err(|_| Unanswered::late(definition))?
            .map_err(refused)
        })),
    }
}

/// Runs a job to its end in its caller's task, or in one of its own if the caller goes away.
#[inline]
pub(crate) fn run<T: Send + 'static>(
    lease: Lease,
    call: Box<CallContext>,
    job: impl Job<T>,
) -> Inline<Result<T, Death>> {
    Inline::new(async move {
        let lease = lease;
        lease.instance.execute(call, job).await
    })
}
