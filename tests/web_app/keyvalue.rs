//! A component that uses only standard interfaces, on each of the two stores.

use cotillion_test_support::{Outcome, assert_contains, project};

use crate::servers::Redis;

const SEEN: [&str; 17] = [
    "an absent key: (None, false, ())",
    "an overwritten key: (Some([0, 255, 13, 10]), true)",
    "the empty key: Some([])",
    "the bucket opened again: true",
    "another bucket: []",
    "a deleted key: false",
    r#"counts: (Some(5), Some(1152921504606846981), Some(Ok("1152921504606846981")))"#,
    "overflows: (None, None, Some(1152921504606846981))",
    "no count: (None, true)",
    "no count: (None, true)",
    "no count: (None, true)",
    "no count: (None, true)",
    "no count: (None, true)",
    r#"many: [Some(("key 9", [7])), None]"#,
    "none: ([], (), ())",
    "keys listed while deleting them: 2502",
    "keys left: []",
];

fn run_on(store: &str) -> Outcome {
    let project = project!(
        r#"
        [components.store]
        {store}

        [components.app]
        wasm = "standard_only.wasm"
        uses = ["store"]
        config.bucket = "things*"
        "#
    );
    project.output(&["run", "--once"])
}

#[track_caller]
fn assert_behaves(outcome: &Outcome) {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    let seen: Vec<_> = outcome.stderr.lines().filter_map(|line| Some(line.split_once("saw ")?.1)).collect();
    assert_eq!(seen, SEEN);
}

#[test]
fn a_standard_component_runs_on_the_memory_store() {
    assert_behaves(&run_on("wasm = 'memory_store.wasm'"));
}

#[test]
fn the_same_component_runs_on_redis() {
    let redis = Redis::new();
    let (url, address) = (redis.url(), redis.address());
    assert_behaves(&run_on(&format!(
        "wasm = 'redis.wasm'\nconfig.url = '{url}'\nallow.connect = ['{address}']\ninstances = 2"
    )));
    assert_contains(redis.cli(&["info", "commandstats"]), &["cmdstat_hset"]);
}

#[test]
fn the_memory_store_refuses_a_write_when_full_and_a_second_instance() {
    for (keys, fix) in [("config.max-size = '16KiB'", "config.max-size"), ("instances = 2", "remove `instances`")] {
        let outcome = run_on(&format!("wasm = 'memory_store.wasm'\n{keys}"));
        assert_eq!(outcome.code, 1);
        assert_contains(outcome.stderr, &[fix]);
    }
}

fn visitor(visit: &str, store_keys: &str, uses: &str) -> String {
    format!(
        "admin.control = 'control.sock'
        components.app = {{ wasm = 'standard_only.wasm', config = {{ bucket = 'b', visit = '{visit}' }}, {uses} }}
        system.order = ['store', 'app']
        [components.store]
        wasm = 'memory_store.wasm'
        {store_keys}"
    )
}

#[test]
fn the_memory_store_is_reached_only_by_those_that_name_it() {
    let outcome = project!("{}", visitor("a", "", "critical = true")).output(&["run", "--once"]);
    assert_eq!(outcome.code, 2);
    assert_contains(outcome.stderr, &["which is guarded", r#"uses = ["store"]"#]);
}

#[test]
fn the_memory_store_keeps_its_data_through_reloads_that_succeed_or_fail_and_through_restarts() {
    let manifest = |visit, keys| visitor(visit, keys, "uses = ['store']");
    let host = project!("{}", manifest("a", "")).start();
    let reload = |visit, keys| host.project().manifest(&manifest(visit, keys)).output(&["ctl", "reload"]).code;
    assert_eq!(reload("b", "config.max-size = '1MiB'\nlimits.memory = '32MiB'"), 0);
    assert_eq!(reload("x", "config.max-size = 'lots'"), 1);
    assert_eq!(host.project().output(&["ctl", "restart", "store"]).code, 0);
    assert_eq!(reload("y", "config.max-size = '1KiB'"), 0);
    host.wait_log_with(&["a refusal", "the store is full"]);
    assert_eq!(reload("c", ""), 0);
    host.wait_log(r#"visits: ["a", "b", "c"]"#);
}
