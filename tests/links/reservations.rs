//! `context.reserve` keeps an instance for the holder of a resource.

use cotillion_test_support::{assert_contains, project};

use crate::{begin, die, things, wait_queued};

#[test]
fn every_other_call_goes_to_another_instance_even_the_holders() {
    let host = things("instances = 2", "").start();
    let reserved = host.script("api", "reserve a (); use a instance");
    let free = if reserved == "0" { "1" } else { "0" };
    for _ in 0..5 {
        for caller in ["api", "other"] {
            assert_eq!(host.script(caller, "link instance; call db instance"), format!("{free}\n{free}"));
        }
        assert_eq!(host.script("api", "new b (); use b instance; close b"), free);
        assert_eq!(host.script("db", "instance"), free);
        assert_eq!(host.script("api", "use a instance"), reserved);
    }
}

#[test]
fn calls_and_requests_wait_until_the_resource_is_dropped() {
    let host = things("", "").start();
    host.script("api", "reserve a (set transaction over); use a set transaction open");
    let waiting = [("other", "link get transaction"), ("other", "call db get transaction"), ("db", "get transaction")]
        .map(|(name, script)| begin(&host, name, script));
    wait_queued(&host, 3);
    assert_eq!(host.script("api", "use a get transaction; close a"), "open");
    assert_eq!(waiting.map(|call| call.wait().expect_ok()), ["over"; 3]);
}

#[test]
fn a_call_on_an_older_resource_of_the_same_instance_stays_out() {
    let host = things("", "").start();
    host.script("api", "new older (); reserve a (set transaction over); use a set transaction open");
    assert_contains(host.script("api", "try use older get transaction"), &["error: ", "db", "reserved"]);
    assert_eq!(host.script("api", "close a; use older get transaction"), "over");
}

#[test]
fn work_and_checks_stay_out() {
    let host = things(
        "config.work = 'count entries; say 1'
         config.start = 'register readiness probe (count entries) timeout 200'",
        "",
    )
    .start();
    let entries = host.script("api", "reserve a (); use a get entries");
    host.get("admin", "/health/ready");
    assert_eq!(host.script("api", "use a get entries"), entries);

    host.script("api", "close a");
    host.get("admin", "/health/ready");
    assert_ne!(host.script("api", "link get entries"), entries);
}

#[test]
fn a_holder_that_has_reserved_every_instance_fails_at_once_instead_of_waiting_for_itself() {
    let host = things("instances = 2\nlimits.call = '1h'", "").start();
    host.script("api", "reserve a (); reserve b ()");
    assert_contains(host.script("api", "try link say hello"), &["error: ", "db", "reserved"]);
    assert_contains(host.script("api", "try call db say hello"), &["error: unavailable: ", "reserved"]);
    assert_eq!(host.script("api", "close a; link say hello"), "hello");
}

#[test]
fn a_component_that_the_holder_calls_does_not_wait_for_the_holder_either() {
    let host = project!(
        r#"
        components.db = {{ wasm = "scripted.wasm", limits.call = "1h" }}
        components.middle = {{ wasm = "linked.wasm", limits.call = "1h" }}
        components.api = {{ wasm = "linked.wasm", listen = "127.0.0.1:0", limits.call = "1h" }}
        "#
    )
    .start();
    assert_contains(host.script("api", "reserve a (); try call middle link say hello"), &["error: ", "reserved"]);
    assert_eq!(host.script("api", "close a; call middle link say hello"), "hello");
}

#[test]
fn the_holders_death_ends_its_reservation() {
    let host = things("", "").start();
    die(&host, "api", "reserve a (set transaction rolled back); use a set transaction open; trap");
    assert_eq!(host.script("other", "link get transaction"), "rolled back");
}

#[test]
fn a_reserved_instance_that_dies_is_replaced_by_a_free_one() {
    let host = things("", "").start();
    assert_contains(host.script("api", "reserve a (); try use a trap"), &["error: ", "db"]);
    assert_eq!(host.script("other", "link say free"), "free");
}

#[test]
fn a_shutdown_ends_a_reservation_before_the_providers_stop() {
    let mut host = things("config.stop = 'log transaction $(get transaction)'", "").start();
    host.script("api", "reserve a (set transaction over); use a set transaction open");
    assert_eq!(host.stop(), 0);
    host.wait_log("transaction over");
}
