//! Deadlines travel with a call, and an instance pays only for its own time.

use cotillion_test_support::{Load, Signal, assert_contains, eventually};

use crate::{assert_ends_with_no_failure, begin, component, ctl, system, wait_busy, with_each_guest, with_each_pair};

/// Stays in flight, within its limit, until the gate `end` opens.
const STREAM: &str =
    "log streaming; spawn (gate end; set over yes); repeat 3000 (if $(get over) yes (say) (send .; sleep 50))";

#[test]
fn a_hung_provider_fails_that_one_call_and_its_async_caller_keeps_its_other_requests() {
    with_each_guest(|provider| {
        let api = component("api", "async_linked", "uses = ['db']\nlimits.call = '3s'");
        let mut host = system(&[component("db", provider, "limits.call = '3s'"), api]).start();
        host.script("api", "set age old");
        // One looks at the gate for all, since each look holds the instance.
        let scripts = [STREAM.to_owned()].into_iter().chain(vec![STREAM.replace("gate end; set over yes", "say"); 49]);
        let others: Vec<_> = scripts.map(|script| begin(&host, "api", &script)).collect();
        host.wait_nth_log("streaming", 50);
        assert_contains(host.script("api", "try link sleep"), &["error:", "db did not answer"]);
        host.wait_event("component_restarted db");
        host.project().open_gate("end");
        others.into_iter().for_each(|request| _ = request.wait().expect_ok());
        assert_eq!(host.script("api", "get age"), "old");
        assert_eq!((host.stop(), host.names("component_failed")), (0, vec!["db".to_owned()]));
    });
}

#[test]
fn a_caller_gives_up_at_its_own_deadline_and_the_callee_runs_on() {
    with_each_pair("", "limits.call = '2s'", |mut host| {
        assert_contains(host.script("api", "set age old; try (call db (gate slow; set done yes))"), &["timed-out"]);
        host.project().open_gate("slow");
        eventually("the callee to finish", || (host.script("db", "get done") == "yes").then_some(()));
        assert_eq!(host.script("api", "get age"), "old");
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn a_deadline_travels_down_a_chain_and_into_a_queue() {
    with_each_guest(|guest| {
        let api = component("api", guest, "uses = ['middle']\nlimits.call = '3s'");
        let mut host =
            system(&[component("db", "scripted", ""), component("middle", guest, "uses = ['db']"), api]).start();
        let chain = || host.script("api", "call middle (try call db (gate slow))");
        assert_contains(chain(), &["timed-out"]);
        assert_contains(chain(), &["unavailable", "before its caller's deadline"]);
        host.project().open_gate("slow");
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn an_import_with_no_error_case_traps_at_the_deadline() {
    with_each_pair("", "limits.call = '2s'", |host| {
        assert!(begin(&host, "api", "link-or-trap gate never").wait().status >= 500);
        assert_contains(host.wait_event("component_failed api").message(), &["db did not answer"]);
    });
}

#[test]
fn a_callers_short_deadline_cannot_make_its_callee_trap() {
    let middle = component("middle", "linked", "uses = ['db']");
    let plugin = component("plugin", "scripted", "uses = ['middle']\nlimits.call = '1s'");
    let mut host = system(&[component("db", "scripted", ""), middle, plugin]).start();
    begin(&host, "plugin", "try (call middle (link-or-trap gate slow; link-or-trap log went on))").wait();
    host.project().open_gate("slow");
    host.wait_log("went on");
    assert_eq!((host.stop(), host.events_like("component_failed middle")), (0, vec![]));
}

#[test]
fn a_guest_that_goes_on_calling_after_its_deadline_is_still_killed() {
    with_each_pair("", "limits.call = '1s'", |host| {
        assert_eq!(begin(&host, "api", "repeat 100000 (link-or-trap sleep 20)").wait().status, 504);
        assert_eq!(host.wait_event("component_failed api")["error"]["kind"], "timeout");
    });
}

#[test]
fn tasks_that_wait_behind_each_other_cost_no_instance_and_fail_no_liveness_probe() {
    for slow in ["plain sleep 20", "plain-call db (sleep 20)", "link-or-trap sleep 20"] {
        let keys = "uses = ['db']\nlimits.call = '2s'\nconfig.start = 'set age old; register liveness pulse (yield) timeout 500'";
        let mut host = system(&[component("db", "scripted", ""), component("api", "async_linked", keys)]).start();
        let requests: Vec<_> = (0..200).map(|_| begin(&host, "api", &format!("try ({slow})"))).collect();
        while !requests.iter().all(|request| request.is_finished()) {
            assert_eq!(host.get("admin", "/health/live").status, 200, "{slow}");
        }
        // A response that is late after its head is cut.
        let statuses: Vec<_> = requests.into_iter().map(|it| it.try_wait().map_or(504, |it| it.status)).collect();
        assert!(statuses.iter().all(|status| [200, 503, 504].contains(status)), "{slow}: {statuses:?}");
        wait_busy(&host, "api", 0);
        assert_eq!(host.script("api", "get age"), "old", "{slow}");
        assert_ends_with_no_failure(&mut host);
    }
}

#[test]
fn an_overdue_task_costs_no_other_request_and_its_instance_is_replaced_with_no_gap() {
    for hang in ["sleep", "hang", "forever yield", "send part; sleep"] {
        let mut host = system(&[component("api", "async_scripted", "limits.call = '2s'")]).start();
        let (bystander, load) = (begin(&host, "api", STREAM), Load::begin(host.address("api"), "say well", 2));
        host.wait_log("streaming");
        let late = begin(&host, "api", &format!("set age old; {hang}")).try_wait();
        assert!(!late.is_ok_and(|answer| answer.status != 504), "{hang}");
        assert_eq!(host.wait_event("component_failed api")["error"]["kind"], "timeout");
        host.wait_event("component_restarted api");
        assert_eq!(host.script("api", "get age"), "");

        host.project().open_gate("end");
        bystander.wait().expect_ok();
        eventually("the old instance to be killed", || (host.metric("cotillion_kills_total") == 1.0).then_some(()));
        load.expect_only("well");
        assert_eq!((host.stop(), host.events_like("component_failed").len()), (0, 1), "{hang}");
    }
}

#[test]
fn an_overdue_task_holds_up_no_reload_restart_or_shutdown() {
    for operation in ["reload", "restart", "signal"] {
        let manifest =
            |version| component("api", "async_scripted", &format!("limits.call = '2s'\nconfig.version = {version}"));
        let patient = "shutdown.drain-timeout = '1h'\n".to_owned();
        let mut host = system(&[patient.clone(), manifest(1)]).start();
        let bystander = begin(&host, "api", STREAM);
        host.wait_log("streaming");
        assert_eq!(begin(&host, "api", "hang").wait().status, 504);
        host.wait_event("component_restarted api");
        host.project().manifest(&[crate::ADMIN, &patient, &manifest(2)].concat());
        std::thread::scope(|scope| {
            match operation {
                "reload" => drop(scope.spawn(|| ctl(&host, &["reload"]))),
                "restart" => drop(scope.spawn(|| ctl(&host, &["restart", "api"]))),
                _ => host.signal(Signal::TERM),
            }
            host.project().open_gate("end");
        });
        bystander.wait().expect_ok();
        if operation != "signal" {
            assert_eq!(host.script("api", "say well"), "well");
            host.signal(Signal::TERM);
        }
        assert_eq!(host.wait_exit(), 0, "{operation}");
    }
}

#[test]
fn limits_work_bounds_a_unit_and_the_operator_sees_its_age() {
    with_each_guest(|guest| {
        let host = system(&[component("worker", guest, "config.work = 'gate never'\nlimits.work = '3s'")]).start();
        assert_eq!(wait_busy(&host, "worker", 1)[0]["with"], "`work`");
        eventually("the metric to grow", || (host.metric("cotillion_work_seconds") > 0.5).then_some(()));
        assert_contains(host.wait_event("component_failed worker").message(), &["a unit of work", "`limits.work`, 3s"]);
        host.wait_event("component_restarted worker");
    });
}

#[test]
fn limits_hold_takes_back_a_reservation_that_is_not_used_and_runs_its_destructor_first() {
    with_each_pair("limits.hold = '1s'", "", |mut host| {
        // Neither a long call nor a long series of them is too long.
        host.script(
            "api",
            "reserve a (set open no) (set open yes); use a (sleep 1500); repeat 8 (sleep 200; use a (say))",
        );
        assert_eq!(host.script("db", "get open"), "no");
        host.wait_log_with(&["db", "api", "`limits.hold`, 1s"]);
        assert_contains(host.script("api", "try use a (say); close a"), &["taken back"]);
        assert_eq!(host.script("api", "reserve b (say); use b (say again); close b"), "again");
        assert_ends_with_no_failure(&mut host);
    });
}

#[test]
fn a_guest_cannot_ask_for_a_longer_timeout_than_the_operators() {
    with_each_guest(|guest| {
        let start =
            "register warmup cold (gate never) timeout 3600000; register shutdown late (gate never) timeout 3600000";
        let keys = format!("timeouts = '3s'\nconfig.start = '{start}'");
        let mut host =
            system(&["shutdown.hooks-timeout = '500ms'\n".to_owned(), component("api", guest, &keys)]).start();
        host.stop();
        let limits: Vec<_> = host.events_like("hook_finished").iter().map(|it| it.message().to_owned()).collect();
        assert_contains(limits.join("\n"), &["cold timed out after 3000ms", "late timed out after"]);

        let keys = "limits.call = '1s'\nconfig.start = 'register readiness slow (gate never) timeout 3600000'";
        let host = system(&[component("api", guest, keys)]).start();
        assert_eq!(host.get("admin", "/health/ready").status, 503);
    });
}

#[test]
fn a_stop_that_never_returns_has_a_default_limit() {
    let host = system(&[component("api", "scripted", "config.stop = 'sleep'")]).start();
    let outcome = host.project().output(&["ctl", "stop"]);
    assert_eq!(outcome.code, 1);
    assert_contains(outcome.stderr, &["timed out after 10000ms while stopping"]);
}

#[test]
fn a_shutdown_that_skips_a_hook_or_cuts_a_request_is_a_failure() {
    let hooks = "config.start = 'register shutdown slow (sleep 1000); register shutdown flush (say)'";
    let mut host =
        system(&["shutdown.hooks-timeout = '200ms'\n".to_owned(), component("api", "scripted", hooks)]).start();
    assert_eq!(host.stop(), 1);
    host.wait_log("skipped the hook flush of api");

    for guest in ["stock_http", "async_http"] {
        let mut host = system(&["shutdown.drain-timeout = '200ms'\n".to_owned(), component("api", guest, "")]).start();
        let _request = begin(&host, "api", "gate never");
        host.wait_log("waiting at gate never");
        assert_eq!(host.stop(), 1, "{guest}");
        host.wait_log("cut requests to api");
    }
}
