//! Async components start, abort, time out and stop by the same rules as plain ones.

use cotillion_test_support::{Host, Signal, project};

use crate::{BOTH_ASYNC, api, assert_logged_in_order, begin, pair, wait_output};

const ABORTABLE: &str = "env.ABORTABLE = 'say true'";

/// Sends SIGTERM once `api` is in its start, which goes on with `script`.
fn interrupted(keys: &str, script: &str) -> Host {
    let host = api(&format!("{keys}\nconfig.start = 'log starting; {script}'\nconfig.stop = 'log stop ran'")).run();
    host.wait_log("stdout: starting");
    host.signal(Signal::TERM);
    host
}

#[test]
fn plain_and_async_components_start_in_one_order_and_stop_in_reverse() {
    let mut host = project!(
        r#"
        components.a = {{ wasm = "async_scripted.wasm", config.start = "sleep 20; say one" }}
        components.b = {{ wasm = "scripted.wasm", config.start = "say $(value a) two", config.stop = "call a sleep 1" }}
        [components.c]
        wasm = "async_scripted.wasm"
        config.start = "log $(name) sees $(names) with $(value b) $(config word)"
        config.word = "three"
        config.stop = "log $(call b say still here)"
        "#
    )
    .start();
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_start_succeeded"), ["a", "b", "c"]);
    assert_eq!(host.names("component_stop_succeeded"), ["c", "b", "a"]);
    assert_logged_in_order(&host, &["c sees a b with one two three", "still here"]);
}

#[test]
fn a_failed_start_ends_its_tasks_and_rolls_back() {
    let api_keys = "config.start = 'spawn (forever (sleep 5; log tick)); sleep 20; error no luck'";
    let mut host = pair(BOTH_ASYNC, "config.stop = 'log db stops; sleep 200'", api_keys).run();
    assert_eq!(host.wait_exit(), 1);
    let failure = host.wait_event("component_start_failed api");
    assert_eq!((failure["error"]["kind"].as_str(), failure.message()), (Some("component"), "no luck"));
    assert_eq!(host.names("component_stop_succeeded"), ["db"]);
    assert!(!host.log().split_once("db stops").unwrap().1.contains("tick"));
}

#[test]
fn an_abortable_start_awaits_its_signal_and_gives_up() {
    let mut host =
        interrupted(&format!("{ABORTABLE}\nabort-grace = '1h'"), "try until abort sleep; log gave up; error no");
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(host.wait_event("component_start_aborted api")["reason"], "abort");
    assert!(host.log().contains("gave up") && !host.log().contains("stop ran"));
}

#[test]
fn a_start_that_succeeds_after_its_signal_is_stopped() {
    let mut host = interrupted(&format!("{ABORTABLE}\nabort-grace = '1h'"), "wait abort");
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(host.names("component_stop_succeeded"), ["api"]);
    host.wait_log("stop ran");
}

#[test]
fn a_start_that_ignores_its_signal_is_killed_after_its_grace() {
    for script in ["sleep", "spin", "hang", "forever yield", "plain sleep", "spawn spin; wait abort"] {
        let mut host = interrupted(&format!("{ABORTABLE}\nabort-grace = 50"), script);
        assert_eq!(host.wait_exit(), 0, "{script}");
        assert_eq!(host.names("component_start_aborted"), ["api"], "{script}");
    }
}

#[test]
fn a_start_that_is_not_abortable_gets_no_signal_and_is_awaited() {
    let mut host = interrupted("", "gate start; log signalled: $(fired abort)");
    host.wait_event("system_stop_initiated");
    host.project().open_gate("start");
    assert_eq!(host.wait_exit(), 0);
    assert_logged_in_order(&host, &["signalled: false", "stop ran"]);
}

#[test]
fn a_start_past_its_limit_gets_its_signal_and_fails() {
    let keys = "timeouts.start = '1s'\nabort-grace = '1h'\nconfig.start = 'wait abort; log told; error late'";
    let mut host = api(&format!("{ABORTABLE}\n{keys}")).run();
    assert_eq!(host.wait_exit(), 1);
    let failure = host.wait_event("component_start_failed api");
    assert_eq!(failure.message(), "The component api timed out after 1000ms while starting");
    host.wait_log("told");
}

#[test]
fn the_systems_start_limit_aborts_an_async_start() {
    let keys = "config.start = 'error $(wait abort)'\n[system]\ntimeouts.start = '1s'";
    let mut host = api(&format!("{ABORTABLE}\n{keys}")).run();
    assert_eq!(host.wait_exit(), 1);
    assert_eq!(host.wait_event("component_start_aborted api")["reason"], "timeout");
}

#[test]
fn a_stop_past_its_limit_is_killed_and_earlier_components_still_stop() {
    for script in ["sleep", "spin", "hang"] {
        let mut host = pair(BOTH_ASYNC, "", &format!("timeouts.stop = 200\nconfig.stop = '{script}'")).start();
        assert_eq!(host.stop(), 1, "{script}");
        let failure = host.wait_event("component_stop_failed api");
        assert_eq!(failure.message(), "The component api timed out after 200ms while stopping");
        assert_eq!(host.names("component_stop_succeeded"), ["db"]);
    }
}

#[test]
fn a_stop_waits_for_the_unit_of_work_and_begins_no_other() {
    let mut host = api("config.work = 'log unit $(count units); quiet wait stop; gate unit; log finished; say 0'
         config.stop = 'log stop ran'")
    .start();
    host.wait_log("unit 1");
    host.signal(Signal::TERM);
    host.wait_log("waiting at gate unit");
    host.project().open_gate("unit");
    assert_eq!(host.wait_exit(), 0);
    assert_logged_in_order(&host, &["stdout: finished", "stop ran"]);
    assert!(!host.log().contains("unit 2"));
}

#[test]
fn no_task_of_a_stopped_component_runs_while_an_earlier_one_stops() {
    let api_keys = "config.start = 'spawn (forever (log tick; yield))'";
    let mut host = pair(BOTH_ASYNC, "config.stop = 'log db stops; sleep 200'", api_keys).start();
    host.wait_log("tick");
    assert_eq!(host.stop(), 0);
    assert!(!host.log().split_once("db stops").unwrap().1.contains("tick"));
}

#[test]
fn a_wait_for_a_signal_can_be_given_up_any_number_of_times() {
    let host = api("limits.handles = 50").start();
    assert_eq!(host.script("api", "repeat 500 (race (wait stop) (yield)); say done"), "done");
}

#[test]
fn a_reload_lets_the_old_instance_finish_its_calls() {
    let host = api("config.start = 'spawn (wait stop; log told to stop)'\nconfig.stop = 'log stop ran'").start();
    let old = begin(&host, "api", "set age old; gate reload; get age");
    host.wait_log("waiting at gate reload");
    host.project().manifest(&(host.project().read("system.toml") + "\nconfig.version = 2"));
    host.signal(Signal::HUP);
    wait_output(&host, "api", "try config version", "2");
    assert!(!host.log().contains("stop ran"));
    host.project().open_gate("reload");
    assert_eq!(old.wait().expect_ok(), "old");
    host.wait_event("component_reloaded api");
    host.wait_log("told to stop");
    host.wait_log("stop ran");
}
