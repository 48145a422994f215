//! Stock `wasi:cli/run` commands as components.

use cotillion_test_support::{Project, assert_contains, project};

/// `job` runs the script, between `db` and `api`.
fn job(script: &str, keys: &str) -> Project {
    project!(
        r#"
        components.db.wasm = "plain.wasm"

        [components.job]
        wasm = "command.wasm"
        args = ["{script}"]
        allow.read."/gates" = "gates"
        {keys}

        [components.api]
        wasm = "plain.wasm"
        "#
    )
}

#[test]
fn a_command_runs_to_its_end_before_the_next_component_starts() {
    let mut host = job("gate migration", "").run();
    host.wait_log("waiting at gate migration");
    host.wait_event("component_start_initiated job");
    assert_eq!(host.names("component_start_initiated"), ["db", "job"]);
    host.project().open_gate("migration");
    host.wait_event("system_ready");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.log().matches("waiting at gate").count(), 1);
}

#[test]
fn a_command_gets_its_arguments_and_environment() {
    let outcome = project!(
        r#"
        [components.job]
        wasm = "command.wasm"
        args = ["log", "$(length $(env GREETING))", "$(length four)", "letters"]
        env.GREETING = "hello"
        "#
    )
    .output(&["run", "--once"]);
    assert_eq!(outcome.code, 0);
    assert_contains(outcome.stderr, &["5 4 "]);
}

#[test]
fn a_command_is_not_bound_by_the_call_limit() {
    assert_eq!(job("sleep 1500", "limits.call = '1s'").output(&["run", "--once"]).code, 0);
}

#[test]
fn a_command_that_fails_fails_the_start() {
    for script in ["error the table is locked", "exit 1", "trap"] {
        let mut host = job(script, "").run();
        assert_eq!(host.wait_exit(), 1, "{script}");
        assert_eq!(host.names("component_start_failed"), ["job"], "{script}");
        assert_eq!(host.names("component_start_skipped"), ["api"], "{script}");
        assert_eq!(host.names("component_stop_succeeded"), ["db"], "{script}");
    }
}

#[test]
fn a_background_command_lets_the_start_go_on_and_is_killed_at_its_stop() {
    for forever in ["sleep", "spin"] {
        let mut host = job(&format!("log running; {forever}"), "run = 'background'").start();
        host.wait_log_with(&["job", "running"]);
        assert_eq!(host.stop(), 0);
        assert_eq!(host.names("component_stop_succeeded"), ["api", "job", "db"]);
        assert_eq!(host.names("component_failed"), [""; 0]);
    }
}

#[test]
fn a_background_command_that_fails_is_restarted() {
    let host =
        job("if $(exists /gates/crash) true (log again; sleep) (gate crash; trap)", "run = 'background'").start();
    host.wait_log("waiting at gate crash");
    host.project().open_gate("crash");
    host.wait_event("component_failed job");
    host.wait_event("component_restarted job");
    host.wait_log("again");
}

#[test]
fn a_background_command_that_succeeds_is_done() {
    let mut host = job("log finished", "run = 'background'").start();
    host.wait_log("finished");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}
