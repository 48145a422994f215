//! Resources across links: ownership, destructors, and what a death does to them.

use cotillion_test_support::{Host, assert_contains, eventually};

use crate::{begin, die, things, wide};

/// Waits for the provider to report exactly these destructors.
#[track_caller]
fn wait_dropped(host: &Host, values: &str) {
    eventually(&format!("the destructors of {values}"), || (host.script("api", "dropped") == values).then_some(()));
}

#[test]
fn constructors_methods_and_statics_cross() {
    let host = wide("").start();
    assert_eq!(host.script("api", "push 1; add 2; push 10; add 20; merge; add 0"), "3\n30\n33");
    wait_dropped(&host, "[3, 30]");
    host.script("api", "pop");
    wait_dropped(&host, "[3, 30, 33]");
}

#[test]
fn resources_cross_inside_other_values_and_between_interfaces() {
    let host = wide("").start();
    // The first, the spare, and a list in which 0 is an empty slot. `total` borrows the first twice.
    assert_eq!(host.script("api", "pack 1 1000 10 0 100; add 1000; total; dropped"), "2000\n2112\n[]");
    assert_eq!(host.script("api", "unpack"), "[1, 10, 100, 0, 2000]");
    wait_dropped(&host, "[1, 10, 100, 2000]");
}

#[test]
fn the_resources_in_a_result_that_is_too_large_are_dropped() {
    // One is ahead of the long list, and one behind it. The longer list is too long even to be read.
    for (gaps, limit) in [(5_000, "64KiB"), (100_000, "1MiB")] {
        let host = wide(&format!("limits.message = '{limit}'")).start();
        assert_contains(host.script("api", &format!("try pack-gaps {gaps}")), &["error", "limits.message"]);
        wait_dropped(&host, "[1, 2]");
    }
}

#[test]
fn a_resource_is_lent_and_given_to_a_third_component() {
    let host = wide("").start();
    assert_eq!(host.script("api", "push 5; touch; touch; add 0"), "6\n7\n7");
    assert_eq!(host.script("api", "keep; take-back; add 1; dropped"), "8\n[]");
    host.script("api", "pop");
    wait_dropped(&host, "[8]");
}

#[test]
fn a_resource_that_was_given_away_outlives_the_giver() {
    let host = wide("").start();
    die(&host, "api", "push 1; keep; push 2; trap");
    wait_dropped(&host, "[2]");
    assert_eq!(host.script("api", "take-back; add 0"), "1");
}

#[test]
fn a_third_components_death_drops_what_it_owned_and_not_what_it_borrowed() {
    let host = wide("").start();
    assert_contains(host.script("api", "push 1; keep; push 2; try crash-keeper"), &["error", "keeper"]);
    wait_dropped(&host, "[1]");
    assert_eq!(host.script("api", "add 0"), "2");
}

#[test]
fn a_destructor_runs_exactly_once_however_the_resource_ends() {
    let mut host = things("config.stop = 'log in all $(get drops) drops'", "limits.call = '1s'").start();
    let hold = |ending: &str| format!("new a (count drops; log dropped by {ending}.)");

    host.script("api", &format!("{}; close a", hold("close")));
    host.script("api", &format!("{}; consume a", hold("consume")));
    let deaths = ["trap", "exit 1", "spin", "sleep"];
    for death in deaths {
        die(&host, "api", &format!("{}; {death}", hold(death)));
    }
    host.script("api", &hold("stop"));
    assert_eq!(host.stop(), 0);

    for ending in ["close", "consume", "stop"].iter().chain(&deaths) {
        assert_eq!(host.log().matches(&format!("dropped by {ending}.")).count(), 1, "{ending}");
    }
    host.wait_log("in all 7 drops");
}

#[test]
fn a_resource_made_for_a_caller_that_has_died_is_dropped() {
    let host = things("", "limits.call = '1s'").start();
    die(&host, "api", "try (open a (log dropped) (gate slow)); trap");
    host.project().open_gate("slow");
    host.wait_log_with(&["db", "dropped"]);
}

#[test]
fn a_destructor_waits_for_a_busy_instance_even_with_no_queue() {
    let host = things("limits.queue = 0", "").start();
    host.script("api", "new a (log dropped)");
    let busy = begin(&host, "other", "link gate busy");
    host.wait_log("waiting at gate busy");
    let closing = begin(&host, "api", "log closing; close a");
    host.wait_log("closing");
    host.project().open_gate("busy");
    busy.wait().expect_ok();
    closing.wait().expect_ok();
    host.wait_log_with(&["db", "dropped"]);
}

#[test]
fn a_dead_instances_resource_gives_an_error_and_never_reaches_another_object() {
    let mut host = things("", "").start();
    host.script("api", "new old (log the old destructor ran); try link trap");

    // The replacement's first thing has the number, and the address, that the old one had.
    let answer = host.script(
        "api",
        "new young (); try use old (count uses); try pair old young; try consume old; use young (get thing; count uses)",
    );
    let lines: Vec<_> = answer.lines().collect();
    assert_eq!(lines[3..], ["1", "1"], "{answer}");
    for line in &lines[..3] {
        assert_contains(line, &["error: ", "db"]);
    }
    assert_eq!(host.stop(), 0);
    assert!(!host.log().contains("the old destructor ran"));
    assert_eq!(host.names("component_failed"), ["db"], "a holder that lets go is not replaced");
}

#[test]
fn a_holder_that_clings_to_a_dead_resource_is_replaced() {
    let host = things("", "config.start = 'open connection ()'").start();
    host.script("other", "try link trap");
    assert_contains(host.script("api", "try use connection say hello"), &["error: ", "db"]);
    host.wait_event("component_restarted api");
    assert_eq!(host.script("api", "use connection say hello"), "hello");
}

#[test]
fn a_resource_stays_with_the_instance_that_made_it() {
    let host = things("instances = 4", "").start();
    let home = host.script("api", "new a (); use a instance");
    for _ in 0..8 {
        host.script("other", "link instance");
        assert_eq!(host.script("api", "use a instance"), home);
    }
}

#[test]
fn a_call_with_resources_from_two_instances_fails() {
    let host = things("instances = 2", "").start();
    assert_eq!(host.script("api", "reserve a (); new b (); pair b b"), "1 1");
    assert_contains(host.script("api", "try pair a b"), &["error: ", "db", "instances"]);
    assert_eq!(host.script("api", "use a say still; use b say here"), "still\nhere");
}
