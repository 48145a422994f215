//! Only `drain-timeout` bounds what is in flight. These calls outlast the host's other default limits.

use super::*;
use crate::{reload, start};

#[test]
fn a_long_call_finishes_through_a_reload_in_either_mode_and_through_a_restart() {
    with_each_pairing(|guests| {
        let manifest = |n, mode| format!("{PATIENT}{}{}", guests.db(n, mode), guests.api(1, ""));
        let in_flight = |mode| {
            let host = start(&manifest(1, mode));
            let request = begin(&host, "link (log @began; sleep 12000; config version)");
            host.wait_log("@began");
            (host, request)
        };
        let [overlap, stop_first, restart] = [MODES[0], MODES[1], ""].map(in_flight);
        begin_reload(&overlap.0, &manifest(2, MODES[0]));
        begin_reload(&stop_first.0, &manifest(2, MODES[1]));
        let mut ctl = begin_ctl(&restart.0, &["restart", "api"]);
        assert_eq!(ctl.wait_exit(), 0);
        for ((mut host, request), version) in [(overlap, "2"), (stop_first, "2"), (restart, "1")] {
            assert_eq!(request.wait().expect_ok(), "1");
            assert_eq!(host.script("api", "link config version"), version);
            assert_ends_with_no_failure(&mut host);
        }
    });
}

#[test]
fn so_does_a_long_reservation() {
    with_each_pairing(|guests| {
        let manifest = |n, mode| format!("{PATIENT}{}{}", guests.db(n, mode), guests.api(1, ""));
        let hosts = MODES.map(|mode| {
            let host = start(&manifest(1, mode));
            let request = begin(&host, "reserve tx (say); log @began; sleep 7000; use tx config version; close tx");
            host.wait_log("@began");
            begin_reload(&host, &manifest(2, mode));
            (host, request, mode)
        });
        for (mut host, request, mode) in hosts {
            assert_eq!(request.wait().expect_ok(), "1");
            reload(&host, &manifest(2, mode));
            assert_eq!(host.script("api", "link config version"), "2");
            assert_ends_with_no_failure(&mut host);
        }
    });
}
