//! What each `on-failure` policy does with a failure after the start.

use std::time::{Duration, Instant};

use cotillion_test_support::{Host, Project, Signal, assert_contains, eventually, project};

use crate::{begin, die, wait_queued};

/// `db` can be made to fail. `store` takes its handle, `api` takes that of `store`, and `bystander` takes none.
///
/// Once the gate `broken` is open, a start of `db` fails; once `slow` is, it waits at the gate `start`.
fn system(db_keys: &str) -> Project {
    project!(
        r#"
        admin.listen = "127.0.0.1:0"
        components.first.wasm = "scripted.wasm"

        [components.db]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        config.start = """
            if $(exists /gates/broken) true (log attempt $(call first count attempts); error no connection)
            if $(exists /gates/slow) true (gate start)
        """
        config.stop = "log db closed"
        {db_keys}

        [components.store]
        wasm = "scripted.wasm"
        uses = ["db"]
        config.start = "call db count stores"

        [components.bystander]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        uses = ["db"]

        [components.api]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        uses = ["store"]
        config.start = "value store"
        "#
    )
}

const ALL: [&str; 5] = ["first", "db", "store", "bystander", "api"];
const ALL_REVERSED: [&str; 5] = ["api", "bystander", "store", "db", "first"];

fn fail(host: &Host) {
    host.script("db", "fail the connection was lost");
    assert_eq!(host.wait_event("component_failed db").message(), "the connection was lost");
}

fn wait_ready(host: &Host, status: u16) {
    eventually("readiness to change", || (host.get("admin", "/health/ready").status == status).then_some(()));
}

/// The names in these events, but for `db`.
fn others(host: &Host, event: &str) -> Vec<String> {
    host.names(event).into_iter().filter(|name| name != "db").collect()
}

#[test]
fn restart_stops_the_failed_instance_and_replaces_only_that() {
    let host = system("").start();
    host.script("db", "count generation");
    fail(&host);
    host.wait_event("component_restarted db");
    host.wait_log("db closed");
    assert_eq!(host.script("api", "call store (call db count generation)"), "1");
    assert_eq!(others(&host, "component_stop_initiated"), [""; 0]);
}

#[test]
fn callers_wait_for_the_replacement_and_the_system_is_unready_meanwhile() {
    let host = system("").start();
    host.project().open_gate("slow");
    fail(&host);
    host.wait_log("waiting at gate start");
    let waiting = begin(&host, "bystander", "call db say served");
    wait_queued(&host, 1);
    assert_eq!(host.get("admin", "/health/ready").json()["waitingFor"][0], "db");
    assert_eq!(host.get("admin", "/health/live").status, 200);

    host.project().open_gate("start");
    assert_eq!(waiting.wait().expect_ok(), "served");
    wait_ready(&host, 200);
}

#[test]
fn restart_dependents_restarts_those_that_took_its_handle_directly_or_not_and_no_others() {
    let host = system(r#"on-failure = "restart-dependents""#).start();
    host.script("bystander", "set state kept");
    fail(&host);
    host.wait_nth_event("component_start_succeeded api", 2);
    assert_eq!(others(&host, "component_stop_succeeded"), ["api", "store"]);
    assert_eq!(others(&host, "component_start_succeeded")[4..], ["store", "api"]);
    assert_eq!(host.script("bystander", "get state; call db get stores"), "kept\n1");
}

#[test]
fn restart_system_stops_everything_and_starts_it_again() {
    let mut host = system(r#"on-failure = "restart-system""#).start();
    fail(&host);
    host.wait_nth_event("system_start_succeeded", 2);
    assert_eq!(host.names("component_stop_succeeded"), ALL_REVERSED);
    assert_eq!(host.names("component_start_succeeded"), [ALL, ALL].concat());
    assert_eq!(host.stop(), 0);
}

#[test]
fn exit_stops_everything_in_reverse_and_gives_1() {
    let mut host = system(r#"on-failure = "exit""#).start();
    fail(&host);
    assert_eq!(host.wait_exit(), 1);
    assert_eq!(host.names("component_stop_succeeded"), ALL_REVERSED);
}

#[test]
fn ignore_leaves_a_living_instance_in_service_and_a_dead_one_dead() {
    let mut host = system(r#"on-failure = "ignore""#).start();
    fail(&host);
    assert_eq!(host.script("bystander", "call db get stores"), "1");

    die(&host, "db", "trap");
    host.wait_nth_event("component_failed db", 2);
    assert_contains(host.script("bystander", "try call db say hello"), &["error: unavailable: ", "db"]);
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_restarted"), [""; 0]);
    assert_eq!(host.wait_event("component_stop_skipped db")["reason"], "failure");
}

#[test]
fn failed_replacements_back_off_and_the_component_recovers_when_it_can() {
    let host = system(r#"restart = { backoff = "100ms", max-backoff = "400ms" }"#).start();
    host.project().open_gate("broken");
    let began = Instant::now();
    fail(&host);
    host.wait_log("attempt 4");
    // 100, 200, 400 and 400 ms, of which jitter takes no more than half.
    assert!(began.elapsed() >= Duration::from_millis(550), "{:?}", began.elapsed());

    host.project().close_gate("broken");
    host.wait_event("component_restarted db");
    wait_ready(&host, 200);
}

const THREE_TRIES: &str = r#"restart = { backoff = "1ms", limit = 3, within = "1h" }"#;

#[test]
fn giving_up_on_a_critical_component_ends_the_process() {
    let mut host = system(THREE_TRIES).start();
    host.project().open_gate("broken");
    fail(&host);
    assert_eq!(host.wait_exit(), 1);
    assert_eq!(host.log().matches("attempt ").count(), 3);
    assert_eq!(others(&host, "component_stop_succeeded"), ["api", "bystander", "store", "first"]);
}

#[test]
fn giving_up_on_one_that_is_not_critical_leaves_the_system_ready() {
    let mut host = system(&format!("{THREE_TRIES}\ncritical = false")).start();
    host.project().open_gate("broken");
    fail(&host);
    assert_contains(host.script("bystander", "try call db say hello"), &["error: unavailable: ", "db"]);
    host.wait_log("attempt 3");
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    assert_eq!(host.stop(), 0);
}

#[test]
fn deaths_that_clients_cause_neither_back_off_nor_count() {
    let mut host = system(r#"restart = { backoff = "1h", max-backoff = "1h", limit = 1, within = "1h" }"#).start();
    for _ in 0..3 {
        die(&host, "db", "trap");
        host.script("bystander", "try call db exit 1");
    }
    assert_eq!(host.script("db", "say alive"), "alive");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_signal_during_a_backoff_stops_the_system_cleanly() {
    for policy in ["restart", "restart-dependents", "restart-system"] {
        let keys = format!("on-failure = '{policy}'\nrestart = {{ backoff = '1h', max-backoff = '1h' }}");
        let mut host = system(&keys).start();
        fail(&host);
        assert_eq!(host.stop(), 0, "{policy}");
        assert_eq!(host.names("component_start_initiated"), ALL, "{policy}");
        assert_eq!(host.log().matches("db closed").count(), 1, "{policy}");
        assert_eq!(others(&host, "component_stop_succeeded").len(), 4, "{policy}");
    }
}

#[test]
fn a_signal_during_a_restart_waits_for_the_start_and_then_stops_what_it_made() {
    for policy in ["restart", "restart-dependents", "restart-system"] {
        let mut host = system(&format!("on-failure = '{policy}'")).start();
        host.project().open_gate("slow");
        fail(&host);
        host.wait_log("waiting at gate start");
        host.signal(Signal::TERM);
        host.wait_nth_event("system_stop_initiated", if policy == "restart-system" { 2 } else { 1 });

        host.project().open_gate("start");
        assert_eq!(host.wait_exit(), 0, "{policy}");
        assert_eq!(host.log().matches("db closed").count(), 2, "{policy}");
        assert_eq!(host.events_like("component_start_initiated api").len(), 1, "{policy}");
        assert_eq!(host.names("component_stop_succeeded").last().unwrap(), "first", "{policy}");
    }
}
