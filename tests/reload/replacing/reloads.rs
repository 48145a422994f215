//! Reloads, with calls in flight and in the queue.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, eventually, free_port};

use super::*;
use crate::{marks, reload, start};

/// Calls `db` twice, so that a switch can fall between the two.
const REQUEST: &str = "quiet link sleep 3; sleep 3; quiet call db say x; say ok";

/// Reloads to each version of `manifest` up to 6 under load, and asserts that every request is answered.
fn reload_under_load(manifest: impl Fn(u32) -> String, request: &str, ask_db: &str) {
    let mut host = start(&manifest(1));
    let load = Load::begin(host.address("api"), request, 6);
    for version in 2..=6 {
        load.wait_for(6);
        reload(&host, &manifest(version));
    }
    load.expect_only("ok");
    assert_eq!(host.script("api", &format!("{ask_db} config version")), "6");
    assert_ends_with_no_failure(&mut host);
}

#[test]
fn no_request_fails_when_a_server_changes_along_with_its_stop_first_provider() {
    with_each_pairing(|guests| {
        let manifest = |n| format!("{PATIENT}{}{}", guests.db(n, STOP_FIRST), guests.api(n, "instances = 3"));
        reload_under_load(manifest, REQUEST, "link");
    });
}

#[test]
fn nor_when_both_are_stop_first() {
    with_each_pairing(|guests| {
        let api_keys = format!("instances = 3\n{STOP_FIRST}");
        let manifest = |n| format!("{PATIENT}{}{}", guests.db(n, STOP_FIRST), guests.api(n, &api_keys));
        reload_under_load(manifest, REQUEST, "link");
    });
}

#[test]
fn a_stop_first_provider_behind_an_unchanged_component_does_not_stall_the_reload() {
    for mode in MODES {
        with_each_pairing(|guests| {
            let middle = component("middle", guests.caller, 1, "uses = ['db']");
            let keys =
                format!("listen = '127.0.0.1:0'\nuses = ['middle']\nconfig.start = 'call middle link say x'\n{mode}");
            let api = |n| component("api", guests.provider, n, &keys);
            let manifest = |n| format!("{PATIENT}{}{middle}{}", guests.db(n, STOP_FIRST), api(n));
            reload_under_load(manifest, "sleep 3; call middle (sleep 3; link say ok)", "call middle link");
        });
    }
}

#[test]
fn calls_that_are_queued_through_two_quick_reloads_are_each_answered_once() {
    for mode in MODES {
        with_each_pairing(|guests| {
            let manifest =
                |n| format!("{PATIENT}{}{}{}", herald(n), guests.db(n, mode), guests.api(1, "instances = 13"));
            let mut host = start(&manifest(1));
            // Only a reservation makes callers wait for an async provider too.
            let first = begin(&host, "reserve held (say); gate first; close held; say first");
            host.wait_log("waiting at gate first");
            let calls: Vec<_> =
                (0..12).map(|n| begin(&host, &format!("link (gate calls; log @call {n}; say {n})"))).collect();
            eventually("the queue to fill", || (host.metric("cotillion_queue_depth") == 12.0).then_some(()));

            begin_reload(&host, &manifest(2));
            host.wait_log("reload 2 has begun");
            begin_reload(&host, &manifest(3));
            host.project().open_gate("first");
            assert_eq!(first.wait().expect_ok(), "first");
            host.project().open_gate("calls");
            for (n, call) in calls.into_iter().enumerate() {
                assert_eq!(call.wait().expect_ok(), n.to_string());
            }
            host.wait_nth_event("component_reloaded db", 2);
            assert_eq!(host.script("api", "link config version"), "3");
            assert_ends_with_no_failure(&mut host);
            assert_eq!(marks(&host).len(), 12);
        });
    }
}

#[test]
fn a_resource_that_a_request_has_borrowed_lasts_through_a_reload_that_leaves_its_caller_alone() {
    for mode in MODES {
        with_each_pairing(|guests| {
            let manifest =
                |n| format!("{PATIENT}{}{}{}", herald(n), guests.db(n, mode), guests.api(1, "instances = 2"));
            let mut host = start(&manifest(1));
            let request = begin(&host, "open cursor (say); gate held; use cursor config version; close cursor");
            host.wait_log("waiting at gate held");
            assert_eq!(host.script("api", "link say beside"), "beside");
            begin_reload(&host, &manifest(2));
            host.wait_log("reload 2 has begun");
            host.project().open_gate("held");
            assert_eq!(request.wait().expect_ok(), "1");
            host.wait_event("component_reloaded db");
            assert_ends_with_no_failure(&mut host);
            assert_eq!(host.names("component_reloaded"), ["herald", "db"]);
        });
    }
}

#[test]
fn the_queue_moves_to_a_version_that_has_more_instances() {
    // An async instance takes 256 requests before any waits.
    for (guest, busy) in [("scripted", 2), ("async_scripted", 2 * 256)] {
        let api = |instances| component("api", guest, 1, &format!("listen = '127.0.0.1:0'\ninstances = {instances}"));
        let mut host = start(&format!("{PATIENT}{}", api(2)));
        let held: Vec<_> = (0..busy).map(|_| begin(&host, "log @held; wait drain; gate held; say done")).collect();
        host.wait_nth_log("@held", busy);
        let queued: Vec<_> = (0..10).map(|_| begin(&host, "say answered")).collect();
        eventually("the queue to fill", || (host.metric("cotillion_queue_depth") == 10.0).then_some(()));

        begin_reload(&host, &format!("{PATIENT}{}", api(16)));
        queued.into_iter().for_each(|request| assert_eq!(request.wait().expect_ok(), "answered"));
        host.project().open_gate("held");
        held.into_iter().for_each(|request| assert!(request.wait().expect_ok().ends_with("done")));
        assert_ends_with_no_failure(&mut host);
    }
}

#[test]
fn two_versions_of_a_worker_never_work_at_once() {
    for guest in ["scripted", "async_scripted"] {
        let work = "log @began $(config version); gate unit; log @ended $(config version); say 1";
        let keys = format!("instances = 2\nlisten = '127.0.0.1:0'\nconfig.work = '{work}'");
        let manifest = |n| format!("{PATIENT}{}", component("api", guest, n, &keys));
        let mut host = start(&manifest(1));
        host.wait_nth_log("waiting at gate unit", 2);
        begin_reload(&host, &manifest(2));
        eventually("the switch", || (host.script("api", "config version") == "2").then_some(()));
        host.project().open_gate("unit");
        host.wait_log("@ended 2");
        assert_ends_with_no_failure(&mut host);
        let marks = marks(&host);
        assert_eq!(marks[..4], ["began 1", "began 1", "ended 1", "ended 1"]);
        assert!(marks[4..].iter().all(|mark| mark.ends_with('2')), "{marks:?}");
    }
}

#[test]
fn a_port_passes_to_a_component_of_another_name() {
    for mode in MODES {
        for guest in ["scripted", "async_scripted"] {
            let keys = format!("listen = '127.0.0.1:{}'\n{mode}", free_port());
            let mut host = start(&format!("{PATIENT}{}", component("api", guest, 1, &keys)));
            let address = host.address("api");
            let load = Load::begin(address, "say ok", 4);
            load.wait_for(4);
            reload(&host, &format!("{PATIENT}{}", component("web", guest, 1, &keys)));
            load.expect_only("ok");
            assert_eq!(Request::script(address, "name").send().expect_ok(), "web");
            assert_ends_with_no_failure(&mut host);
        }
    }
}
