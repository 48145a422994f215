//! What each kind of change to a manifest does.

use std::net::TcpStream;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, Signal, assert_contains, free_port};

use crate::{LISTEN, marked, marks, reload, rewrite, start, try_reload};

#[test]
fn only_what_changed_is_touched_and_handles_follow_it() {
    let manifest = |version| marked("db", version, "") + &marked("api", 1, LISTEN);
    let mut host = start(&manifest(1));
    assert_eq!(host.script("api", "say $(count requests) $(value db)"), "1 db1");
    reload(&host, &manifest(1));
    reload(&host, &manifest(2));
    assert_eq!(host.script("api", "say $(count requests) $(value db) $(call db config version)"), "2 db2 2");
    assert_eq!(host.stop(), 0);
    assert_eq!(marks(&host), ["start db1", "start api1", "start db2", "stop db1", "stop api1", "stop db2"]);
}

#[test]
fn a_changed_file_is_a_new_version() {
    let manifest = "[components.db]\nwasm = 'db.wasm'\nconfig = { value = 'plain', start = 'say scripted' }\n";
    let manifest = manifest.to_owned() + &marked("api", 1, LISTEN);
    let project = cotillion_test_support::project!("{}{manifest}", crate::CONTROL);
    let host = project.copy_guest("plain", "db.wasm").start();
    assert_eq!(host.script("api", "value db"), "plain");
    project.copy_guest("scripted", "db.wasm");
    reload(&host, &manifest);
    assert_eq!(host.script("api", "value db"), "scripted");
}

#[test]
fn the_old_version_serves_until_the_new_one_is_warm_and_then_finishes_its_request() {
    let manifest = |version| {
        format!(
            "[components.api]
            wasm = 'scripted.wasm'
            {LISTEN}
            instances = 2
            allow.read.'/gates' = 'gates'
            config.version = {version}
            config.start = 'if {version} 2 (register warmup cache (gate warm)) (say)'"
        )
    };
    let host = start(&manifest(1));
    rewrite(&host, &manifest(2));
    host.signal(Signal::HUP);
    host.wait_log("waiting at gate warm");
    let slow = Request::script(host.address("api"), "gate slow; config version").begin();
    host.wait_log("waiting at gate slow");
    assert_eq!(host.script("api", "config version"), "1");

    host.project().open_gate("warm");
    cotillion_test_support::eventually("the switch", || (host.script("api", "config version") == "2").then_some(()));
    assert!(host.events_like("component_reloaded").is_empty());
    host.project().open_gate("slow");
    assert_eq!(slow.wait().expect_ok(), "1");
    host.wait_event("component_reloaded api");
}

#[test]
fn components_are_added_removed_and_reordered_in_order() {
    let alone = |name| marked(name, 1, "uses = []");
    let mut host = start(&["a", "b", "c", "d"].map(alone).concat());
    reload(&host, &["d", "e", "f", "a"].map(alone).concat());
    assert_eq!(host.stop(), 0);
    let changes = ["start e1", "start f1", "stop c1", "stop b1", "stop a1", "stop f1", "stop e1", "stop d1"];
    assert_eq!(marks(&host)[4..], changes);
}

#[test]
fn a_listener_moves_and_one_that_is_removed_closes() {
    let (first, second) = (free_port(), free_port());
    let on = |port| marked("db", 1, "") + &marked("api", 1, &format!("listen = '127.0.0.1:{port}'"));
    let is_open = |port| TcpStream::connect(("127.0.0.1", port)).is_ok();
    let host = start(&on(first));
    reload(&host, &on(second));
    assert!(!is_open(first));
    assert_eq!(Request::script(([127, 0, 0, 1], second).into(), "say here").send().expect_ok(), "here");
    reload(&host, &marked("db", 1, ""));
    assert!(!is_open(second));
}

#[test]
fn stop_first_frees_what_only_one_may_hold_while_requests_wait_and_a_failure_brings_the_old_version_back() {
    let port = free_port();
    let manifest = |then: &str| {
        format!(
            "[components.api]
            wasm = 'scripted.wasm'
            {LISTEN}
            reload = 'stop-first'
            allow.bind = ['127.0.0.1:{port}']
            config.start = 'bind 127.0.0.1:{port}; {then}'"
        )
    };
    let host = start(&manifest("set version 0"));
    let load = Load::begin(host.address("api"), "say ok", 4);
    for version in 1..=5 {
        load.wait_for(4);
        reload(&host, &manifest(&format!("set version {version}")));
        let outcome = try_reload(&host, &manifest("error no good"));
        assert_eq!(outcome.code, 1);
        assert_contains(outcome.stderr, &["no good"]);
        assert_eq!(host.script("api", "get version"), version.to_string());
    }
    load.expect_only("ok");
}

#[test]
fn a_failure_in_a_later_component_undoes_the_earlier_ones() {
    let broken = "[components.last]\nwasm = 'scripted.wasm'\nconfig.start = 'trap'";
    let mut host = start(&(marked("db", 1, "") + &marked("api", 1, LISTEN)));
    let outcome = try_reload(&host, &(marked("db", 2, "") + &marked("api", 2, LISTEN) + broken));
    assert_eq!(outcome.code, 1);
    assert_eq!(host.script("api", "say $(config version) $(value db)"), "1 db1");
    assert_eq!(host.stop(), 0);
    assert_eq!(marks(&host)[2..], ["start db2", "start api2", "stop api2", "stop db2", "stop api1", "stop db1"]);
    assert_eq!(host.names("component_reload_failed"), ["last"]);
}

#[test]
fn a_reload_by_name_leaves_other_changes_for_later() {
    let manifest = |version| marked("db", version, "") + &marked("api", version, LISTEN);
    let host = start(&manifest(1));
    rewrite(&host, &manifest(2));
    assert_eq!(host.project().output(&["ctl", "reload", "api"]).code, 0);
    assert_eq!(host.script("api", "say $(config version) $(value db)"), "2 db1");
    reload(&host, &manifest(2));
    assert_eq!(host.script("api", "value db"), "db2");
}

#[test]
fn a_change_that_needs_a_new_process_is_refused_by_name() {
    let host = start(&marked("api", 1, LISTEN));
    let outcome = try_reload(&host, &format!("shutdown.flip-window = '1s'\n{}", marked("api", 2, LISTEN)));
    assert_eq!(outcome.code, 1);
    assert_contains(outcome.stderr, &["shutdown.flip-window", "needs a new process"]);
    assert_eq!(host.script("api", "config version"), "1");
}

#[test]
fn a_reload_mends_a_component_that_keeps_failing() {
    let manifest = |start: &str| {
        format!(
            "[components.api]\nwasm = 'scripted.wasm'\n{LISTEN}\nallow.read.'/gates' = 'gates'\nconfig.start = '{start}'"
        )
    };
    let project = cotillion_test_support::project!("{}{}", crate::CONTROL, manifest("read /gates/needed"));
    project.open_gate("needed");
    let host = project.start();
    project.close_gate("needed");
    assert_eq!(Request::script(host.address("api"), "trap").send().status, 500);
    host.wait_nth_event("component_failed", 3);
    let waiting = Request::script(host.address("api"), "say mended").begin();
    reload(&host, &manifest("say"));
    assert_eq!(waiting.wait().expect_ok(), "mended");
}
