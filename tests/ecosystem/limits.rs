//! The limits hold for WASI 0.3, and for what a task does between calls.

use cotillion_test_support::{Value, assert_contains};

use crate::{BOTH_ASYNC, api, begin, pair};

#[test]
fn a_task_past_the_memory_or_handle_limit_ends_its_instance() {
    for (within, past, key) in [
        ("allocate 8000000", "allocate", "limits.memory"),
        ("hoard 100", "hoard", "limits.handles"),
        ("hoard-streams 20", "hoard-streams 1000000", "limits.handles"),
        ("together 20 sleep 1", "together 5000 sleep", "limits.handles"),
    ] {
        let host = api("limits = { memory = '32MiB', handles = 1000 }").start();
        host.script("api", &format!("{within}; set age old; spawn (gate past; {past})"));
        host.project().open_gate("past");
        assert_eq!(host.wait_event("component_failed api")["error"]["kind"], "trap", "{past}");
        host.wait_log_with(&["api", key]);
        host.wait_event("component_restarted api");
        assert_eq!(host.script("api", "get age"), "");
    }
}

#[test]
fn calls_that_have_ended_hold_no_handles() {
    let mut host = pair(BOTH_ASYNC, "limits.handles = 100", "limits.handles = 100").start();
    for _ in 0..150 {
        assert_eq!(host.script("api", "link sleep 0; call db yield; open a (); close a; say ok"), "ok");
    }
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn a_request_for_more_randomness_than_memory_does_not_hurt_the_host() {
    let host = api("limits.memory = '32MiB'").start();
    assert_eq!(host.script("api", "random 1000"), "1000");
    // WASI 0.3 lets the host give fewer bytes than were asked for.
    let answer = begin(&host, "api", "random 1000000000000").wait();
    assert!(answer.status == 500 || answer.body.parse::<u64>().unwrap() < 32 << 20, "{answer:?}");
    assert_eq!(host.script("api", "say next"), "next");
}

#[test]
fn output_streams_reach_the_log_under_the_components_name() {
    let host = api("").run_with(&["--log-format", "json"]);
    host.script("api", "stdout to the one; stderr to the other");
    for (text, stream) in [("to the one", "stdout"), ("to the other", "stderr")] {
        let line: Value = host.wait_log(text).parse().unwrap();
        assert_eq!([&line["component"], &line["stream"], &line["message"]], ["api", stream, text]);
    }
}

#[test]
fn output_past_the_rate_is_dropped_and_the_guest_goes_on() {
    let mut host = api("limits.log-rate = '8KiB'").start();
    assert_eq!(host.script("api", "flood 5000000; say done"), "done");
    assert_eq!(host.stop(), 0);
    assert!(host.log().len() < 1_000_000, "{} bytes were logged", host.log().len());
    assert_contains(host.wait_log("limits.log-rate"), &["api"]);
}
