//! Warm-up steps, and drain and shutdown hooks: rules 32 and 34.

use cotillion_test_support::{Host, Signal, Value, json};

use crate::system::{api, column, notes, readiness, script};

/// `[hook, ok, timedOut]` for each hook of this kind that has finished.
fn finished(host: &Host, kind: &str) -> Value {
    let events = host.events_like("hook_finished").into_iter().filter(|event| event["kind"] == kind);
    events.map(|event| json!([event["hook"], event["ok"], event["timedOut"] == true])).collect()
}

#[test]
fn rule_32_warm_up_runs_once_in_every_instance_with_components_side_by_side() {
    let project = api(r#"
        instances = 2
        config.start = "register warmup cache (log note api $(instance); gate warm)"

        [components.db]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config.start = "register warmup plans (log note db; gate warm)"
    "#);
    let mut host = project.run();
    host.wait_nth_log("waiting at gate warm", 3);
    assert_eq!(host.names("component_start_succeeded"), ["api", "db"]);
    assert_eq!(host.events_like("system_ready"), []);

    project.open_gate("warm");
    host.wait_event("system_ready");
    assert_eq!(host.stop(), 0);
    let mut notes = notes(&host);
    notes.sort();
    assert_eq!(notes, ["api 0", "api 1", "db"]);
}

#[test]
fn rule_32_a_failed_or_late_step_is_reported_and_the_system_is_warm_anyway() {
    let host =
        api("config.start = 'register warmup bad (error no cache); register warmup slow (gate a) timeout 200'").start();
    assert_eq!(finished(&host, "warmup"), json!([["bad", false, false], ["slow", false, true]]));
    assert_eq!([&readiness(&host)["ready"], &readiness(&host)["warm"]], [true, true]);

    let report = host.get("admin", "/status").json()["warmup"].take();
    assert_eq!((&report["ok"], column(&report["hooks"], "name")), (&json!(false), json!(["bad", "slow"])));
    assert_eq!(report["hooks"][0]["error"]["message"], "no cache");
}

#[test]
fn rule_32_a_replacement_warms_up_before_it_takes_requests() {
    let host = api("config.start = 'register warmup cache (sleep 50; set cache full)'").start();
    assert_eq!(script(&host, "trap").send().status, 500);
    assert_eq!(host.script("api", "get cache"), "full");
}

#[test]
fn rule_34_a_hook_runs_in_every_instance_that_registered_it() {
    let mut host = api(r#"
        instances = 3
        config.start = "if $(instance) 1 (say) (register drain leave (log note $(instance) $(reason)))"
    "#)
    .start();
    assert_eq!(host.stop(), 0);
    let mut notes = notes(&host);
    notes.sort();
    assert_eq!(notes, ["0 SIGTERM", "2 SIGTERM"]);
    assert_eq!(finished(&host, "drain"), json!([["leave", true, false]]));
}

#[test]
fn rule_34_a_failed_or_late_hook_changes_neither_the_sequence_nor_the_exit_code() {
    let mut host = api(r#"
        config.start = "register drain bad (error refused); register shutdown slow (gate a; log note survived) timeout 200"
        config.stop = "log note stopped"

        [components.other]
        wasm = "scripted.wasm"
        config.start = "register drain good (say); register shutdown last (say)"
    "#)
    .start();
    host.signal(Signal::TERM);
    host.wait_event("component_stop_initiated api");
    host.project().open_gate("a");

    assert_eq!(host.wait_exit(), 0);
    assert_eq!(finished(&host, "drain"), json!([["bad", false, false], ["good", true, false]]));
    assert_eq!(finished(&host, "shutdown"), json!([["slow", false, true], ["last", true, false]]));
    assert_eq!(notes(&host), ["survived", "stopped"]);
}

#[test]
fn rule_34_hooks_not_reached_in_time_are_reported_and_the_stop_limit_kills_the_late_one() {
    let mut host = api(r#"
        timeouts = { stop = "500ms" }
        config.start = "register shutdown endless (spin) timeout 600000"

        [components.other]
        wasm = "scripted.wasm"
        config.start = "register shutdown unreached (log note reached)"

        [shutdown]
        hooks-timeout = "300ms"
    "#)
    .start();
    assert_eq!(host.stop(), 1);
    assert_eq!(finished(&host, "shutdown"), json!([["endless", false, true], ["unreached", false, true]]));
    assert_eq!(host.wait_event("component_stop_failed api")["error"]["kind"], "timeout");
    assert_eq!(notes(&host), [""; 0]);
}
