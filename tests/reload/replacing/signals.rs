//! SIGTERM during a replacement.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::*;
use crate::start;

#[test]
fn the_timeout_of_an_old_versions_drain_does_not_cut_the_new_versions_requests() {
    with_each_pairing(|guests| {
        let manifest = |n| format!("shutdown.drain-timeout = '5s'\n{}{}", guests.db(1, ""), guests.api(n, ""));
        let mut host = start(&manifest(1));
        let stream = begin(&host, "send first; log @streaming; quiet wait drain; log @switched; sleep 20000");
        host.wait_log("@streaming");
        begin_reload(&host, &manifest(2));
        host.wait_log("@switched");

        let request = begin(&host, "sleep 4000; log @late; sleep 2000; link say finished");
        host.wait_log("@late");
        host.signal(Signal::TERM);
        assert_eq!(request.wait().expect_ok(), "finished");
        assert!(stream.try_wait().is_err());
        host.wait_exit();
    });
}

#[test]
fn a_component_that_is_being_restarted_comes_back_for_the_flip_window() {
    with_each_pairing(|guests| {
        let db = guests.db(1, "config.stop = 'gate stop'");
        let host = start(&format!("shutdown.flip-window = '1h'\n{PATIENT}{db}{}", guests.api(1, "")));
        let mut ctl = begin_ctl(&host, &["restart", "db"]);
        host.wait_log("waiting at gate stop");
        host.signal(Signal::TERM);
        host.wait_event("system_stop_initiated");

        let request = begin(&host, "link say served");
        host.project().open_gate("stop");
        assert_eq!(request.wait().expect_ok(), "served");
        assert_eq!(ctl.wait_exit(), 0);
    });
}

#[test]
fn an_exit_during_a_reload_stays_within_the_bound_that_check_prints() {
    const LIMITS: &str = "shutdown = { drain-timeout = '1s', hooks-timeout = '500ms' }\n";
    const HANGS: &str = "register drain hang (sleep); register shutdown hang (sleep)";
    // Every hook, stop and request hangs. The signal comes while the new versions start, or once they have.
    for (mode, new_start) in [(MODES[0], "log @signal; sleep"), (MODES[0], "log @signal"), (STOP_FIRST, "say")] {
        with_each_pairing(|guests| {
            let manifest = |n, start: &str| {
                let keys = format!("{mode}\ntimeouts = '2s'\nconfig.stop = 'sleep'\nconfig.start = '{HANGS}; {start}'");
                format!("{LIMITS}{}{}{}", herald(n), guests.db(n, &keys), guests.api(n, &keys))
            };
            let mut host = start(&manifest(1, "say"));
            let check: Value = serde_json::from_str(&host.project().output(&["check", "--json"]).stdout).unwrap();
            let bound = Duration::from_millis(check["longestShutdownMs"].as_u64().unwrap());
            let _request = begin(&host, "log @held; sleep");
            host.wait_log("@held");
            begin_reload(&host, &manifest(2, new_start));
            host.wait_log(if mode == STOP_FIRST { "reload 2 has begun" } else { "@signal" });

            let signalled = Instant::now();
            host.stop();
            // The allowance is for the end of the process on a busy machine, which no limit covers.
            let taken = signalled.elapsed();
            assert!(taken < bound + Duration::from_secs(1), "it took {taken:?} of {bound:?}");
        });
    }
}
