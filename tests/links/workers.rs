//! The `worker` export, and how a stop meets work in progress.

use cotillion_test_support::{Project, Signal, assert_contains, eventually, project};

/// `worker` runs the script as its work, and may call `db`. `api` may call `worker`.
fn worker(script: &str, keys: &str) -> Project {
    project!(
        r#"
        admin.listen = "127.0.0.1:0"

        [components.db]
        wasm = "scripted.wasm"
        config.stop = "log db recorded $(get jobs) jobs"

        [components.worker]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config.work = "{script}"
        config.stop = "log stopped after $(get units) units"
        {keys}

        [components.api]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        uses = ["worker"]
        "#
    )
}

#[test]
fn work_is_called_until_it_is_done_and_the_component_lives_on() {
    let mut host = worker("if $(count units) 3 (log the last unit) (say 0)", "").start();
    host.wait_log("the last unit");
    assert_eq!(host.script("api", "call worker get units"), "3");
    assert_eq!(host.stop(), 0);
    host.wait_log("stopped after 3 units");
}

#[test]
fn every_instance_works() {
    let host = worker("log instance $(instance) works", "instances = 3").start();
    for index in 0..3 {
        host.wait_log(&format!("instance {index} works"));
    }
}

#[test]
fn a_pause_leaves_the_instance_free_and_does_not_delay_the_stop() {
    let mut host = worker("count units; log pausing; say 3600000", "").start();
    host.wait_log("pausing");
    assert_eq!(host.script("api", "call worker get units"), "1");
    assert_eq!(host.stop(), 0);
    host.wait_log("stopped after 1 units");
}

#[test]
fn calls_get_their_turn_between_units_with_no_pause() {
    let host = worker("count units; say 0", "").start();
    let units = || host.script("api", "call worker get units").parse::<u64>().ok();
    let first = eventually("the first unit", units);
    eventually("more units", || units().filter(|later| *later > first));
}

#[test]
fn call_waiting_wakes_work_for_a_call_and_for_a_check() {
    let keys = "config.start = 'register readiness awake (say yes) timeout 60000'";
    let host = worker("log unit $(count units) waits; wait-for-caller; say 0", keys).start();
    host.wait_log("unit 1 waits");
    assert_eq!(host.script("api", "call worker say served"), "served");
    host.wait_log("unit 2 waits");
    let check = &host.get("admin", "/health/ready").json()["checks"][0];
    assert_eq!((check["detail"].as_str(), check["stale"].as_bool()), (Some("yes"), None));
}

#[test]
fn work_is_not_bound_by_the_call_limit() {
    let mut host = worker("sleep 1500; log finished", "limits.call = '1s'").start();
    host.wait_log("finished");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn sigterm_lets_the_unit_in_progress_finish_and_use_earlier_components_and_no_other_begins() {
    let mut host = worker("count units; gate job; call db count jobs; say 0", "").start();
    host.wait_log("waiting at gate job");
    host.signal(Signal::TERM);
    host.wait_event("component_stop_initiated worker");
    assert_eq!(host.names("component_stop_initiated"), ["api", "worker"]);

    host.project().open_gate("job");
    assert_eq!(host.wait_exit(), 0);
    assert_contains(host.log(), &["stopped after 1 units", "db recorded 1 jobs"]);
}

#[test]
fn the_stop_signal_wakes_work_that_waits_or_polls() {
    for wait in ["wait stop", "poll stop"] {
        let mut host = worker(&format!("count units; log idle; quiet {wait}; say 0"), "").start();
        host.wait_log("idle");
        assert_eq!(host.stop(), 0, "{wait}");
        host.wait_log("stopped after 1 units");
    }
}

#[test]
fn work_that_outlasts_the_stop_limit_is_killed_and_earlier_components_still_stop() {
    let mut host = worker("log stuck; sleep", "timeouts.stop = '300ms'").start();
    host.wait_log("stuck");
    assert_eq!(host.stop(), 1);
    assert_eq!(host.wait_event("component_stop_failed worker")["error"]["kind"], "timeout");
    assert_eq!(host.names("component_stop_succeeded"), ["api", "db"]);
    assert!(!host.log().contains("stopped after"));
}

#[test]
fn an_error_from_work_is_a_failure_and_the_replacement_works() {
    let host = worker("gate go; if $(call db count jobs) 1 (error the queue is gone) (log working again)", "").start();
    host.project().open_gate("go");
    assert_eq!(host.wait_event("component_failed worker").message(), "the queue is gone");
    host.wait_event("component_restarted worker");
    host.wait_log("working again");
}
