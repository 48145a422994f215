//! However a handler fails, the client can tell.

use std::io::{ErrorKind, Read};

use cotillion_test_support::{Host, assert_contains};

use crate::peer::{LAST_CHUNK, Peer};
use crate::system::{api, held_at, script, stock, wait_in_flight};

#[test]
fn a_handler_that_gives_no_response_gets_500_with_the_cause_in_the_log() {
    // With a limit longer than the test's patience, only a prompt answer passes.
    let keys = "limits.call = '10m'\nlimits.memory = '16MiB'";
    for project in [api(keys), stock(keys)] {
        let host = project.start();
        for (failure, cause) in [
            ("abandon", "without a response"),
            ("trap", "unreachable"),
            ("panic out of teapots", "out of teapots"),
            ("exit 0", "exit"),
            ("allocate", "limits.memory"),
        ] {
            let answer = script(&host, failure).send();
            assert_eq!(answer.status, 500, "{failure}");
            assert!(!answer.body.contains(cause), "the cause is for the log alone: {}", answer.body);
            host.wait_log(cause);
            assert_eq!(host.script("api", "say next"), "next");
        }
    }
}

#[test]
fn returning_no_response_keeps_the_instance_and_a_trap_replaces_it() {
    let host = api("restart = { limit = 1, within = '1h' }").start();
    assert_eq!(script(&host, "quiet count n; abandon").send().status, 500);
    assert_eq!(host.script("api", "count n"), "2");
    // More deaths than `restart.limit`: a client cannot end the host.
    for _ in 0..3 {
        assert_eq!(script(&host, "trap").send().status, 500);
        assert_eq!(host.script("api", "count n"), "1");
    }
}

#[test]
fn a_late_head_gets_504() {
    for project in [api("limits.call = '1s'"), stock("limits.call = '1s'")] {
        let host = project.start();
        for delay in ["sleep", "spin"] {
            assert_eq!(script(&host, delay).send().status, 504, "{delay}");
            assert_eq!(host.script("api", "say next"), "next");
        }
        host.wait_log("limits.call");
    }
}

#[test]
fn overload_gets_503_at_once_and_the_queue_is_still_served() {
    let host = api("limits.queue = 2").start();
    let held = held_at(&host, "a");
    let queued = [(); 2].map(|()| script(&host, "count n").begin());
    wait_in_flight(&host, 3);

    assert_eq!(script(&host, "count n").send().status, 503);
    host.project().open_gate("a");
    assert_eq!(held.wait().expect_ok(), "through");
    let mut counts = queued.map(|request| request.wait().expect_ok());
    counts.sort();
    assert_eq!(counts, ["1", "2"]);
    assert_eq!(host.script("api", "count n"), "3");
}

#[test]
fn a_long_wait_in_the_queue_fails_only_the_waiter_and_a_body_may_outlast_the_call_limit() {
    let host = api("limits.call = '1500ms'").start();
    let drip = "repeat 1000000000 (send drop; sleep 20; if $(exists /gates/dry) true (error dry))";
    let mut streaming = Peer::request(host.address("api"), &format!("quiet count n; try ({drip})"), "");
    streaming.read_through("drop");

    assert_eq!(script(&host, "count n").send().status, 503);
    host.project().open_gate("dry");
    streaming.read_through(LAST_CHUNK);
    assert_eq!(host.script("api", "count n"), "2");
}

/// Lets the handler go on to `failure` once the client has the start of the body.
#[track_caller]
fn assert_cut_short(host: &Host, headers: &str, failure: &str) {
    let mut peer = Peer::request(host.address("api"), &format!("{headers}send part; gate fail; {failure}"), "");
    assert_contains(peer.read_through("part"), &["HTTP/1.1 200"]);
    host.project().open_gate("fail");
    assert_eq!(peer.read_to_close().trim(), "", "{failure}");
    assert_eq!(host.script("api", "say next"), "next");
    host.project().close_gate("fail");
}

#[test]
fn a_handler_that_fails_in_its_body_never_looks_complete() {
    for project in [api("limits.call = '1s'"), stock("limits.call = '1s'")] {
        let host = project.start();
        for failure in ["trap", "exit 0", "abandon", "error no more", "sleep", "spin"] {
            assert_cut_short(&host, "", failure);
        }
        assert_cut_short(&host, "header content-length 10; ", "trap");
        assert_cut_short(&host, "header content-length 10; ", "finish");
    }
}

#[test]
fn a_failure_after_the_response_does_not_spoil_it() {
    for project in [api(""), stock("")] {
        let host = project.start();
        for _ in 0..10 {
            assert_eq!(host.script("api", "send $(bytes 100000); finish; trap").len(), 100_000);
        }
    }
}

#[test]
fn an_http_1_0_client_gets_a_reset_since_a_close_would_end_the_body() {
    let host = api("").start();
    let mut peer = Peer::connect(host.address("api"));
    peer.send("GET / HTTP/1.0\r\nx-script: send part; gate fail; trap\r\n\r\n");
    peer.read_through("part");
    host.project().open_gate("fail");
    assert_eq!(peer.stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}
