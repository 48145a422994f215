//! A drain waits for all that an async instance has in flight.

use std::net::TcpStream;

use cotillion_test_support::{Host, Signal, assert_contains, eventually};

use crate::{BOTH_ASYNC, api, assert_logged_in_order, begin, held_at, lone, pair};

/// Sends SIGTERM, and waits until the drain has closed the port and is waiting for requests.
fn drain(host: &Host) {
    host.signal(Signal::TERM);
    eventually("the port to close", || TcpStream::connect(host.address("api")).err());
}

#[test]
fn every_request_in_flight_is_answered_before_the_stop() {
    let mut host = api("config.stop = 'log stop after $(get answers)'").start();
    let requests = ["a", "b", "c"].map(|gate| (gate, held_at(&host, gate, "fired drain; fired stop; count answers")));
    drain(&host);
    for ((gate, request), count) in requests.into_iter().zip(1..) {
        host.project().open_gate(gate);
        assert_eq!(request.wait().expect_ok(), format!("true\nfalse\n{count}"));
    }
    assert_eq!(host.wait_exit(), 0);
    host.wait_log("stop after 3");
}

#[test]
fn a_body_that_is_still_streaming_is_finished() {
    for wasm in ["async_scripted", "async_http"] {
        let mut host = lone(wasm, "").start();
        let request = begin(&host, "api", "send head; gate body; send tail");
        host.wait_log("waiting at gate body");
        drain(&host);
        host.project().open_gate("body");
        assert_eq!(request.wait().expect_ok(), "headtail", "{wasm}");
        assert_eq!(host.wait_exit(), 0);
    }
}

#[test]
fn a_stock_services_work_after_its_response_is_awaited() {
    for keys in ["", "instances = 1"] {
        let mut host = lone("async_http", keys).start();
        for gate in ["a", "b"] {
            assert_eq!(host.script("api", &format!("send early; finish; gate {gate}; log {gate} is done")), "early");
        }
        drain(&host);
        for gate in ["b", "a"] {
            assert_eq!(host.get("admin", "/health/live").json()["state"], "draining");
            host.project().open_gate(gate);
            host.wait_log(&format!("{gate} is done"));
        }
        assert_eq!(host.wait_exit(), 0);
    }
}

#[test]
fn a_stock_services_endless_task_is_cut_at_the_timeout() {
    for keys in ["", "instances = 1"] {
        let mut host = lone("async_http", &format!("{keys}\n[shutdown]\ndrain-timeout = 200")).start();
        host.script("api", "spawn (forever sleep 10)");
        assert_eq!(host.stop(), 1);
    }
}

#[test]
fn a_task_that_has_begun_a_request_holds_the_drain_and_can_still_call_earlier_components() {
    let mut host = pair(BOTH_ASYNC, "config.stop = 'log db has $(get row)'", "").start();
    assert_eq!(host.script("api", "begin-request; spawn (gate job; link set row saved; end-request); say ok"), "ok");
    drain(&host);
    assert_eq!(host.get("admin", "/health/ready").json()["inFlightRequests"], 1);
    host.project().open_gate("job");
    assert_eq!(host.wait_exit(), 0);
    host.wait_log("db has saved");
}

#[test]
fn an_endless_request_is_cut_at_the_timeout_and_the_short_one_is_not() {
    let mut host = api("config.stop = 'log stop ran'\n[shutdown]\ndrain-timeout = '2s'").start();
    let endless = begin(&host, "api", "log streaming; forever (send drop; sleep 20)");
    let short = begin(&host, "api", "log waiting; quiet wait drain; say done");
    host.wait_log("stdout: streaming");
    host.wait_log("stdout: waiting");
    host.signal(Signal::TERM);
    assert_eq!(short.wait().expect_ok(), "done");
    assert!(endless.try_wait().is_err());
    assert_eq!(host.wait_exit(), 1);
    host.wait_log("stop ran");
}

#[test]
fn signals_and_hooks_come_in_their_order() {
    let mut host = api("config.start = '''
            spawn (log drain signal: $(wait drain))
            spawn (wait stop; log stop signal)
            register warmup a (sleep 1; log warm-up hook)
            register drain b (sleep 100; log drain hook: $(get reason))
            register shutdown c (sleep 1; log shutdown hook)
            register shutdown d (log removed hook); unregister shutdown d
         '''
         config.stop = 'sleep 100; log stop ran'")
    .start();
    assert_eq!(host.stop(), 0);
    assert_logged_in_order(
        &host,
        &["warm-up hook", "drain signal:", "drain hook:", "stdout: shutdown hook", "stdout: stop signal", "stop ran"],
    );
    assert_contains(host.wait_log("drain signal:"), &["SIGTERM"]);
    assert_contains(host.wait_log("drain hook:"), &["SIGTERM"]);
    assert!(!host.log().contains("removed hook"));
}

#[test]
fn a_late_hook_is_reported_and_kills_nothing() {
    let mut host = api("config.start = 'register drain slow (wait stop; log hook ended) timeout 100'
         config.stop = 'log stop ran'")
    .start();
    assert_eq!(host.stop(), 0);
    assert_eq!(host.wait_event("hook_finished api")["timedOut"], true);
    assert_logged_in_order(&host, &["hook ended", "stop ran"]);
}
