//! Resources and reservations cross a link whichever side is async.

use cotillion_test_support::{assert_contains, eventually};

use crate::{ASYNC_CALLS_PLAIN, BOTH_ASYNC, PAIRINGS, begin, pair, wait_output};

#[test]
fn resources_are_made_borrowed_passed_back_and_dropped() {
    for pairing in PAIRINGS {
        let host = pair(pairing, "", "").start();
        host.script("api", "new a (count drops); open b (count drops) (sleep 1)");
        assert_eq!(host.script("api", "use a get thing; use b get thing; pair b a"), "1\n2\n2 1");
        assert_eq!(host.script("api", "consume a; link get drops"), "1");
        assert_eq!(host.script("api", "close b; link get drops"), "2");
        // A destructor runs ahead of later calls.
        host.script(
            "api",
            "repeat 200 (new c (set c dropped); link set c held; close c; if $(link get c) held (error late))",
        );
    }
}

#[test]
fn calls_on_one_resource_may_overlap() {
    let host = pair(BOTH_ASYNC, "", "").start();
    let request = begin(&host, "api", "new a (); together 3 (use a (gate all; get thing)); close a");
    host.wait_nth_log("waiting at gate all", 3);
    host.project().open_gate("all");
    assert_eq!(request.wait().expect_ok(), "1 1 1");
}

#[test]
fn the_holders_death_runs_each_destructor_once() {
    for pairing in PAIRINGS {
        let mut host = pair(pairing, "config.stop = 'log dropped $(get drops) in all'", "").start();
        assert_eq!(begin(&host, "api", "new a (count drops); open b (count drops); trap").wait().status, 500);
        wait_output(&host, "db", "get drops", "2");
        host.script("api", "open c (count drops)");
        assert_eq!(host.stop(), 0);
        host.wait_log("dropped 3 in all");
    }
}

#[test]
fn a_resource_made_for_a_call_that_was_given_up_is_dropped() {
    for pairing in [ASYNC_CALLS_PLAIN, BOTH_ASYNC] {
        let host = pair(pairing, "", "").start();
        let request = begin(&host, "api", "race (reserve a (count drops) (gate slow)) (gate bored)");
        host.wait_log("waiting at gate slow");
        host.project().open_gate("bored");
        request.wait().expect_ok();
        host.project().open_gate("slow");
        wait_output(&host, "api", "link get drops", "1");
    }
}

#[test]
fn a_resource_outlives_a_call_on_it_that_was_given_up() {
    for pairing in [ASYNC_CALLS_PLAIN, BOTH_ASYNC] {
        let mut host = pair(pairing, "", "").start();
        let script =
            "new a (log dropped after $(get job)); race (use a (gate slow; set job done)) (gate bored); close a";
        let request = begin(&host, "api", script);
        host.wait_log("waiting at gate slow");
        host.project().open_gate("bored");
        request.wait().expect_ok();
        host.project().open_gate("slow");
        assert_contains(host.wait_log("dropped after"), &["dropped after done"]);
        assert_eq!(host.stop(), 0);
        assert_eq!(host.names("component_failed"), [""; 0]);
    }
}

#[test]
fn a_resource_of_a_dead_instance_reaches_nothing() {
    for pairing in PAIRINGS {
        let host = pair(pairing, "", "").start();
        let output = host.script("api", "new a (); quiet try link trap; new b (); try use a get thing; close a");
        assert_contains(output, &["error: ", "db"]);
        assert_eq!(host.script("api", "use b get thing"), "1");
    }
}

#[test]
fn a_holder_that_keeps_a_dead_resource_is_replaced() {
    for pairing in PAIRINGS {
        let host = pair(pairing, "", "config.start = 'new session ()'").start();
        assert_contains(host.script("api", "quiet try link trap; try use session say hello"), &["error: "]);
        host.wait_event("component_restarted api");
        assert_eq!(host.script("api", "use session say hello"), "hello");
    }
}

#[test]
fn a_reserved_instance_takes_no_other_call() {
    for pairing in PAIRINGS {
        let host = pair(pairing, "instances = 2", "").start();
        let reserved = host.script("api", "reserve a (); use a instance");
        let free = if reserved == "0" { "1" } else { "0" };
        for _ in 0..3 {
            assert_eq!(host.script("api", "link instance; use a instance"), format!("{free}\n{reserved}"));
            assert_eq!(host.script("db", "instance"), free);
        }
    }
}

/// Unlike a plain holder, which could only be waiting for itself.
#[test]
fn an_async_holders_other_tasks_wait_for_its_reservation_to_end() {
    let host = pair(ASYNC_CALLS_PLAIN, "", "").start();
    let holder =
        begin(&host, "api", "reserve a (set transaction over); use a set transaction open; gate commit; close a");
    host.wait_log("waiting at gate commit");
    let other = begin(&host, "api", "link get transaction");
    let is_queued = || host.metric(r#"cotillion_queue_depth{component="db"}"#) == 1.0;
    eventually("the other call to queue", || (is_queued() || other.is_finished()).then_some(()));
    host.project().open_gate("commit");
    holder.wait().expect_ok();
    assert_eq!(other.wait().expect_ok(), "over");
}

/// A destructor runs outside Wasmtime's event loop, so it can come while any other call is at any of its waits.
#[test]
fn destructors_mix_with_calls_that_wait_yield_and_cancel() {
    let mut host = pair(BOTH_ASYNC, "config.start = 'spawn (forever (race (sleep) (yield)))'", "").start();
    let round =
        "new $(count slots) (); link (race (wait stop) (sleep 1)); race (link sleep 1) (yield); open a (count drops)";
    host.script("api", &format!("together 20 (repeat 10 ({round})); close a"));
    wait_output(&host, "db", "get drops", "200");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}
