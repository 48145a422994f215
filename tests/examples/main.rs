//! The examples that need no server and no other language, run from their own manifests as `scripts/demo` runs them.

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
