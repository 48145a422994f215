//! Providers that die while they are in use.

use cotillion_test_support::{Host, Load, assert_contains, eventually, project};

use crate::things;

#[test]
fn a_provider_that_traps_under_load_is_replaced_and_its_callers_keep_their_handles() {
    let mut host = things("instances = 2", "").start();
    let load = Load::begin(host.address("other"), "link say linked; call db say called", 4);
    for round in 1..=10 {
        load.wait_for(10);
        let call = if round % 2 == 0 { "link" } else { "call db" };
        assert_contains(host.script("api", &format!("try {call} trap")), &["error: ", "db"]);
        assert_eq!(host.script("api", "call db quiet say; count rounds"), round.to_string());
    }
    load.expect_only("linked\ncalled");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), ["db"; 10]);
}

#[test]
fn restart_dependents_follows_links_through_a_third_component() {
    let host = project!(
        r#"
        components.provider = {{ wasm = "wide_provider.wasm", on-failure = "restart-dependents" }}
        components.bystander.wasm = "plain.wasm"
        components.keeper.wasm = "wide_keeper.wasm"
        components.api = {{ wasm = "wide_consumer.wasm", listen = "127.0.0.1:0" }}
        "#
    )
    .start();
    host.script("api", "as-string trap");
    host.wait_nth_event("component_start_succeeded api", 2);
    let without_provider = |event| host.names(event).into_iter().filter(|name| name != "provider").collect::<Vec<_>>();
    assert_eq!(without_provider("component_stop_succeeded"), ["api", "keeper"]);
    assert_eq!(without_provider("component_start_succeeded"), ["bystander", "keeper", "api", "keeper", "api"]);
    assert_eq!(host.script("api", "push 1; touch"), "2");
}

/// Each crash leaves behind a resource, a timer, an open file and an unfinished line.
fn crash(host: &Host, times: u32) {
    let once = "new a (); try (use a (hoard 1; keep-open /gates file; print last words; trap)); close a";
    for _ in 0..times / 250 {
        host.script("api", &format!("repeat 250 ({once})"));
    }
    host.script("api", "link say replaced");
}

#[test]
fn ten_thousand_crashes_leave_memory_descriptors_and_tasks_where_they_began() {
    let mut host = things("", "limits.call = '90s'").write("gates/file", "").start();
    crash(&host, 500);
    let (before, tasks) = (host.usage(), host.metric("cotillion_tasks"));

    crash(&host, 10_000);
    eventually("the tasks to end", || (host.metric("cotillion_tasks") <= tasks).then_some(()));
    eventually("the descriptors to close", || (host.usage().descriptors <= before.descriptors).then_some(()));
    let after = host.usage();
    println!("before: {before:?}\nafter: {after:?}");
    // An instance is over 80 KiB and 7 maps, so this catches the loss of one in a hundred, or of 1 KiB in each.
    assert!(after.resident_kib < before.resident_kib + 8 * 1024, "{before:?} became {after:?}");
    assert!(after.maps < before.maps + 100, "{before:?} became {after:?}");

    assert_eq!(host.stop(), 0);
    assert_eq!(host.events_like("component_failed db").len(), 10_500);
}
