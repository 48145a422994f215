//! An async instance runs its tasks between calls, and takes many calls at once.

use std::collections::BTreeSet;

use cotillion_test_support::{Host, Signal, eventually};

use crate::{api, begin, held_at, wait_output};

const CALLS_AT_ONCE: usize = 256;

fn wait_queued(host: &Host, callers: u32) {
    let queued = || host.metric(r#"cotillion_queue_depth{component="api"}"#);
    eventually("callers to queue", || (queued() == f64::from(callers)).then_some(()));
}

#[test]
fn a_task_from_the_start_runs_with_no_call_to_drive_it_and_through_the_stop() {
    let mut host = api("config.start = 'spawn (forever (log tick $(count ticks) done; sleep 10))'
         config.stop = 'log stopping; set ticks 1000000; gate stop'")
    .start();
    host.wait_log("tick 5 done");
    host.signal(Signal::TERM);
    host.wait_log("tick 1000005 done");
    host.project().open_gate("stop");
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn a_task_outlives_the_request_that_spawned_it_and_limits_call() {
    let host = api("limits.call = '1s'").start();
    assert_eq!(host.script("api", "spawn (sleep 1500; set job done); say accepted"), "accepted");
    wait_output(&host, "api", "get job", "done");
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn requests_overlap_in_one_instance_and_end_in_any_order() {
    let host = api("").start();
    let (first, second) = (held_at(&host, "first", "count n"), held_at(&host, "second", "count n"));
    assert_eq!(host.script("api", "count n"), "1");
    host.project().open_gate("second");
    assert_eq!(second.wait().expect_ok(), "2");
    host.project().open_gate("first");
    assert_eq!(first.wait().expect_ok(), "3");
}

#[test]
fn a_full_instance_queues_callers_and_a_full_queue_refuses_them() {
    let host = api("limits = { queue = 2, call = '10m' }").start();
    let script = "log inside; quiet wait drain; count n";
    // The guest's first unit of work can still hold a place, so the queue is filled only once these are all inside.
    let mut requests: Vec<_> = (0..CALLS_AT_ONCE).map(|_| begin(&host, "api", script)).collect();
    host.wait_nth_log("inside", CALLS_AT_ONCE);
    requests.extend((0..2).map(|_| begin(&host, "api", script)));
    wait_queued(&host, 2);
    assert_eq!(begin(&host, "api", script).wait().status, 503);
    assert_eq!(host.log().matches("inside").count(), CALLS_AT_ONCE);

    host.signal(Signal::TERM);
    let counts: BTreeSet<usize> = requests.into_iter().map(|it| it.wait().expect_ok().parse().unwrap()).collect();
    assert_eq!(counts, (1..=CALLS_AT_ONCE + 2).collect());
}

#[test]
fn a_pool_spreads_calls_that_overlap() {
    let host = api("instances = 2").start();
    let requests = ["a", "b"].map(|gate| held_at(&host, gate, "instance"));
    for gate in ["a", "b"] {
        host.project().open_gate(gate);
    }
    assert_eq!(BTreeSet::from(requests.map(|request| request.wait().expect_ok())), ["0".into(), "1".into()].into());
}

#[test]
fn work_and_checks_run_beside_requests() {
    let host = api("config.work = 'gate work; log worked'
         config.start = 'register readiness probe (say $(get state)) timeout 60000'")
    .start();
    host.wait_log("waiting at gate work");
    let _held = begin(&host, "api", "set state busy; gate request");
    host.wait_log("waiting at gate request");
    let check = &host.get("admin", "/health/ready").json()["checks"][0];
    assert_eq!((&check["ok"], &check["detail"]), (&true.into(), &"busy".into()), "{check}");
    host.project().open_gate("work");
    host.wait_log("worked");
}

#[test]
fn a_client_that_hangs_up_leaves_its_call_and_the_others_to_finish() {
    let host = api("").start();
    let other = held_at(&host, "other", "get job");
    drop(held_at(&host, "gone", "set job done"));
    host.project().open_gate("gone");
    wait_output(&host, "api", "get job", "done");
    host.project().open_gate("other");
    assert_eq!(other.wait().expect_ok(), "done");
}

#[test]
fn a_task_that_only_yields_starves_no_request() {
    let mut host = api("config.start = 'spawn (forever yield)'").start();
    assert_eq!(host.script("api", "sleep 1; say served"), "served");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_plain_import_of_wasi_0_2_holds_up_every_task() {
    let host = api("config.start = 'spawn (forever (count ticks; sleep 1))'").start();
    let ticks = |wait| host.script("api", &format!("get ticks; {wait}; get ticks"));
    let held = ticks("plain sleep 200");
    assert_eq!(held.lines().next(), held.lines().last());
    eventually("ticks during an async wait", || {
        let free = ticks("sleep 50");
        (free.lines().next() != free.lines().last()).then_some(())
    });
}
