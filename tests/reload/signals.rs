//! SIGTERM in the middle of a reload.

use cotillion_test_support::{Host, Signal};

use crate::{marked, marks, rewrite, start};

fn system(version: u32, start: &str, stop: &str, keys: &str) -> String {
    let api = format!(
        "[components.api]
        wasm = 'scripted.wasm'
        listen = '127.0.0.1:0'
        allow.read.'/gates' = 'gates'
        config.start = '{start}'
        config.stop = '{stop}; log @stop api{version} with $(call db config version)'
        {keys}"
    );
    marked("db", version, "") + &api
}

fn signal_at_the_gate(host: &Host, manifest: &str) {
    rewrite(host, manifest);
    host.signal(Signal::HUP);
    host.wait_log("waiting at gate");
    host.signal(Signal::TERM);
    host.wait_event("system_stop_initiated");
}

#[test]
fn a_new_version_that_is_abortable_is_aborted() {
    let mut host = start(&system(1, "say", "say", ""));
    signal_at_the_gate(&host, &system(2, "gate never", "say", "abortable = true"));
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(marks(&host), ["start db1", "start db2", "stop db2", "stop api1 with 1", "stop db1"]);
    assert_eq!(host.names("component_reload_failed"), ["db", "api"]);
}

#[test]
fn one_that_is_not_is_awaited_and_then_both_versions_are_stopped() {
    let mut host = start(&system(1, "say", "say", ""));
    signal_at_the_gate(&host, &system(2, "gate start", "say", ""));
    host.project().open_gate("start");
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(
        marks(&host),
        ["start db1", "start db2", "stop api2 with 2", "stop db2", "stop api1 with 1", "stop db1"]
    );
    assert!(host.events_like("component_reloaded").is_empty());
}

#[test]
fn after_the_switch_the_old_versions_finish_stopping_first() {
    let mut host = start(&system(1, "say", "gate stop", ""));
    signal_at_the_gate(&host, &system(2, "say", "say", ""));
    host.project().open_gate("stop");
    assert_eq!(host.wait_exit(), 0);
    let marks = marks(&host);
    assert!(marks[2].starts_with("stop api1"), "{marks:?}");
    assert_eq!(marks[3..], ["stop db1", "stop api2 with 2", "stop db2"]);
}

#[test]
fn the_version_that_loses_leaves_the_port_open_for_the_flip_window() {
    // The gate is before the switch, and then after it.
    for (old_hook, new_start, outcome, version) in
        [("say", "gate held", "component_reload_failed api", "1"), ("gate held", "say", "component_reloaded api", "2")]
    {
        let manifest =
            |version, start: &str| format!("shutdown.flip-window = '1h'\n{}", system(version, start, "say", ""));
        let host = start(&manifest(1, &format!("register drain leave (if $(reason) reload ({old_hook}) (say))")));
        signal_at_the_gate(&host, &manifest(2, new_start));
        host.project().open_gate("held");
        host.wait_event(outcome);
        assert_eq!(host.script("api", "call db config version"), version);
    }
}

#[test]
fn with_stop_first_the_old_version_is_not_brought_back() {
    let keys = "reload = 'stop-first'\nabortable = true";
    let mut host = start(&system(1, "log @start api1", "say", keys));
    signal_at_the_gate(&host, &system(2, "gate never", "say", keys));
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(marks(&host), ["start db1", "start api1", "start db2", "stop api1 with 1", "stop db2", "stop db1"]);
}
