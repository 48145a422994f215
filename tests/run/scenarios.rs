//! The worked cases of the library's tests, as far as a process can show them.

use cotillion_test_support::{Host, Signal, project};

use crate::{assert_events, system};

fn run(order: &str, system_keys: &str, keys: &str) -> Host {
    project!("{}", system(order, system_keys, keys)).run()
}

#[test]
fn a_failed_start_is_rolled_back() {
    let mut host = run("[P,E,H]", "", "E.config.start = 'error no mailbox'");
    assert_eq!(host.wait_exit(), 1);
    assert_events(
        &host,
        "START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
         STOP.init stop.skip(H,failure) stop.skip(E,failure) down(P) STOP.ok",
    );
    let failed = host.wait_event("system_start_failed");
    assert_eq!((failed.message(), failed["error"]["kind"].as_str()), ("no mailbox", Some("component")));
}

#[test]
fn an_abortable_start_gives_up_on_its_signal() {
    let keys = "E.abortable = true\nE.abort-grace = '80s'\nE.config.start = 'log listening for it; log $(wait abort); error gave up'";
    let mut host = run("[P,E,H]", "", keys);
    host.wait_log("listening for it");
    assert_eq!(host.stop(), 0);
    assert_events(
        &host,
        "START.init up(P) start.init(E) STOP.init start.abort(E,abort) start.skip(H,abort)
         stop.skip(H,abort) stop.skip(E,abort) down(P) STOP.ok",
    );
    host.wait_log("The start was aborted while waiting for E to start");
}

#[test]
fn a_success_after_the_signal_is_stopped() {
    let keys = "E.abortable = true\nE.abort-grace = '80s'\nE.config.start = 'log listening for it; wait abort'";
    let mut host = run("[P,E,H]", "", keys);
    host.wait_log("listening for it");
    assert_eq!(host.stop(), 0);
    assert_events(
        &host,
        "START.init up(P) start.init(E) STOP.init start.ok(E) start.skip(H,abort) stop.skip(H,abort) down(E) down(P) STOP.ok",
    );
}

#[test]
fn the_systems_start_limit_acts_as_a_stop_with_a_fresh_budget() {
    let keys = "E.abortable = true\nE.abort-grace = '80s'\nE.config.start = 'log $(wait abort); error gave up'
        P.config.stop = 'sleep 3100'";
    let mut host = run("[P,E,H]", "timeouts.start = '3s'", keys);
    assert_eq!(host.wait_exit(), 1);
    assert_events(
        &host,
        "START.init up(P) start.init(E) STOP.init start.abort(E,timeout) start.skip(H,timeout) START.fail
         stop.skip(H,timeout) stop.skip(E,abort) down(P) STOP.ok",
    );
    let message = "The start timed out after 3000ms waiting for E to start";
    assert_eq!(host.wait_event("system_start_failed").message(), message);
}

#[test]
fn an_own_start_limit_is_a_plain_failure_whether_or_not_the_start_yields() {
    let yields = "E.abortable = true\nE.abort-grace = '80s'\nE.config.start = 'log heard $(wait abort); error gave up'";
    for keys in ["E.config.start = 'sleep'", yields] {
        let mut host = run("[P,E,H]", "", &format!("E.timeouts.start = 200\n{keys}"));
        assert_eq!(host.wait_exit(), 1);
        assert_events(
            &host,
            "START.init up(P) start.init(E) start.fail(E) start.skip(H,failure) START.fail
             STOP.init stop.skip(H,failure) stop.skip(E,failure) down(P) STOP.ok",
        );
        let message = "The component E timed out after 200ms while starting";
        assert_eq!(host.wait_event("component_start_failed").message(), message);
        assert_eq!(host.wait_event("system_start_failed").message(), message);
        assert_eq!(host.log().contains(&format!("heard {message}")), keys == yields);
    }
}

#[test]
fn a_report_from_a_running_component_fails_the_start() {
    let mut host = run("[P,E,H]", "", "P.config.work = 'gate report; fail connection lost'\nE.config.start = 'gate E'");
    host.wait_log("waiting at gate E");
    host.project().open_gate("report");
    host.wait_event("component_failed P");
    host.project().open_gate("E");
    assert_eq!(host.wait_exit(), 1);
    assert_events(
        &host,
        "START.init up(P) start.init(E) failed(P) start.ok(E) start.skip(H,failure) START.fail
         STOP.init stop.skip(H,failure) down(E) down(P) STOP.ok",
    );
    assert_eq!(host.wait_event("system_start_failed").message(), "connection lost");
}

#[test]
fn a_branch_never_sees_its_siblings() {
    let component = |x| format!("{x} = {{ wasm = 'scripted.wasm', config.start = 'log {x} sees $(names) only' }}\n");
    let components = ["P", "M", "E", "S", "U", "H"].map(component).concat();
    let mut host = project!("system.order = ['P', [['M', 'E'], ['S', 'U']], 'H']\n[components]\n{components}").start();
    assert_eq!(host.stop(), 0);
    let log = host.log().replace(',', " ");
    for line in ["M sees P only", "E sees P M only", "U sees P S only", "H sees P M E S U only"] {
        assert!(log.contains(line), "{line} is not in {log}");
    }
}

#[test]
fn the_siblings_of_a_failed_branch_run_to_their_ends() {
    let mut host = run("[P,[E,S],H]", "", "E.config.start = 'error no mailbox'\nS.config.start = 'gate S'");
    host.wait_event("component_start_failed E");
    host.project().open_gate("S");
    assert_eq!(host.wait_exit(), 1);
    assert_events(
        &host,
        "START.init up(P) start.init(E) start.init(S) start.fail(E) start.ok(S) start.skip(H,failure) START.fail
         STOP.init stop.skip(H,failure) stop.skip(E,failure) down(S) down(P) STOP.ok",
    );
}

#[test]
fn a_start_timeout_names_all_in_flight() {
    let keys = "E.abortable = true\nE.abort-grace = '80s'\nE.config.start = 'error $(wait abort)'
        S.abortable = true\nS.abort-grace = '80s'\nS.config.start = 'gate S; error $(wait abort)'";
    let mut host = run("[P,[E,S],H]", "timeouts.start = '3s'", keys);
    host.wait_event("component_start_aborted E");
    host.project().open_gate("S");
    assert_eq!(host.wait_exit(), 1);
    assert_events(
        &host,
        "START.init up(P) start.init(E) start.init(S) STOP.init start.abort(E,timeout) start.abort(S,timeout)
         start.skip(H,timeout) START.fail stop.skip(H,timeout) stop.skip(S,abort) stop.skip(E,abort) down(P) STOP.ok",
    );
    let message = "The start timed out after 3000ms waiting for E and S to start";
    assert_eq!(host.wait_event("system_start_failed").message(), message);
}

#[test]
fn a_stop_that_never_returns_is_killed_and_named_and_the_rest_still_stop() {
    for hang in ["sleep", "spin"] {
        let mut host = run("[P,E,H]", "", &format!("E.timeouts.stop = 200\nE.config.stop = '{hang}'"));
        host.wait_event("system_ready");
        host.signal(Signal::TERM);
        assert_eq!(host.wait_exit(), 1);
        assert_events(
            &host,
            "START.init up(P) up(E) up(H) START.ok STOP.init down(H) stop.init(E) stop.fail(E) down(P) STOP.fail",
        );
        host.wait_log("The component E timed out after 200ms while stopping");
    }
}

#[test]
fn halt_leaves_the_rest_unstopped() {
    let mut host = run("[P,E]", "[shutdown]\non-stop-failure = 'halt'", "E.config.stop = 'error stuck'");
    host.wait_event("system_ready");
    assert_eq!(host.stop(), 1);
    assert_events(
        &host,
        "START.init up(P) up(E) START.ok STOP.init stop.init(E) stop.fail(E) stop.skip(P,failure) STOP.fail",
    );
}

#[test]
fn after_the_systems_stop_limit_the_rest_are_still_stopped() {
    let mut host = run("[P,E]", "timeouts.stop = 200", "E.config.stop = 'spin'");
    host.wait_event("system_ready");
    assert_eq!(host.stop(), 1);
    assert_events(&host, "START.init up(P) up(E) START.ok STOP.init stop.init(E) stop.fail(E) down(P) STOP.fail");
    assert_eq!(host.wait_event("system_stop_failed").message(), "The stop timed out after 200ms waiting for E to stop");
}
