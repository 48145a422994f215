//! The one way in. Whatever calls an instance takes a lease with [`enter`], and uses it with [`run`].

use std::future::{poll_fn, ready};
use std::task::Poll;
use std::time::Instant;

use cotillion_lifecycle::pool::{Borrower, Entered, Filter, Kind, Pooled, Request, ReservationId};
use futures::FutureExt;
use futures::future::Either;
use tokio::task::coop::unconstrained;
use tokio::time::{sleep_until, timeout_at};

use super::{Inline, Unanswered};
use crate::instance::{CallContext, Caller, Death, Definition, Instance, Job, Lease};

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
/// A call or a check waits there for `limits.call` at most, and no longer than its caller will.
#[inline]
pub(crate) fn enter<'a>(
    target: Target<'a>,
    call: &'a mut CallContext,
) -> impl Future<Output = Result<Lease, Unanswered>> + use<'a> {
    let mut request = Request::new(call.kind);
    (request.held, request.operation) = (&call.reservations, call.operation);
    request.caller = (call.caller.as_ref())
        .map(|it| (it.version(), Borrower { task: (!it.blocks).then_some(it.task), ..it.borrower() }));
    let definition = match target {
        Target::Component(definition) => definition,
        Target::Version(definition, filter) => {
            (request.version, request.filter) = (Some(definition.spec.id), filter);
            definition
        }
        Target::Instance(instance, reservation) => {
            (request.instance, request.reservation) = (Some(instance.id()), reservation);
            &instance.definition
        }
    };
    if request.reservation.is_none() && call.due.is_some_and(|due| due <= call.began) {
        return Either::Left(ready(Err(Unanswered::no_time(definition))));
    }
    let refused = |why| Unanswered::refused(definition, why);
    // A call that need not wait does not carry the state of one that does.
    match definition.pool.enter(&request) {
        Entered::Answered(answer) => Either::Left(ready(answer.map_err(refused))),
        Entered::Queued(waiter) => Either::Right(Box::pin(async move {
            let _waiting = call.caller.clone().map(Caller::wait);
            let limit = call.began + definition.settings().limits.call;
            let answer = match (call.kind, call.due.filter(|due| *due < limit)) {
                (_, Some(due)) => timeout_at(due.into(), waiter).await.map_err(|_| Unanswered::no_time(definition))?,
                (Kind::Call | Kind::Check, None) => {
                    timeout_at(limit.into(), waiter).await.map_err(|_| Unanswered::late(definition))?
                }
                _ => waiter.await,
            };
            call.began = Instant::now();
            answer.map_err(refused)
        })),
    }
}

/// Begins a call with `run`, and waits for it until it is late or its caller must give up. It runs on after that.
#[inline]
pub(crate) fn answer<'a, T: Send + 'static, F: FnOnce(Lease, Box<CallContext>) -> Inline<Result<T, Death>>>(
    callee: &'a Definition,
    lease: Lease,
    call: Box<CallContext>,
    run: F,
) -> impl Future<Output = Result<T, Unanswered>> + use<'a, T, F> {
    let (mut caller, began, due) = (call.caller.clone(), call.began, call.due);
    let limit = lease.instance.definition.settings().limits.call;
    let (mut running, mut waiting) = (run(lease, call), None);
    poll_fn(move |cx| {
        if let Poll::Ready(outcome) = running.poll_unpin(cx) {
            return Poll::Ready(outcome.map_err(|death| Unanswered::died(callee, &death)));
        }
        let due = due.filter(|due| *due < began + limit);
        let (timer, _) = waiting.get_or_insert_with(|| {
            let timer = Box::pin(unconstrained(sleep_until(due.unwrap_or(began + limit).into())));
            (timer, caller.take().map(Caller::wait))
        });
        timer.poll_unpin(cx).map(|()| Err(Unanswered::timed_out(callee, due.is_some())))
    })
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
