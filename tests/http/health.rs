//! Readiness, liveness and their checks: rules 29 to 31.

use cotillion_test_support::{Host, Signal, Value, assert_contains, eventually, json, project};

use crate::system::{api, column, held_at, liveness, readiness, script};

fn wait_ready(host: &Host, ready: bool) -> Value {
    eventually("readiness to change", || Some(readiness(host)).filter(|probe| probe["ready"] == ready))
}

#[test]
fn rule_29_the_state_goes_from_starting_to_stopped_and_rule_30_liveness_ignores_all_but_the_last() {
    let project = api(r#"
        config.start = "gate start; register warmup cache (gate warm); register shutdown flush (gate flush)"
        config.stop = "gate stop"

        [shutdown]
        stop-on = ["SIGUSR1"]
    "#);
    let mut host = project.run();
    let seen = |host: &Host| {
        let ready = readiness(host);
        json!([ready["state"], ready["ready"], ready["draining"], liveness(host)["live"]])
    };

    host.wait_log("waiting at gate start");
    assert_eq!(seen(&host), json!(["starting", false, false, true]));
    project.open_gate("start");
    host.wait_log("waiting at gate warm");
    assert_eq!([&readiness(&host)["ready"], &readiness(&host)["warm"]], [false, false]);
    project.open_gate("warm");
    host.wait_event("system_ready");
    assert_eq!(seen(&host), json!(["ready", true, false, true]));

    host.signal(Signal::USR1);
    for gate in ["flush", "stop"] {
        host.wait_log(&format!("waiting at gate {gate}"));
        assert_eq!(seen(&host), json!(["draining", false, true, true]));
        project.open_gate(gate);
    }
    host.wait_event("system_stop_succeeded");
    assert_eq!([&readiness(&host)["ready"], &liveness(&host)["live"]], [false, false]);
    assert_eq!(liveness(&host)["state"], "stopped");
    assert_eq!(host.stop(), 0);
}

#[test]
fn rule_29_readiness_takes_its_passes_in_a_row() {
    let host = project!(
        r#"
        [admin]
        listen = "127.0.0.1:0"
        ready-passes = 3

        [components.db]
        wasm = "scripted.wasm"
        config.start = "register readiness flaky (if $(count probes) 3 (error blip))"
        "#
    )
    .start();
    assert_eq!([(); 7].map(|()| readiness(&host)["ready"].take()), [false, false, false, false, false, true, true]);
}

#[test]
fn rule_29_only_a_critical_component_or_check_makes_the_system_unready() {
    let host = api(r#"
        config.start = "gate start; register readiness hint (error cold) critical false"

        [components.extra]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        critical = false
        on-failure = "ignore"
        config.start = "register readiness mail (error down); register liveness mail (error down)"
    "#)
    .run();
    host.project().open_gate("start");
    host.wait_event("system_ready");
    let probe = readiness(&host);
    assert_eq!((&probe["ready"], &liveness(&host)["live"]), (&json!(true), &json!(true)));
    assert_eq!(column(&probe["checks"], "ok"), json!([false, false]));
    assert_eq!(column(&probe["checks"], "critical"), json!([false, false]));

    let trap = cotillion_test_support::http::Request::script(host.address("extra"), "trap");
    assert_eq!(trap.send().status, 500);
    host.wait_event("component_failed extra");
    assert_eq!(readiness(&host)["ready"], true);

    host.project().close_gate("start");
    assert_eq!(script(&host, "trap").send().status, 500);
    host.wait_nth_log("waiting at gate start", 2);
    assert_contains(wait_ready(&host, false)["waitingFor"].to_string(), &["api"]);
    assert_eq!(liveness(&host)["live"], true, "a restart is no reason to end the process");
    host.project().open_gate("start");
    wait_ready(&host, true);
}

#[test]
fn rule_30_liveness_fails_with_a_critical_liveness_check_alone() {
    let host =
        api("config.start = 'register liveness heart (get heart; if $(get heart) stopped (error no pulse))'").start();
    host.script("api", "register readiness busy (error later)");
    assert_eq!([&readiness(&host)["ready"], &liveness(&host)["live"]], [false, true]);

    host.script("api", "set heart stopped");
    let probe = liveness(&host);
    assert_eq!((&probe["live"], &probe["checks"][0]["detail"]), (&json!(false), &json!("no pulse")));
    host.script("api", "unregister liveness heart");
    let probe = liveness(&host);
    assert_eq!((&probe["live"], &probe["checks"]), (&json!(true), &json!([])));
}

#[test]
fn rule_31_checks_run_together_and_are_reported_in_registration_order() {
    let host = api(r#"
        config.start = "register readiness zebra (write /gates2/z x; gate a; say striped) timeout 60000"
        allow.write."/gates2" = "gates"

        [components.db]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        allow.write."/gates2" = "gates"
        config.start = "register readiness aardvark (write /gates2/a x; gate z; error hungry) timeout 60000"
    "#)
    .start();
    // Each opens the other's gate, so neither could finish if they ran in turn.
    let probe = readiness(&host);
    assert_eq!(probe["ready"], false);
    assert_eq!(column(&probe["checks"], "component"), json!(["api", "db"]));
    assert_eq!(column(&probe["checks"], "name"), json!(["zebra", "aardvark"]));
    assert_eq!(column(&probe["checks"], "detail"), json!(["striped", "hungry"]));
}

#[test]
fn rule_31_a_late_check_fails_but_kills_nothing_and_is_joined_and_one_that_traps_fails() {
    let host = api("config.start = 'register readiness slow (quiet count runs; gate check) timeout 300'").start();
    for _ in 0..3 {
        let probe = readiness(&host);
        assert_eq!([&probe["ready"], &probe["checks"][0]["timedOut"]], [false, true]);
    }
    host.project().open_gate("check");
    assert_eq!(host.script("api", "get runs"), "1");
    assert_eq!(host.events_like("component_failed"), []);

    host.script("api", "register readiness slow (trap) timeout 60000");
    let probe = readiness(&host);
    assert_eq!([&probe["ready"], &probe["checks"][0]["ok"]], [false, false]);
    assert_eq!(host.wait_event("component_failed api")["error"]["kind"], "trap");
}

#[test]
fn rule_31_busy_is_not_broken_and_a_check_goes_ahead_of_waiting_calls() {
    let start = "register readiness r (quiet count probes) timeout 500; register liveness l (say) timeout 500";
    let host = api(&format!("config.start = '{start}'")).start();

    let held = held_at(&host, "first");
    assert_eq!([&readiness(&host)["ready"], &liveness(&host)["live"]], [false, true], "there is no last result");
    host.project().open_gate("first");
    held.wait();
    wait_ready(&host, true);

    host.script("api", "set probes 0");
    let held = held_at(&host, "second");
    let queued = script(&host, "get probes").begin();
    // This asks `/status`, which runs no check.
    eventually("the request to queue", || {
        (host.get("admin", "/status").json()["components"][0]["inFlightRequests"] == 2).then_some(())
    });
    let probe = readiness(&host);
    assert_eq!([&probe["ready"], &probe["checks"][0]["stale"]], [true, true]);
    host.project().open_gate("second");
    held.wait();
    assert_eq!(queued.wait().expect_ok(), "1");
}

#[test]
fn probes_during_a_slow_migration_are_live_and_unready_with_the_cause() {
    let project = project!(
        r#"
        [admin]
        listen = "127.0.0.1:0"

        [components.db]
        wasm = "plain.wasm"

        [components.migrate]
        wasm = "command.wasm"
        args = ["log migrating; spin"]

        [components.api]
        wasm = "scripted.wasm"
        config.start = "register readiness unborn (say)"
        "#
    );
    let host = project.run();
    host.wait_log("migrating");
    let probe = readiness(&host);
    assert_eq!([&probe["ready"], &liveness(&host)["live"]], [false, true]);
    assert_eq!((&probe["waitingFor"], &probe["checks"]), (&json!(["migrate", "api"]), &json!([])));
}

#[test]
fn probes_during_a_cold_compile_are_live_and_unready_with_the_cause() {
    let project = api("");
    let mut host = project.run_with(&["--cache-dir", "empty-cache"]);
    let (live, ready) = (liveness(&host), readiness(&host));
    assert_eq!(host.events_like("system_start_initiated"), [], "the compile was to outlast two probes");
    assert_eq!([&ready["ready"], &live["live"]], [false, true]);
    assert_eq!((&ready["state"], &ready["waitingFor"]), (&json!("starting"), &json!(["api"])));
    assert_eq!(host.stop(), 0);
}
