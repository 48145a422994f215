//! Signals to a system that is up.

use cotillion_test_support::{Host, Signal, assert_contains, project};

use crate::{assert_events, system};

const CLEAN: &str = "START.init up(P) up(E) up(H) START.ok STOP.init down(H) down(E) down(P) STOP.ok";

/// Signalled once, and held in the middle stop.
fn stopping(signal: Signal) -> Host {
    let host = project!("{}", system("[P,E,H]", "", "E.config.stop = 'gate E'")).start();
    host.signal(signal);
    host.wait_log("waiting at gate E");
    host
}

#[test]
fn sigint_stops_in_reverse() {
    let mut host = stopping(Signal::INT);
    host.project().open_gate("E");
    assert_eq!(host.wait_exit(), 0);
    assert_events(&host, CLEAN);
}

#[test]
fn a_second_sigterm_joins_the_first() {
    let mut host = stopping(Signal::TERM);
    host.signal(Signal::TERM);
    host.project().open_gate("E");
    assert_eq!(host.wait_exit(), 0);
    assert_events(&host, CLEAN);
    assert_eq!(host.log().matches("waiting at gate E").count(), 1);
}

#[test]
fn a_second_sigint_forces_the_exit_and_names_what_was_unfinished() {
    let mut host = stopping(Signal::INT);
    host.signal(Signal::INT);
    assert_eq!(host.wait_exit(), 1);
    assert_events(&host, "START.init up(P) up(E) up(H) START.ok STOP.init down(H) stop.init(E)");
    assert_contains(host.log(), &["The exit was forced while waiting for E to stop"]);
}
