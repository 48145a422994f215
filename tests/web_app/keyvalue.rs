//! A component that uses only standard interfaces, on each of the two stores.

use std::fs;
use std::os::unix::fs::MetadataExt;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Outcome, Signal, assert_contains, eventually, project};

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
fn a_standard_component_runs_on_the_embedded_store() {
    for keys in ["", "instances = 2", "instances = 2\nconfig.path = ':memory:'"] {
        assert_behaves(&run_on(&format!("wasm = 'builtin:keyvalue'\n{keys}")));
    }
}

#[test]
fn the_same_component_runs_on_redis() {
    let redis = Redis::new();
    let (url, address) = (redis.url(), redis.address());
    assert_behaves(&run_on(&format!(
        "wasm = 'builtin:redis'\nconfig.url = '{url}'\nallow.connect = ['{address}']\ninstances = 2"
    )));
    assert_contains(redis.cli(&["info", "commandstats"]), &["cmdstat_hset"]);
}

fn visitor(visit: &str, store_keys: &str, uses: &str) -> String {
    format!(
        "admin.control = 'control.sock'
        components.app = {{ wasm = 'standard_only.wasm', config = {{ bucket = 'b', visit = '{visit}' }}, {uses} }}
        system.order = ['store', 'app']
        [components.store]
        wasm = 'builtin:keyvalue'
        {store_keys}"
    )
}

#[test]
fn the_embedded_store_is_reached_only_by_those_that_name_it() {
    let outcome = project!("{}", visitor("a", "", "critical = true")).output(&["run", "--once"]);
    assert_eq!(outcome.code, 2);
    assert_contains(outcome.stderr, &["which is guarded", r#"uses = ["store"]"#]);
}

fn visit(visit: &str, store_keys: &str) -> String {
    visitor(visit, store_keys, "uses = ['store']")
}

#[test]
fn it_keeps_its_data_through_reloads_and_restarts_and_its_file_does_through_a_kill() {
    for (place, after_kill) in [("config.path = ':memory:'", r#"["d"]"#), ("", r#"["a", "b", "c", "d"]"#)] {
        let manifest = |name, keys| visit(name, &format!("{place}\n{keys}"));
        let mut host = project!("{}", manifest("a", "")).start();
        let reload = |name, keys| host.project().manifest(&manifest(name, keys)).output(&["ctl", "reload"]).code;
        assert_eq!(reload("b", "config.max-size = '1MiB'"), 0);
        assert_eq!(reload("x", "config.max-size = 'lots'"), 1);
        assert_eq!(host.project().output(&["ctl", "restart", "store"]).code, 0);
        assert_eq!(reload("y", "config.max-size = '1KiB'"), 0);
        host.wait_log_with(&["a refusal", "the store is full", "config.max-size"]);
        assert_eq!(reload("c", ""), 0);
        host.wait_log(r#"visits: ["a", "b", "c"]"#);

        host.signal(Signal::KILL);
        eventually("the kill", || (!host.is_running()).then_some(()));
        host.project().manifest(&manifest("d", "")).start().wait_log(&format!("visits: {after_kill}"));
        assert_eq!(host.project().path("data/store.db").exists(), place.is_empty());
    }
}

#[test]
fn a_full_disk_is_an_error_to_its_caller_and_loses_nothing() {
    let project = project!("{}", visit("a", ""));
    assert_eq!(project.output(&["run", "--once"]).code, 0);
    assert_eq!(fs::metadata(project.path("data/store.db")).unwrap().mode() & 0o777, 0o600);
    // No file may grow past 32 KiB, which is the size of SQLite's index of its log.
    let limited = ["bash", "-c", r#"trap '' XFSZ; ulimit -f 32; exec "$@""#, "bash"];
    let host = project.spawn(project.command_under(&limited, &["run"]));
    host.wait_log("visits");
    let mut stored = vec!["a".to_owned()];
    while !host.log().contains("a refusal") {
        let name = format!("visit {}", stored.len());
        assert_eq!(project.manifest(&visit(&name, "")).output(&["ctl", "reload"]).code, 0);
        stored.push(name);
        host.wait_nth_log("visits", stored.len());
    }
    stored.pop();
    drop(host);
    project.manifest(&visit("a", "")).start().wait_log(&format!("visits: {stored:?}"));
}

#[test]
fn a_file_of_format_1_opens_whole_and_any_other_is_refused_and_left_alone() {
    let format_1 = "pragma application_id = 1131367254; pragma user_version = 1;
        create table entries (
            id integer primary key autoincrement, bucket text not null, key text not null, value blob not null, unique (bucket, key)
        ) strict;
        create index pages on entries (bucket, id);
        create table usage (prefix text primary key, bytes integer not null) strict, without rowid;
        insert into entries values (1, 'b', 'old', x'00'); insert into usage values ('', 133);";
    for (sql, expected) in [
        (format_1.to_owned(), r#"visits: ["old", "new"]"#),
        (format!("{format_1} pragma user_version = 2"), "format 2, from a later release"),
        ("create table songs (title)".to_owned(), "some other program's database"),
    ] {
        let project = project!("{}", visit("new", "config.path = 'kept.db'"));
        rusqlite::Connection::open(project.path("kept.db")).unwrap().execute_batch(&sql).unwrap();
        let (before, outcome) = (fs::read(project.path("kept.db")).unwrap(), project.output(&["run", "--once"]));
        assert_contains(outcome.stderr, &[expected]);
        assert_eq!(fs::read(project.path("kept.db")).unwrap() == before, outcome.code != 0);
    }
}

#[test]
fn no_guest_is_granted_the_stores_file() {
    let project = project!("{}", visitor("a", "", "uses = ['store'], allow.write.'/data' = 'data'"));
    assert_contains(project.write("data/empty", "").output(&["check"]).stderr, &["covers the store", "config.path"]);
}

#[test]
fn a_redis_bucket_of_format_1_opens_whole() {
    let redis = Redis::new();
    redis.cli(&["hset", "keyvalue:b", "old", "value"]);
    let store = format!("'builtin:redis'\nconfig.url = '{}'\nallow.connect = ['{}']", redis.url(), redis.address());
    let outcome = project!("{}", visit("new", "").replace("'builtin:keyvalue'", &store)).output(&["run", "--once"]);
    assert_contains(outcome.stderr, &[r#""old""#, r#""new""#]);
    assert_eq!(redis.cli(&["hstrlen", "keyvalue:b", "new"]), "1000");
}

#[test]
fn an_async_guest_links_to_both_stores() {
    let redis = Redis::new();
    for provider in ["store", "redis"] {
        let host = project!(
            "admin.control = 'control.sock'
            components.store.wasm = 'builtin:keyvalue'
            components.redis = {{ wasm = 'builtin:redis', instances = 4, config.url = '{}', allow.connect = ['{}'] }}
            [components.app]
            wasm = 'async_stores.wasm'
            listen = '127.0.0.1:0'
            uses = ['store', 'redis']
            links = {{ 'wasi:keyvalue/store' = '{provider}', 'wasi:keyvalue/atomics' = '{provider}' }}",
            redis.url(),
            redis.address()
        )
        .start();
        redis.cli(&["flushall"]);
        let requests: Vec<_> = (0..20).map(|_| Request::get(host.address("app"), "/").begin()).collect();
        // It keeps its bucket, which outlasts its store's instance.
        assert_eq!(host.project().output(&["ctl", "restart", provider]).code, 0);
        requests.into_iter().for_each(|request| _ = request.wait().expect_ok());
        assert_eq!(host.get("app", "/").expect_ok(), "21 21");
        assert_eq!(host.events_like("component_failed"), []);
    }
}
