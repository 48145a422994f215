//! The `transaction` resource of guests/postgres.

use cotillion_test_support::{assert_contains, json};

use crate::probe::{Keys, Probe};
use crate::servers::{Postgres, Redis};

fn begin_and_insert(probe: &Probe, id: i64) {
    probe.ok(json!("begin"));
    assert_eq!(probe.ok(json!({ "execute-within": ["insert into t values ($1)", [{ "Integer": id }]] })), 1);
}

#[test]
fn a_transaction_takes_effect_only_if_it_is_committed() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table t (id int primary key deferrable initially deferred)");
    // With one connection, any transaction that is left open blocks the next step.
    let probe = Probe::start(&postgres, &redis, Keys::default());

    begin_and_insert(&probe, 1);
    probe.ok(json!("commit"));
    for ending in ["rollback", "drop"] {
        begin_and_insert(&probe, 2);
        probe.ok(json!(ending));
    }

    begin_and_insert(&probe, 3);
    assert_eq!(probe.begin(json!("panic")).wait().status, 500);

    begin_and_insert(&probe, 4);
    assert_eq!(probe.error("Database", json!({ "query-within": ["select 1 / 0", []] }))["code"], "22012");
    assert_eq!(probe.error("Database", json!("commit"))["code"], "25P02");

    begin_and_insert(&probe, 1);
    assert_eq!(probe.error("Database", json!("commit"))["code"], "23505");

    begin_and_insert(&probe, 5);
    probe.ok(json!({ "run-script-within": "rollback" }));
    let late = probe.error("Invalid", json!({ "run-script-within": "insert into t values (6)" }));
    assert_contains(late.to_string(), &["ended the transaction"]);
    probe.ok(json!("drop"));

    let bare = probe.error("Invalid", json!({ "run-script": "begin; insert into t values (7)" }));
    assert_contains(bare.to_string(), &["rolled back"]);

    assert_eq!(probe.row("select array_agg(id) from t"), json!([{ "Array": ["1"] }]));
    assert_eq!(postgres.sql("select id from t"), "1");
    assert_eq!(probe.events_like("component_failed postgres"), []);
}

#[test]
fn a_transaction_keeps_its_connection_to_itself_and_never_moves_to_another() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table t (id int)");
    let probe = Probe::start(&postgres, &redis, Keys { postgres: "instances = 2", ..Keys::default() });
    let count = "select count(*) from t";

    begin_and_insert(&probe, 1);
    for _ in 0..4 {
        assert_eq!(probe.row(count), json!([{ "Integer": 0 }]));
        assert_eq!(probe.ok(json!({ "query-within": [count, []] }))["rows"], json!([[{ "Integer": 1 }]]));
    }

    postgres.sql("select pg_terminate_backend(pid, 60000) from pg_stat_activity where state = 'idle in transaction'");
    probe.error("Unavailable", json!({ "run-script-within": "insert into t values (2)" }));
    probe.error("Unavailable", json!("commit"));
    probe.wait_event("component_restarted postgres");
    assert_eq!(probe.row(count), json!([{ "Integer": 0 }]));
}
