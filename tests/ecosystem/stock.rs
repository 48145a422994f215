//! Services and commands made for any WASI 0.3 host run unchanged.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Project, assert_contains, project};

use crate::{held_at, lone};

#[test]
fn the_stock_guests_know_nothing_of_this_host() {
    for (guest, export) in [("async-http", "wasi:http/handler@0.3.0"), ("async-command", "wasi:cli/run@0.3.0")] {
        let outcome = project!().copy_guest(guest, "app.wasm").output(&["inspect", "app.wasm"]);
        assert_contains(&outcome.stdout, &[export]);
        assert!(!outcome.stdout.contains("cotillion:"), "{}", outcome.stdout);
    }
}

#[test]
fn a_service_sees_the_request_and_shapes_the_response() {
    let host = lone("async_http", "").start();
    let answer = Request::new("PUT", host.address("api"), "/orders?id=7")
        .header("x-script", "status 201; header x-seen $(request-header x-tag); path; body")
        .header("x-tag", "blue")
        .body("two teas")
        .send();
    assert_eq!((answer.status, answer.body.as_str()), (201, "/orders?id=7\ntwo teas"));
    assert_eq!(answer.headers["x-seen"], "blue");
}

#[test]
fn a_body_larger_than_the_guests_memory_streams_through_it() {
    let host = lone("async_http", "limits.memory = '8MiB'").start();
    let body = "0123456789abcdef".repeat(1 << 20);
    assert!(Request::script(host.address("api"), "echo").body(body.clone()).send().expect_ok() == body);
}

#[test]
fn a_service_gets_a_fresh_instance_for_each_request() {
    let host = lone("async_http", "").start();
    let held = held_at(&host, "a", "count n");
    assert_eq!([(); 2].map(|()| host.script("api", "count n")), ["1", "1"]);
    host.project().open_gate("a");
    assert_eq!(held.wait().expect_ok(), "1");
}

#[test]
fn with_instances_it_keeps_its_state_and_takes_many_requests_at_once() {
    let host = lone("async_http", "instances = 1").start();
    let held = held_at(&host, "a", "count n");
    assert_eq!([(); 2].map(|()| host.script("api", "count n")), ["1", "2"]);
    host.project().open_gate("a");
    assert_eq!(held.wait().expect_ok(), "3");
}

#[test]
fn a_lone_service_runs_with_no_manifest() {
    let project = project!();
    let mut host = project.copy_guest("async-http", "app.wasm").run_with(&["app.wasm", "--listen", "127.0.0.1:0"]);
    assert_eq!(host.get("app", "/").expect_ok(), "ok");
    assert_eq!(host.stop(), 0);
}

fn command(script: &str, keys: &str) -> Project {
    project!(
        r#"
        [components.job]
        wasm = "async_command.wasm"
        args = ["{script}"]
        env.WHO = "world"
        {keys}

        [components.next]
        wasm = "plain.wasm"
        "#
    )
}

#[test]
fn a_commands_run_is_its_start() {
    for ending in ["", "exit 0"] {
        let mut host = command(&format!("sleep 20; stdout hello $(env WHO); {ending}"), "").run_with(&["--once"]);
        assert_eq!(host.wait_exit(), 0);
        assert_eq!(host.names("component_start_succeeded"), ["job", "next"]);
        assert_contains(host.wait_log("hello world"), &["job"]);
    }
}

#[test]
fn a_command_that_fails_or_is_late_fails_the_start() {
    for (script, keys) in [("error no", ""), ("exit 3", ""), ("trap", ""), ("sleep", "timeouts = 200")] {
        let mut host = command(script, keys).run();
        assert_eq!(host.wait_exit(), 1, "{script}");
        assert_eq!(host.names("component_start_failed"), ["job"]);
        assert_eq!(host.names("component_start_skipped"), ["next"]);
    }
}

#[test]
fn a_background_command_runs_until_its_stop() {
    let mut host = command("forever (stdout tick $(count n); sleep 10)", "run = 'background'").start();
    host.wait_log("tick 5");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_stop_succeeded").last().unwrap(), "job");
}
