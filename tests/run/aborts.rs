//! SIGTERM in the middle of a start.

use cotillion_test_support::{Signal, project};

use crate::{assert_events, system};

#[track_caller]
fn is_aborted(script: &str, keys: &str) {
    let keys = format!("M.config.start = 'log migrating; {script}'\n{keys}");
    let mut host = project!("{}", system("[P,M,H]", "", &keys)).run();
    host.wait_log("migrating");
    assert_eq!(host.stop(), 0);
    assert_events(
        &host,
        "START.init up(P) start.init(M) STOP.init start.abort(M,abort) start.skip(H,abort)
         stop.skip(H,abort) stop.skip(M,abort) down(P) STOP.ok",
    );
    assert!(host.events_like("system_ready").is_empty());
}

#[track_caller]
fn is_awaited(keys: &str) {
    let keys = format!("M.abort-grace = 0\nM.config.start = 'gate M; log signal fired: $(wait abort 100) .'\n{keys}");
    let mut host = project!("{}", system("[P,M,H]", "", &keys)).run();
    host.wait_log("waiting at gate M");
    host.signal(Signal::TERM);
    host.wait_event("system_stop_initiated");
    host.project().open_gate("M");
    assert_eq!(host.wait_exit(), 0);
    assert_events(
        &host,
        "START.init up(P) start.init(M) STOP.init start.ok(M) start.skip(H,abort) stop.skip(H,abort) down(M) down(P) STOP.ok",
    );
    assert!(!host.wait_log("signal fired").contains("aborted"));
    assert!(host.events_like("system_ready").is_empty());
}

const SAYS_ABORTABLE: &str = "M.env.ABORTABLE = 'say true'";

#[test]
fn an_abortable_start_that_spins_is_killed() {
    is_aborted("spin", SAYS_ABORTABLE);
}

#[test]
fn an_abortable_start_that_sleeps_is_killed() {
    is_aborted("sleep", SAYS_ABORTABLE);
}

#[test]
fn an_abortable_start_that_watches_its_signal_needs_no_kill() {
    is_aborted("error $(wait abort)", &format!("{SAYS_ABORTABLE}\nM.abort-grace = '1h'"));
}

#[test]
fn a_trap_after_the_signal_counts_as_aborted() {
    is_aborted("wait abort; trap", &format!("{SAYS_ABORTABLE}\nM.abort-grace = '1h'"));
}

#[test]
fn every_instance_of_a_pool_is_aborted() {
    is_aborted("sleep", "M.abortable = true\nM.instances = 3\nM.abort-grace = 0");
}

#[test]
fn a_start_that_is_not_abortable_is_awaited_and_then_stopped() {
    is_awaited("");
}

#[test]
fn the_manifest_overrides_the_guests_answer() {
    is_aborted("sleep", "M.abortable = true\nM.abort-grace = 0");
    is_awaited(&format!("{SAYS_ABORTABLE}\nM.abortable = false"));
}
