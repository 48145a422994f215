//! The pool alone, lending numbers. Nothing here needs a runtime or a clock.

use std::sync::Arc;

use futures::FutureExt;

use super::*;

struct Numbered(u64, Arc<Pool<Numbered>>);

impl Pooled for Numbered {
    fn pool(&self) -> &Pool<Self> {
        &self.1
    }

    fn id(&self) -> u64 {
        self.0
    }
}

type Numbers = Arc<Pool<Numbered>>;

fn spec(instances: u32) -> VersionSpec {
    VersionSpec { id: VersionId::new(), instances, queue_limit: 3, excluded: [].into() }
}

/// Opens a version whose instances have these numbers.
fn serve<const N: usize>(pool: &Numbers, spec: &VersionSpec, numbers: [u64; N], capacity: u32) -> [Arc<Numbered>; N] {
    pool.route(spec, Route::Open);
    numbers.map(|number| {
        let instance = Arc::new(Numbered(number, pool.clone()));
        drop(pool.add(spec.id, &instance, capacity));
        pool.open(&instance);
        instance
    })
}

/// A pool with one version, whose one instance is number 1.
fn single() -> (Numbers, VersionSpec, Arc<Numbered>) {
    let (pool, spec) = (Numbers::default(), spec(1));
    let [instance] = serve(&pool, &spec, [1], 1);
    (pool, spec, instance)
}

fn call() -> Request<'static, Numbered> {
    Request::new(Kind::Call)
}

fn call_from(version: VersionId, borrower: Borrower) -> Request<'static, Numbered> {
    Request { caller: Some((version, borrower)), ..call() }
}

#[track_caller]
fn lease(pool: &Numbers, request: Request<'_, Numbered>) -> Lease<Numbered> {
    pool.enter(&request).answer().now_or_never().expect("it had to wait").expect("it was refused")
}

#[track_caller]
fn refusal(pool: &Numbers, request: Request<'_, Numbered>) -> Refusal {
    pool.enter(&request).answer().now_or_never().expect("it had to wait").err().expect("it got an instance")
}

#[track_caller]
fn queue<'a>(pool: &'a Numbers, request: Request<'_, Numbered>) -> Waiter<'a, Numbered> {
    let Entered::Queued(waiter) = pool.enter(&request) else { panic!("it was answered at once") };
    waiter
}

/// The number that a waiter has been given, if any. Its lease ends at once.
fn answer(waiter: &mut Waiter<'_, Numbered>) -> Option<Result<u64, Refusal>> {
    Some(waiter.now_or_never()?.map(|lease| lease.instance.0))
}

const BORROWER: Borrower = Borrower { instance: 7, task: None };

#[test]
fn a_call_takes_the_least_busy_instance() {
    let pool = Numbers::default();
    serve(&pool, &spec(2), [1, 2], 2);
    let leases = [(); 4].map(|()| lease(&pool, call()));
    assert_eq!(leases.each_ref().map(|lease| lease.instance.0), [1, 2, 1, 2]);
    assert_eq!(answer(&mut queue(&pool, call())), None);
}

#[test]
fn checks_go_before_calls_in_their_order_and_the_stop_goes_last() {
    let (pool, ..) = single();
    let held = lease(&pool, call());
    let [stop, first, second, check] =
        [Request::of(Kind::Exclusive, 1), call(), call(), Request::of(Kind::Check, 1)].map(|it| queue(&pool, it));
    drop(held);
    let mut waiters = vec![stop, second, first, check];
    while let Some(mut next) = waiters.pop() {
        assert!(waiters.iter_mut().all(|later| answer(later).is_none()));
        assert_eq!(answer(&mut next), Some(Ok(1)));
    }
}

#[test]
fn only_calls_count_against_the_limit_and_one_that_leaves_frees_its_place() {
    let (pool, ..) = single();
    let _held = lease(&pool, call());
    let mut waiters = Vec::from([(); 3].map(|()| queue(&pool, call())));
    assert_eq!(refusal(&pool, call()), Refusal::Full);
    let _check = queue(&pool, Request::of(Kind::Check, 1));
    waiters.pop();
    assert_eq!(pool.queue_depth(), 2);
    let _admitted = queue(&pool, call());
}

#[test]
fn an_answer_that_nobody_takes_passes_to_the_next_waiter() {
    let (pool, ..) = single();
    let held = lease(&pool, call());
    let (first, mut second) = (queue(&pool, call()), queue(&pool, call()));
    drop((held, first));
    assert_eq!(answer(&mut second), Some(Ok(1)));
}

#[test]
fn the_queue_outlives_versions_and_is_refused_only_when_none_is_coming() {
    let (pool, first, instance) = single();
    let _held = lease(&pool, call());
    let (mut waiter, mut tied) = (queue(&pool, call()), queue(&pool, Request::of(Kind::Call, 1)));
    let (second, third) = (spec(1), spec(1));
    pool.route(&second, Route::Open);
    pool.route(&first, Route::Down);
    pool.remove(&instance);
    assert_eq!((answer(&mut waiter), answer(&mut tied)), (None, Some(Err(Refusal::Gone))));
    serve(&pool, &third, [3], 1);
    pool.route(&second, Route::Down);
    assert_eq!(answer(&mut waiter), Some(Ok(3)));

    let _held = lease(&pool, call());
    let mut waiter = queue(&pool, call());
    pool.route(&third, Route::Down);
    assert_eq!(answer(&mut waiter), Some(Err(Refusal::Down)));
}

#[test]
fn a_draining_version_keeps_its_borrowers_and_the_callers_that_the_new_one_does_not_fit() {
    let (pool, old, instance) = single();
    let (misfit, caller) = (VersionId::new(), VersionId::new());
    let loan = Loan::new(&instance, BORROWER);
    serve(&pool, &VersionSpec { excluded: [misfit].into(), ..spec(1) }, [2], 1);
    pool.route(&old, Route::Draining);
    let other = Borrower { instance: 8, task: None };
    let served_by = |version, borrower| lease(&pool, call_from(version, borrower)).instance.0;
    assert_eq!([served_by(caller, BORROWER), served_by(misfit, other), served_by(caller, other)], [1, 1, 2]);

    assert_eq!(pool.idle(old.id).now_or_never(), None);
    drop(loan);
    assert_eq!(pool.idle(old.id).now_or_never(), Some(()));
    assert_eq!(served_by(caller, BORROWER), 2);
}

#[test]
fn a_paused_version_takes_only_the_calls_of_its_operation() {
    let (pool, spec, _) = single();
    pool.route(&spec, Route::Paused(OperationId(5)));
    let (mut outsider, mut work) = (queue(&pool, call()), queue(&pool, Request::of(Kind::Work, 1)));
    drop(lease(&pool, Request { operation: Some(OperationId(5)), ..call() }));
    assert_eq!((answer(&mut outsider), answer(&mut work)), (None, None));
    pool.route(&spec, Route::Open);
    assert_eq!((answer(&mut outsider), answer(&mut work)), (Some(Ok(1)), Some(Ok(1))));
}

#[test]
fn work_passes_to_a_new_version_when_the_last_unit_of_the_old_one_ends_or_dies() {
    for dies in [false, true] {
        let (pool, old, instance) = single();
        let unit = lease(&pool, Request::of(Kind::Work, 1));
        serve(&pool, &spec(1), [2], 1);
        pool.route(&old, Route::Draining);
        let [mut late, mut next] = [1, 2].map(|id| queue(&pool, Request::of(Kind::Work, id)));
        assert_eq!(answer(&mut next), None);
        // Its stop has begun, and is waiting for the unit.
        pool.route(&old, Route::Down);
        assert_eq!(answer(&mut next), None);
        if dies {
            pool.remove(&instance);
        } else {
            drop(unit);
        }
        assert_eq!((answer(&mut next), answer(&mut late)), (Some(Ok(2)), dies.then_some(Err(Refusal::Gone))));
    }
}

#[test]
fn a_reservation_keeps_others_out_and_its_own_chain_is_refused_rather_than_stuck() {
    let (pool, spec, instance) = single();
    let reservation = pool.reserve(&instance);
    let mut other = queue(&pool, call());
    drop(lease(&pool, Request { reservation: Some(reservation), ..Request::of(Kind::Call, 1) }));
    assert_eq!(refusal(&pool, Request { held: &[reservation], ..call() }), Refusal::Reserved);
    assert_eq!((answer(&mut other), pool.idle(spec.id).now_or_never()), (None, None));
    pool.unreserve(&instance, Some(reservation));
    assert_eq!(answer(&mut other), Some(Ok(1)));
}

#[test]
fn a_closed_instance_serves_only_its_borrowers_and_its_stop_waits_for_them() {
    let (pool, _, instance) = single();
    let loan = Loan::new(&instance, BORROWER);
    pool.close(&instance);
    let mut stop = queue(&pool, Request::of(Kind::Exclusive, 1));
    assert_eq!(refusal(&pool, Request::of(Kind::Call, 1)), Refusal::Gone);
    drop(lease(&pool, Request { instance: Some(1), ..call_from(VersionId::new(), BORROWER) }));
    assert_eq!(answer(&mut stop), None);
    drop(loan);
    assert_eq!(answer(&mut stop), Some(Ok(1)));
}
