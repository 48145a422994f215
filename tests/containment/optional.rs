//! `critical = false`: nothing that such a component does fails the system or holds it up.

use cotillion_test_support::{Host, Project, Signal, assert_contains, eventually};

use crate::{ADMIN, component, ctl, status, system, with_each_guest};

/// A plugin between two critical components, which each have a hook and a stop.
fn tables(guest: &str, top: &str, keys: &str) -> [String; 4] {
    let own = "config.start = 'register shutdown flush (log $(name) has flushed)'";
    let plugin = component("plugin", guest, &format!("critical = false\nrestart.max-backoff = '100ms'\n{keys}"));
    [
        format!("{top}\n"),
        component("db", "scripted", own),
        plugin,
        component("api", "scripted", &format!("uses = ['plugin']\n{own}")),
    ]
}

fn beside(guest: &str, top: &str, keys: &str) -> Project {
    system(&tables(guest, top, keys))
}

#[track_caller]
fn assert_unharmed(host: &mut Host) {
    assert_eq!(["ready", "live"].map(|probe| host.get("admin", &format!("/health/{probe}")).status), [200; 2]);
    assert_eq!(host.stop(), 0);
    assert_contains(host.log(), &["db has flushed", "api has flushed"]);
    assert_eq!(host.names("component_stop_succeeded").last().unwrap(), "db");
}

#[test]
fn a_first_start_that_fails_is_tried_again_while_the_system_runs() {
    let mut host =
        beside("scripted", "", "config.start = 'if $(exists /gates/mended) true (say) (error broken)'").start();
    host.wait_nth_event("component_start_failed plugin", 3);
    assert_eq!(host.get("admin", "/health/ready").json()["waitingFor"][0], "plugin");
    host.project().open_gate("mended");
    host.wait_event("component_restarted plugin");
    assert_eq!(host.script("api", "call plugin name"), "plugin");
    assert_unharmed(&mut host);
}

#[test]
fn a_reload_mends_one_that_has_never_started() {
    with_each_guest(|guest| {
        let mut host = beside(guest, "", "config.start = 'trap'").start();
        host.project().manifest(&(ADMIN.to_owned() + &tables(guest, "", "").concat()));
        assert_eq!(ctl(&host, &["reload"]), "reloaded plugin\n");
        assert_eq!(host.script("plugin", "name"), "plugin");
        assert_unharmed(&mut host);
    });
}

#[test]
fn a_slow_start_finishes_after_the_systems_and_one_that_hangs_holds_up_no_exit() {
    with_each_guest(|guest| {
        let keys = "timeouts.start = '1h'\nconfig.start = 'gate slow'";
        let mut host = beside(guest, "", keys).start();
        assert_eq!(status(&host, "plugin")["state"], "starting");
        host.project().open_gate("slow");
        assert_eq!(host.script("api", "call plugin name"), "plugin");
        assert_unharmed(&mut host);
        assert_eq!(host.events_like("component_restarted"), []);

        assert_unharmed(&mut beside(guest, "system.timeouts.start = '20s'", keys).start());

        let mut host = beside(guest, "", keys).run();
        host.wait_log("waiting at gate slow");
        assert_eq!(host.stop(), 0);
    });
}

#[test]
fn a_report_during_the_systems_start_does_not_fail_it() {
    with_each_guest(|guest| {
        let [top, db, plugin, _] = tables(guest, "", "config.work = 'error broken'");
        let host = system(&[top, db, plugin, component("api", "scripted", "config.start = 'gate go'")]).run();
        host.wait_event("component_failed plugin");
        host.project().open_gate("go");
        host.wait_event("system_ready");
    });
}

#[test]
fn hooks_and_checks_that_hang_hold_up_nobody() {
    with_each_guest(|guest| {
        for kind in ["warmup", "liveness", "readiness", "drain", "shutdown"] {
            let keys = format!(
                "timeouts.start = '1h'\nlimits.call = '1h'\nconfig.start = 'register {kind} stuck (sleep) timeout 3600000'"
            );
            assert_unharmed(&mut beside(guest, "shutdown.hooks-timeout = '1h'", &keys).start());
        }
    });
}

#[test]
fn a_stop_that_fails_or_hangs_costs_the_others_nothing() {
    with_each_guest(|guest| {
        for stop in ["error no", "trap", "sleep"] {
            let top = "system.timeouts.stop = '8s'\nshutdown.on-stop-failure = 'halt'";
            let mut host = beside(guest, top, &format!("timeouts.stop = '1h'\nconfig.stop = '{stop}'")).start();
            ctl(&host, &["restart"]);
            assert_unharmed(&mut host);
            assert_eq!(host.names("component_stop_failed"), ["plugin"; 2], "{stop}");
        }
    });
}

#[test]
fn a_request_that_it_never_ends_holds_up_no_drain() {
    let mut host = beside("scripted", "shutdown.drain-timeout = '1h'", "config.start = 'begin-request'").start();
    assert_unharmed(&mut host);
}

#[test]
fn a_guest_that_crashes_or_fails_in_a_loop_keeps_to_its_log_rate() {
    with_each_guest(|guest| {
        for keys in [
            "config.work = 'trap'\nrestart.max-backoff = 1",
            "config.work = 'repeat 1000000 (fail again)'\non-failure = 'ignore'",
        ] {
            let plugin = component("plugin", guest, &format!("critical = false\nlimits.log-rate = '2KiB'\n{keys}"));
            let (began, host) = (std::time::Instant::now(), system(&[plugin]).start());
            eventually("lines to be dropped", || {
                (host.metric("cotillion_dropped_log_lines_total") > 300.0).then_some(())
            });
            host.signal(Signal::TERM);
            host.wait_log("shutting down");
            let (bytes, seconds) = (host.log().len() as f64, began.elapsed().as_secs_f64());
            assert!(bytes < 8192.0 + 3072.0 * seconds, "{bytes} bytes in {seconds} s: {keys}");
        }
    });
}
