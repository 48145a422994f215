//! Answers that depend on a session's state, with and without PgBouncer.

use std::thread;

use cotillion_test_support::{Value, assert_contains, json};

use crate::probe::{Keys, Probe};
use crate::servers::{Postgres, Redis};

/// Runs `test` on a server of its own with these options, and on another that is behind a pool of one connection.
pub fn directly_and_pooled(options: &[&str], keys: &str, test: impl Fn(&Postgres, &Probe) + Sync) {
    thread::scope(|scope| {
        for name in ["direct", "pooled"] {
            let run = || {
                let (postgres, redis) = (Postgres::with(&[], options), Redis::new());
                let pooler = (thread::current().name() == Some("pooled")).then(|| postgres.pooled(1));
                let keys = Keys { postgres: keys, ..Keys::default() };
                test(&postgres, &Probe::start(pooler.as_ref().unwrap_or(&postgres), &redis, keys));
            };
            thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, run).unwrap();
        }
    });
}

/// The same statement alone, and in a transaction that commits.
fn both_ways(probe: &Probe, sql: &str, parameters: &Value) -> [Value; 2] {
    let within = probe.begin(json!(["begin", { "query-within": [sql, parameters] }, "commit"])).wait().json();
    assert_eq!(within[2], json!({ "Ok": null }), "{sql}: {within}");
    [probe.ok(json!({ "query": [sql, parameters] }))["rows"].take(), within[1]["Ok"]["rows"].clone()]
}

#[test]
fn behind_a_pooler_each_caller_runs_its_own_statement() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let pooler = postgres.pooled(2);
    let probe =
        Probe::start(&pooler, &redis, Keys { postgres: "instances = 4", probe: "instances = 3", ..Keys::default() });
    let ask = |(caller, factor): (&str, i64)| {
        let query = |number: i64| json!({ "query": [format!("select $1 * {factor}"), [{ "Integer": number }]] });
        (factor, probe.begin_as(caller, (0..50).map(query).collect()))
    };
    for (factor, pending) in [("probe", 2), ("probe", 3), ("probe", 5), ("other", 7)].map(ask) {
        let answers = pending.wait().json();
        (0..50).for_each(|n| {
            assert_eq!(answers[n]["Ok"]["rows"], json!([[{ "Integer": n as i64 * factor }]]), "{}", answers[n])
        });
    }
}

#[test]
fn a_statement_follows_a_migration() {
    directly_and_pooled(&[], "", |postgres, probe| {
        postgres.sql("create table t (zip int)");
        let insert = |value: Value| both_ways(probe, "insert into t values ($1) returning *", &json!([value]));
        for (ty, value, stored) in [
            ("int", json!({ "Text": "02134" }), json!({ "Integer": 2134 })),
            ("text", json!({ "Text": "02134" }), json!({ "Text": "02134" })),
            ("int", json!({ "Text": "7" }), json!({ "Integer": 7 })),
            ("int2", json!({ "Integer": 7 }), json!({ "Integer": 7 })),
            ("int8", json!({ "Integer": 70_000 }), json!({ "Integer": 70_000 })),
            ("float4", json!({ "Float": 0.1 }), json!({ "Float": 0.1 })),
            ("float8", json!({ "Float": 0.1 }), json!({ "Float": 0.1 })),
        ] {
            postgres.sql(&format!("alter table t alter zip type {ty} using zip::{ty}; delete from t"));
            for _ in 0..2 {
                assert_eq!(insert(value.clone()), [json!([[stored]]), json!([[stored]])], "{ty}");
            }
            postgres.sql("delete from t");
        }
    });
}

#[test]
fn values_are_whole_whatever_the_servers_output_settings() {
    let options =
        ["--extra_float_digits=-10", "--bytea_output=escape", "--datestyle=German", "--client_encoding=LATIN1"];
    directly_and_pooled(&options, "", |_, probe| {
        let sql = r"select 0.1::float8 + 0.2, array[1.2345678::float4], '\x005c41'::bytea, '2026-01-02'::date,
            '2026-01-02 03:04:05'::timestamp, chr(9749)";
        let row = json!([[
            { "Float": 0.30000000000000004 }, { "Array": ["1.2345678"] }, { "Bytes": [0, 92, 65] },
            { "Text": "2026-01-02" }, { "Timestamp": "2026-01-02T03:04:05" }, { "Text": "☕" },
        ]]);
        for _ in 0..2 {
            assert_eq!(both_ways(probe, sql, &json!([])), [row.clone(), row.clone()]);
            probe.ok(json!({ "run-script": "discard all" }));
        }
    });
}

#[test]
fn a_parameter_has_the_type_that_the_statement_gives_it_or_else_its_own() {
    directly_and_pooled(&[], "", |postgres, probe| {
        postgres.sql("create table t as select '7' as name");
        let (ten, nine, no) = (json!({ "Integer": 10 }), json!({ "Integer": 9 }), json!({ "Boolean": false }));
        let times = ["2026-01-02T01:00:00+00:00", "2026-01-02T02:00:00+05:00"].map(|it| json!({ "Timestamp": it }));
        for (sql, parameters, expected) in [
            ("select $1 < $2", json!([ten, nine]), &no),
            ("select $1 < $2", json!([{ "Text": "10" }, { "Text": "9" }]), &json!({ "Boolean": true })),
            ("select $1 < $2", json!([{ "Decimal": "10.5" }, { "Float": 9.5 }]), &no),
            ("select $1 < $2", json!(times), &no),
            ("select greatest($1, $2)", json!([ten, nine]), &ten),
            ("select repeat('x', $1)", json!([{ "Integer": 2 }]), &json!({ "Text": "xx" })),
            ("select $1 < $2 from t where name = $3", json!([ten, nine, { "Integer": 7 }]), &no),
            ("insert into t values ($1) returning name", json!([times[1]]), &json!({ "Text": times[1]["Timestamp"] })),
        ] {
            assert_eq!(both_ways(probe, sql, &parameters), [json!([[expected]]), json!([[expected]])], "{sql}");
        }
    });
}

#[test]
fn a_reply_that_is_too_large_says_whether_its_rows_were_stored() {
    directly_and_pooled(&[], "config.max-reply = '4KiB'", |postgres, probe| {
        postgres.sql("create table t (text text)");
        for rows in [1, 100, 1_000_000] {
            let sql = format!(
                "insert into t select repeat('x', 1 + 5000 / {rows}) from generate_series(1, {rows}) returning *"
            );
            let error = probe.error("Invalid", json!({ "query": [sql, []] })).to_string();
            let is_stored = postgres.sql("with gone as (delete from t returning 1) select count(*) from gone") != "0";
            assert_contains(
                error,
                &["config.max-reply", if is_stored { "has taken effect" } else { "stored nothing" }],
            );
        }
    });
}

#[test]
fn nothing_that_one_call_leaves_reaches_the_next() {
    let state = "select current_user::text, current_setting('search_path'), coalesce(current_setting('app.user', true), ''), \
        (select count(*) from pg_locks where locktype = 'advisory') + (select count(*) from pg_class where relpersistence = 't') \
        + (select count(*) from pg_cursors where is_holdable) + (select count(*) from pg_prepared_statements where from_sql) \
        + (select count(*) from pg_listening_channels())";
    directly_and_pooled(&[], "", |postgres, probe| {
        postgres.sql(
            "create role guest; create table t (id int unique deferrable initially deferred); insert into t values (1); \
             create view trap as select set_config('app.user', 'ada', false)",
        );
        let clean = probe.row(state);
        for sql in [
            "set role guest",
            "set session authorization guest",
            "set search_path = nowhere",
            "select set_config('app.user', 'ada', false)",
            "select pg_advisory_lock(1)",
            "insert into t select 1 from pg_advisory_lock(2)",
            "create temp table mine ()",
            "select 1 into temp mine",
            "declare mine cursor with hold for select 1",
            "prepare mine as select 1",
            "listen news",
        ] {
            let within = |end| json!(["begin", { "execute-within": [sql, []] }, end]);
            for calls in
                [json!({ "execute": [sql, []] }), json!({ "run-script": sql }), within("commit"), within("drop")]
            {
                probe.call(calls.clone());
                assert_eq!(probe.row(state), clean, "{calls}");
            }
            assert_eq!(postgres.sql("select count(*) from pg_locks where locktype = 'advisory'"), "0");
        }
        probe.row("select * from trap");
        assert_eq!(probe.begin_as("other", json!({ "query": [state, []] })).wait().json()[0]["Ok"]["rows"][0], clean);
        assert_eq!(probe.events_like("component_failed"), []);
    });
}
