//! The `transaction` resource, and what ends one.

use cotillion_test_support::{Signal, Value, assert_contains, json};

use crate::probe::{Keys, Probe};
use crate::servers::{Postgres, Redis};
use crate::sessions::directly_and_pooled;

const IDLE: &str = "not exists (select from pg_stat_activity where state <> 'idle' and pid <> pg_backend_pid() and usename = 'app' \
    and backend_type = 'client backend')";

/// Begins, inserts `id`, and goes on with `rest`.
fn inserting(id: i64, rest: &[Value]) -> Value {
    json!(
        [&[json!("begin"), json!({ "execute-within": ["insert into t values ($1)", [{ "Integer": id }]] })], rest]
            .concat()
    )
}

fn within(sql: &str) -> Value {
    json!({ "query-within": [sql, []] })
}

#[test]
fn a_transaction_takes_effect_only_if_it_is_committed() {
    // With one connection, any transaction that is left open blocks the next step.
    directly_and_pooled(&[], "", |postgres, probe| {
        postgres.sql("create table t (id int primary key deferrable initially deferred)");
        let commit = || json!("commit");
        probe.ok(inserting(1, &[commit()]));
        for ending in ["rollback", "drop"] {
            probe.ok(inserting(2, &[json!(ending)]));
        }
        assert_eq!(probe.begin(inserting(3, &[json!("panic")])).wait().status, 500);
        assert_eq!(probe.error("Database", inserting(4, &[within("select 1 / 0"), commit()]))["code"], "25P02");
        assert_eq!(probe.error("Database", inserting(1, &[commit()]))["code"], "23505");
        assert_eq!(probe.error("Database", json!({ "execute": ["insert into t values (1)", []] }))["code"], "23505");

        let late = probe.error("Invalid", inserting(5, &[within("rollback"), within("insert into t values (6)")]));
        assert_contains(late.to_string(), &["ended the transaction"]);
        for bare in [json!({ "run-script": "begin; insert into t values (7)" }), json!({ "execute": ["begin", []] })] {
            assert_contains(probe.error("Invalid", bare).to_string(), &["rolled back"]);
        }
        probe.ok(json!(["begin", within("set transaction isolation level serializable"), "commit"]));
        probe.ok(json!({ "execute": ["vacuum t", []] }));
        probe.ok(json!({ "run-script": "create index concurrently on t (id)" }));

        assert_eq!(probe.row("select array_agg(id) from t"), json!([{ "Array": ["1"] }]));
        assert_eq!(postgres.sql("select id from t"), "1");
        assert_eq!(probe.events_like("component_failed postgres"), []);
    });
}

#[test]
fn a_transaction_keeps_its_connection_to_itself_and_never_moves_to_another() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table t (id int)");
    let probe = Probe::start(&postgres, &redis, Keys { postgres: "instances = 2", ..Keys::default() });
    let (inside, outside) = (within("select count(*) from t"), json!({ "query": ["select count(*) from t", []] }));
    assert_eq!(probe.ok(inserting(1, &[inside.clone(), outside.clone()]))["rows"], json!([[{ "Integer": 0 }]]));
    assert_eq!(probe.ok(inserting(1, &[outside.clone(), inside]))["rows"], json!([[{ "Integer": 1 }]]));

    let kill = "select pg_terminate_backend(pid, 60000) from pg_stat_activity where state = 'idle in transaction'";
    let rest = [json!({ "query": [kill, []] }), within("insert into t values (2)"), json!("commit")];
    let answers = probe.begin(inserting(1, &rest)).wait().json();
    assert!([3, 4].iter().all(|step| answers[step]["Err"]["Unavailable"].is_string()), "{answers}");
    probe.wait_event("component_restarted postgres");
    assert_eq!(probe.ok(outside)["rows"], json!([[{ "Integer": 0 }]]));
}

#[test]
fn one_that_a_request_leaves_open_is_rolled_back_when_that_ends() {
    directly_and_pooled(&[], "", |postgres, probe| {
        postgres.sql("create table t (id int)");
        for id in 1..=3 {
            assert_eq!(probe.ok(inserting(id, &[])), 1);
            probe.wait_nth_log("rolled back a transaction that probe left open", id as usize);
        }
        postgres.wait_until(IDLE);
        for late in [within("select 1"), json!("commit")] {
            assert_contains(probe.error("Unavailable", late).to_string(), &["rolled back this transaction"]);
        }
        assert_eq!(probe.row("select count(*) from t"), json!([{ "Integer": 0 }]));
        assert_eq!(probe.events_like("component_failed"), []);
    });
}

#[test]
fn a_callers_deadline_cancels_its_statement_and_rolls_its_transaction_back() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table t (id int)");
    for server in [&postgres, &postgres.pooled(1)] {
        let keys = Keys {
            postgres: "config.timeout = '1h'\nlimits.call = '1h'",
            probe: "limits.call = '2s'",
            ..Keys::default()
        };
        let probe = Probe::start(server, &redis, keys);
        let alone = json!({ "execute": ["insert into t select 1 from pg_sleep(600)", []] });
        for slow in [alone, inserting(2, &[within("select pg_sleep(600)")])] {
            assert_contains(probe.error("Unavailable", slow).to_string(), &["may have taken effect"]);
            postgres.wait_until(IDLE);
            assert_eq!(probe.row("select count(*) from t"), json!([{ "Integer": 0 }]));
        }
        assert_eq!(probe.events_like("component_failed"), []);
    }
}

#[test]
fn a_provider_that_is_killed_in_a_write_says_that_it_may_have_happened_and_cancels_it() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let keys = Keys { postgres: "config.timeout = '1h'\nlimits.call = '1s'", ..Keys::default() };
    let probe = Probe::start(&postgres, &redis, keys);
    let slow = probe.error("Unavailable", json!({ "run-script": "create table t (); commit; select pg_sleep(600)" }));
    assert_contains(slow.to_string(), &["may have taken effect"]);
    postgres.wait_until(IDLE);
    assert_eq!(probe.row("select count(*) from t"), json!([{ "Integer": 0 }]));
}

#[test]
fn a_transaction_finishes_through_a_reload_a_restart_and_a_signal_and_one_too_many_is_refused() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table t (id int); create table gate ()");
    let mut probe = Probe::start(&postgres, &redis, Keys { postgres: "limits.queue = 0", ..Keys::default() });
    for id in 0..3 {
        let gate = postgres.lock("gate");
        let pending = probe.begin(inserting(id, &[within("select from gate"), within("select 1"), json!("commit")]));
        postgres.wait_until_blocked();
        assert_contains(probe.begin_as("other", json!("begin")).wait().body, &["Unavailable", "overloaded"]);
        let project = probe.project().clone();
        let restart =
            (id == 1).then(|| std::thread::spawn(move || project.output(&["ctl", "restart", "postgres"]).code));
        if id == 0 {
            let manifest = probe.project().read("system.toml");
            probe
                .project()
                .write("system.toml", manifest.replace("limits.queue", "config.timeout = '21s'\nlimits.queue"));
            probe.signal(Signal::HUP);
            probe.wait_log("still waiting for requests to postgres");
        } else if id == 2 {
            probe.signal(Signal::TERM);
            probe.wait_event("system_draining");
        }
        drop(gate);
        let answers = pending.wait().json();
        assert_eq!(answers[4], json!({ "Ok": null }), "{id}: {answers}");
        assert!(restart.is_none_or(|restart| restart.join().unwrap() == 0));
    }
    assert_eq!((probe.0.wait_exit(), postgres.sql("select count(*) from t")), (0, "3".to_owned()));
}
