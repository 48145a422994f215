//! The examples that need no server, run from their own manifests as `scripts/demo` runs them.

use cotillion_test_support::{Host, Project, Signal, assert_contains, guests, project, repository};

fn run(project: Project, example: &str) -> Host {
    guests();
    project.run_with(&[repository().join("examples").join(example).join("system.toml").to_str().unwrap()])
}

#[test]
fn hello_counts_words_and_stops_in_reverse_on_ctrl_c() {
    let mut host = run(project!(), "hello");
    host.wait_log("so far: dance 6, music 5, caller 4");
    host.signal(Signal::INT);
    assert_eq!(host.wait_exit(), 0);

    assert_eq!(host.names("component_start_initiated"), ["tally", "opening", "closing", "report"]);
    assert_eq!(host.names("component_stop_initiated"), ["report", "opening", "closing", "tally"]);
    assert_contains(host.log(), &["in the end: dance 6, music 5, caller 4", "read 6 lines", "different words"]);
}

#[test]
fn in_plugins_one_crashes_and_is_replaced_while_the_rest_keep_their_state() {
    let mut host = run(project!().env("PAUSE_MS", "50"), "plugins");
    host.wait_log("entry 9: download 11 by user 2, 660 kB/s");
    assert_eq!(host.stop(), 0);

    assert_contains(host.log(), &["attempt to divide by zero", "download 5 was skipped", "download 10 was skipped"]);
    let failed = host.names("component_failed");
    assert!(failed.len() >= 2 && failed.iter().all(|name| name == "speed"), "{failed:?}");
    assert_eq!(host.names("component_restarted")[..2], ["speed", "speed"]);
}
