//! Crashes and `ctl`, alone and beside a reload.

use cotillion_test_support::{Load, assert_contains, eventually};

use super::*;
use crate::start;

#[test]
fn a_trap_in_stop_leaves_a_system_that_can_start_again() {
    with_each_pairing(|guests| {
        let host = start(&format!("{PATIENT}{}{}", guests.db(1, ""), guests.api(1, "config.stop = 'trap'")));
        let stopped = host.project().output(&["ctl", "stop"]);
        assert_eq!(stopped.code, 1);
        assert_contains(stopped.stderr, &["unreachable"]);
        let started = host.project().output(&["ctl", "start"]);
        assert_eq!(started.code, 0, "{}", started.stderr);
        let address = host.wait_nth_event("listening api", 2)["address"].as_str().unwrap().parse().unwrap();
        assert_eq!(Request::script(address, "link say back").send().expect_ok(), "back");
    });
}

#[test]
fn a_crash_with_dependents_is_repaired_while_an_unrelated_reload_drains() {
    with_each_pairing(|guests| {
        let db = guests.db(1, "on-failure = 'restart-dependents'\nlisten = '127.0.0.1:0'");
        let other = |n| component("other", guests.provider, n, "listen = '127.0.0.1:0'\nuses = []");
        let manifest = |n| format!("{PATIENT}{db}{}{}", guests.api(1, ""), other(n));
        let mut host = start(&manifest(1));
        let held =
            Request::script(host.address("other"), "log @held; quiet wait drain; gate held; config version").begin();
        host.wait_log("@held");
        begin_reload(&host, &manifest(2));
        host.wait_log("waiting at gate held");

        assert_eq!(Request::script(host.address("db"), "trap").send().status, 500);
        host.wait_event("component_restarted api");
        assert_eq!(host.script("api", "link say back"), "back");
        host.project().open_gate("held");
        assert_eq!(held.wait().expect_ok(), "1");
        assert_eq!(host.stop(), 0);
    });
}

#[test]
fn a_restart_runs_the_stop_of_a_provider_whose_resources_are_in_constant_use() {
    with_each_pairing(|guests| {
        let db = guests.db(1, "config.stop = 'log @db stopped'");
        let api = guests.api(1, "instances = 3\nconfig.start = 'new kept (say)'");
        let mut host = start(&format!("{PATIENT}{db}{api}"));
        let load = Load::begin(host.address("api"), "use kept (sleep 5; say ok)", 6);
        load.wait_for(6);
        assert_eq!(begin_ctl(&host, &["restart", "db"]).wait_exit(), 0);
        host.wait_log("@db stopped");
        load.expect_only("ok");
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn a_reload_ends_a_loop_of_system_restarts() {
    // One guest crashes after each start. The other crashes once, and then fails each start.
    let broken =
        ["config.start = 'register warmup crash (trap)'", "config.start = 'if $(exists /gates/up) true (trap)'"];
    with_each_pairing(|guests| {
        for broken in broken {
            let db = |keys| guests.db(1, &format!("on-failure = 'restart-system'\nlisten = '127.0.0.1:0'\n{keys}"));
            let manifest = |keys| format!("{PATIENT}{}{}", db(keys), guests.api(1, ""));
            let project = cotillion_test_support::project!("{}{}", crate::CONTROL, manifest(broken));
            let mut host = project.run();
            host.wait_event("system_start_succeeded");
            project.open_gate("up");
            _ = Request::script(host.address("db"), "trap").try_send();
            host.wait_nth_event("system_start_initiated", 3);

            begin_reload(&host, &manifest("config.start = 'log @fixed'"));
            host.wait_log("@fixed");
            eventually("readiness", || (host.get("admin", "/health/ready").status == 200).then_some(()));
            assert_eq!(host.stop(), 0);
        }
    });
}
