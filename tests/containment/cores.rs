//! Sharing the cores, the meter and `limits.cpu`. `scripts/bench neighbours share` has the figures.

use std::time::Instant;

use cotillion_test_support::{Signal, assert_contains, eventually, project};

use crate::{ADMIN, assert_ends_with_no_failure, begin, component, ctl, status, system, with_each_guest};

fn cpu_ms(host: &cotillion_test_support::Host, name: &str) -> f64 {
    status(host, name)["cpuMs"].as_f64().unwrap()
}

#[test]
fn a_neighbour_of_256_spinners_answers_and_they_hold_up_no_reload_or_shutdown() {
    let spinners = component("spinners", "scripted", "instances = 256\ncritical = false\nconfig.work = 'spin'");
    let neighbours = |version| {
        let keys = format!("limits.call = '2s'\nconfig.version = {version}");
        component("plain", "scripted", &keys) + &component("async", "async_scripted", &keys)
    };
    let mut host = system(&[spinners.clone(), neighbours(1)]).start();
    eventually("the spinners to get going", || (cpu_ms(&host, "spinners") > 600.0).then_some(()));
    for name in ["plain", "async"] {
        assert_eq!(host.script(name, "repeat 40 (sleep 1); say answered"), "answered");
    }
    host.project().manifest(&[ADMIN, &spinners, &neighbours(2)].concat());
    assert_eq!(ctl(&host, &["reload"]), "reloaded plain, async\n");
    assert_ends_with_no_failure(&mut host);
}

#[test]
fn each_component_is_charged_for_its_own_computing_and_not_for_waiting_or_for_its_callees() {
    with_each_guest(|guest| {
        let host = system(&[component("db", guest, ""), component("api", guest, "uses = ['db']")]).start();
        let before = cpu_ms(&host, "api");
        while cpu_ms(&host, "db") < 600.0 {
            host.script("api", "sleep 200; call db (spin 400)");
        }
        assert!(cpu_ms(&host, "api") - before < 300.0, "{}", status(&host, "api"));
        assert!(host.metric("cotillion_cpu_seconds_total{component=\"db\"}") >= 0.6);
    });
}

#[test]
fn limits_cpu_pauses_a_component_over_all_its_instances_and_across_a_reload() {
    with_each_guest(|guest| {
        let manifest = |version| {
            let keys = "instances = 4\nlimits.cpu = '10%'\ntimeouts.stop = 100\nconfig.work = 'gate go; spin'";
            component("spinner", guest, &format!("{keys}\nconfig.version = {version}"))
        };
        let host = system(&[manifest(1)]).start();
        let (began, before) = (Instant::now(), cpu_ms(&host, "spinner"));
        host.project().open_gate("go");
        eventually("it to compute", || (cpu_ms(&host, "spinner") > before + 150.0).then_some(()));
        host.project().manifest(&[ADMIN, &manifest(2)].concat());
        host.signal(Signal::HUP);
        host.wait_event("component_reloaded spinner");
        let used = eventually("it to compute", || Some(cpu_ms(&host, "spinner") - before).filter(|used| *used > 400.0));
        assert!(used < began.elapsed().as_millis() as f64 * 0.1 + 100.0, "{used} ms in {:?}", began.elapsed());
    });
}

#[test]
fn waiting_for_its_share_fails_the_call_and_costs_no_instance() {
    with_each_guest(|guest| {
        let mut host = system(&[component("api", guest, "limits = { cpu = '5%', call = '2s' }")]).start();
        assert_eq!(begin(&host, "api", "set age old; spin 3000; log finished").wait().status, 504);
        host.wait_log("finished");
        eventually("its state", || (begin(&host, "api", "get age").wait().body == "old").then_some(()));
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn a_share_must_be_a_percentage() {
    for (share, code) in
        [("'20%'", 0), ("'150 %'", 0), ("'0.5%'", 0), ("20", 2), ("0.2", 2), ("'0%'", 2), ("'nan%'", 2)]
    {
        let outcome = project!("components.a = {{ wasm = 'plain.wasm', limits.cpu = {share} }}").output(&["check"]);
        assert_eq!(outcome.code, code, "{share}");
        assert_contains(outcome.stderr, if code == 0 { &[] } else { &["`cpu` takes a percentage"] });
    }
}
