//! Several instances behind one name.

use std::collections::BTreeSet;

use cotillion_test_support::{assert_contains, project};

use crate::{begin, things, wait_queued};

#[test]
fn each_instance_has_its_own_start_and_stop() {
    let outcome = project!(
        r#"
        [components.db]
        wasm = "scripted.wasm"
        instances = 3
        config.start = "log start $(count starts) of $(instance)"
        config.stop = "log stop $(count stops) of $(instance)"
        "#
    )
    .output(&["run", "--once"]);
    assert_eq!(outcome.code, 0);
    for line in ["start", "stop"].iter().flat_map(|phase| (0..3).map(move |index| format!("{phase} 1 of {index}"))) {
        assert_eq!(outcome.stderr.matches(&line).count(), 1, "{line} in {}", outcome.stderr);
    }
}

#[test]
fn when_one_instance_fails_to_start_the_others_are_stopped() {
    let mut host = project!(
        r#"
        [components.db]
        wasm = "scripted.wasm"
        instances = 3
        config.start = "if $(instance) 2 (error no more connections)"
        config.stop = "log closed $(instance)"
        "#
    )
    .run();
    assert_eq!(host.wait_exit(), 1);
    assert_eq!(host.wait_event("component_start_failed db").message(), "no more connections");
    assert_contains(host.log(), &["closed 0", "closed 1"]);
    assert!(!host.log().contains("closed 2"));
}

#[test]
fn with_four_instances_one_slow_call_delays_no_other_caller() {
    let host = things("instances = 4", "").start();
    let slow = begin(&host, "api", "link (gate slow; instance)");
    host.wait_log("waiting at gate slow");
    let calls = ["link instance", "call db instance"].repeat(20);
    let served_by: BTreeSet<_> = calls.iter().map(|call| host.script("other", call)).collect();

    assert!(!slow.is_finished());
    host.project().open_gate("slow");
    assert!(!served_by.contains(&slow.wait().expect_ok()));
}

#[test]
fn four_instances_take_four_calls_at_once_and_a_fifth_waits() {
    let host = things("instances = 4", "").start();
    let calls: Vec<_> = (0..4).map(|_| begin(&host, "other", "link (gate all; instance)")).collect();
    host.wait_nth_log("waiting at gate all", 4);
    let fifth = begin(&host, "api", "link say served");
    wait_queued(&host, 1);

    host.project().open_gate("all");
    let served_by: BTreeSet<_> = calls.into_iter().map(|call| call.wait().expect_ok()).collect();
    assert_eq!(Vec::from_iter(served_by), ["0", "1", "2", "3"]);
    assert_eq!(fifth.wait().expect_ok(), "served");
}

#[test]
fn callers_are_served_in_turn_and_those_past_the_queue_are_refused() {
    let host = things("limits.queue = 3", "").start();
    let busy = begin(&host, "api", "link gate busy");
    host.wait_log("waiting at gate busy");
    let queued = [1, 2, 3].map(|place| {
        let call = begin(&host, "other", "link count turns");
        wait_queued(&host, place);
        call
    });
    assert_contains(host.script("other", "try link count turns"), &["error: ", "db", "limits.queue"]);
    assert_contains(host.script("other", "try call db count turns"), &["error: unavailable: ", "limits.queue"]);

    host.project().open_gate("busy");
    busy.wait().expect_ok();
    assert_eq!(queued.map(|call| call.wait().expect_ok()), ["1", "2", "3"]);
}

#[test]
fn a_wait_in_the_queue_ends_at_the_call_limit_and_fails_only_the_caller() {
    let mut host = things("limits.call = '1s'", "").start();
    host.script("api", "reserve a ()");
    assert_contains(host.script("other", "try call db say hello"), &["error: unavailable: ", "db", "limits.call"]);
    assert_eq!(host.script("api", "use a say alive"), "alive");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn a_crash_replaces_one_instance_and_leaves_the_rest() {
    let host = things("instances = 2", "").start();
    host.script("api", "reserve a (); use a set state kept");
    assert_contains(host.script("other", "try link trap"), &["error: ", "db"]);
    assert_eq!(host.script("other", "link say served"), "served");
    assert_eq!(host.script("api", "use a get state"), "kept");
}
