//! `recycle`.

use cotillion_test_support::{Load, Signal, assert_contains, eventually, project};

use crate::{
    ADMIN, assert_ends_with_no_failure, begin, component, ctl, status, system, with_each_guest, with_each_pair,
};

#[test]
fn each_limit_replaces_instances_under_load_and_loses_no_call_or_transaction() {
    for keys in
        ["recycle.calls = 20", "recycle.age = '200ms'\ninstances = 2", "recycle.calls = 20\nreload = 'stop-first'"]
    {
        with_each_pair(keys, "recycle.calls = 15\ninstances = 2", |mut host| {
            let load = Load::begin(host.address("api"), "set me $(count calls); link say well", 3);
            host.wait_nth_event("component_restarted db", 3);
            host.wait_nth_event("component_restarted api", 3);
            load.expect_only("well");
            assert_eq!(
                host.script("api", "reserve a (say); repeat 30 (quiet use a (sleep 10)); use a (say whole); close a"),
                "whole"
            );
            assert_ends_with_no_failure(&mut host);
        });
    }
}

#[test]
fn the_successor_serves_while_the_old_instance_finishes_and_runs_its_hooks_and_its_stop() {
    with_each_guest(|guest| {
        let keys = "recycle.memory = '8MiB'
            config.start = 'register drain d (log drain of $(get age)); register shutdown s (log shutdown of $(get age))'
            config.stop = 'log stop of $(get age)'";
        let slow_start = keys.replace("'register drain", "'gate start; register drain");
        let project = system(&[component("api", guest, &slow_start)]);
        project.open_gate("start");
        let mut host = project.start();
        project.close_gate("start");
        host.script("api", "set age old; set leak $(bytes 10000000)");
        host.wait_log("has reached `recycle.memory`");
        let long = begin(&host, "api", "gate long; say $(get age) $(instance)");
        host.wait_log("waiting at gate long");

        project.open_gate("start");
        host.wait_event("component_restarted api");
        assert_eq!(host.script("api", "say $(instance) $(get age)").trim(), "0");
        assert_eq!(status(&host, "api")["instances"], 1);
        project.open_gate("long");
        assert_eq!(long.wait().expect_ok(), "old 0");
        host.wait_log("stop of old");
        assert_contains(host.log(), &["drain of old", "shutdown of old"]);
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn an_instance_whose_successor_cannot_start_serves_on() {
    let keys =
        "recycle.calls = 2\nrestart.max-backoff = '50ms'\nconfig.start = 'if $(exists /gates/broken) true (error no)'";
    let host = system(&[component("api", "scripted", keys)]).start();
    host.project().open_gate("broken");
    host.script("api", "set age old");
    host.wait_nth_event("component_failed api", 3);
    assert_eq!(host.script("api", "get age"), "old");
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    host.project().close_gate("broken");
    host.wait_event("component_restarted api");
    assert_eq!(host.script("api", "get age"), "");
}

#[test]
fn a_worker_and_its_successor_never_work_at_once() {
    let work = "if $(exists /shared/lock) true (log clash); write /shared/lock x; sleep 20; remove /shared/lock; say 0";
    let keys = format!("recycle.calls = 2\nallow.write.'/shared' = 'shared'\nconfig.work = '{work}'");
    let mut host = system(&[component("worker", "scripted", &keys)]).write("shared/keep", "").start();
    host.wait_nth_event("component_restarted worker", 10);
    assert_ends_with_no_failure(&mut host);
    assert!(!host.log().contains("clash"));
}

#[test]
fn one_that_keeps_a_resource_is_restarted_with_its_provider() {
    with_each_pair("recycle.calls = 10", "config.start = 'new a (say)'", |mut host| {
        let load = Load::begin(host.address("api"), "use a (say well)", 2);
        host.wait_nth_event("component_restarted db", 3);
        load.expect_only("well");
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn recycling_meets_reloads_restarts_crashes_and_a_signal() {
    with_each_guest(|guest| {
        let manifest =
            |version| component("api", guest, &format!("recycle.calls = 5\ninstances = 2\nconfig.version = {version}"));
        let mut host = system(&[manifest(0)]).start();
        let load = Load::begin(host.address("api"), "say well", 3);
        for version in 1..=4 {
            load.wait_for(15);
            host.project().manifest(&[ADMIN, &manifest(version)].concat());
            ctl(&host, if version % 2 == 0 { &["reload"] } else { &["restart", "api"] });
        }
        load.expect_only("well");
        for _ in 0..20 {
            assert_eq!(host.script("api", "say well"), "well");
            assert_eq!(begin(&host, "api", "trap").wait().status, 500);
        }
        eventually("both instances", || (status(&host, "api")["instances"] == 2).then_some(()));
        let load = Load::begin(host.address("api"), "say well", 3);
        load.wait_for(15);
        host.signal(Signal::TERM);
        assert_eq!(host.wait_exit(), 0);
        assert!(load.end().keys().all(|answer| answer == "200 well" || answer.starts_with("no response")));
    });
}

#[test]
fn it_is_refused_where_no_instance_is_kept() {
    let outcome = project!("components.a = {{ wasm = 'stock_http.wasm', recycle.calls = 5 }}").output(&["check"]);
    assert_eq!(outcome.code, 2);
    assert_contains(outcome.stderr, &["keeps no instance", "`instances`"]);
}
