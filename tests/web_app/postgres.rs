//! Statements and values in `builtin:postgres`.

use cotillion_test_support::{Value, assert_contains, json};

use crate::probe::{Keys, Probe};
use crate::servers::{Postgres, Redis};

#[test]
fn values_cross_in_both_directions() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys::default());
    let awkward = json!({ "Array": ["a,b", null, "NULL", "", "\"q\" \\ {}", " é "] });
    for (name, value) in [
        ("bool", json!({ "Boolean": true })),
        ("bool", json!({ "Boolean": false })),
        ("int2", json!({ "Integer": -32768 })),
        ("int4", json!({ "Integer": 7 })),
        ("int8", json!({ "Integer": i64::MIN })),
        ("float4", json!({ "Float": 0.1 })),
        ("float8", json!({ "Float": 0.30000000000000004 })),
        ("numeric", json!({ "Decimal": "12345678901234567890.1234567890" })),
        ("text", json!({ "Text": "'; drop table x; -- \\ \" ☕" })),
        ("varchar", json!({ "Text": "" })),
        ("bytea", json!({ "Bytes": [0, 255, 92, 39] })),
        ("bytea", json!({ "Bytes": [] })),
        ("jsonb", json!({ "Json": r#"{"a": [1, null]}"# })),
        ("json", json!({ "Json": "null" })),
        ("timestamptz", json!({ "Timestamp": "2026-01-02T03:04:05.678+00:00" })),
        ("timestamp", json!({ "Timestamp": "2026-01-02T03:04:05" })),
        ("timestamptz", json!({ "Text": "infinity" })),
        ("date", json!({ "Text": "2026-01-02" })),
        ("uuid", json!({ "Text": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11" })),
        ("_text", awkward.clone()),
        ("_int4", json!({ "Array": ["1", null] })),
        ("_int4", json!({ "Array": [] })),
        ("_int4", json!({ "Text": "{{1,2},{3,4}}" })),
    ] {
        let table = probe.ok(json!({ "query": [format!("select $1::{name} as a, $2::{name} as b"), [value, "Null"]] }));
        assert_eq!(table["rows"], json!([[value, "Null"]]), "{name}");
        assert_eq!(table["columns"][1], json!({ "name": "b", "type_name": name }));
    }

    // A round trip would hide a fault that is the same in both directions.
    let third = probe.ok(json!({ "query": ["select ($1::text[])[5], ($1::text[])[2]", [awkward]] }));
    assert_eq!(third["rows"][0], json!([{ "Text": "\"q\" \\ {}" }, "Null"]));
    assert_eq!(probe.row(r"select '\x01ff'::bytea"), json!([{ "Bytes": [1, 255] }]));
    for (zone, local) in [("Asia/Kolkata", "05:30:00+05:30"), ("Europe/Paris", "01:00:00+01:00")] {
        let set = json!({ "run-script-within": format!("set timezone = '{zone}'") });
        let table =
            probe.ok(json!(["begin", set, { "query-within": ["select '2026-01-02 00:00Z'::timestamptz", []] }]));
        assert_eq!(table["rows"][0], json!([{ "Timestamp": format!("2026-01-02T{local}") }]));
    }
}

#[test]
fn errors_carry_their_sqlstate_and_leave_the_connection_usable() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys { postgres: "config.max-reply = '64KiB'", ..Keys::default() });
    probe.ok(json!({ "run-script": "create table t (id int constraint once primary key); insert into t values (1)" }));
    assert_eq!(probe.ok(json!({ "execute": ["insert into t values ($1), (3)", [{ "Integer": 2 }]] })), 2);
    assert_eq!(probe.ok(json!({ "query": ["select id from t where false", []] }))["rows"], json!([]));

    let refusal = |sql: &str, parameters: Value| probe.error("Database", json!({ "query": [sql, parameters] }));
    let duplicate = refusal("insert into t values ($1)", json!([{ "Integer": 1 }]));
    assert_eq!((&duplicate["code"], &duplicate["constraint"]), (&json!("23505"), &json!("once")));
    assert_eq!(duplicate["detail"], "Key (id)=(1) already exists.");
    for _ in 0..2 {
        assert_eq!(refusal("selec 1", json!([]))["code"], "42601");
        assert_eq!(refusal("select $1::int", json!([{ "Text": "x" }]))["code"], "22P02");
        assert_eq!(refusal("select $1::int", json!([]))["code"], "08P01");
        assert_eq!(refusal("select 1 / (3 - id) from t", json!([]))["code"], "22012");
    }

    for (sql, cause) in [
        ("select '\0'", "NUL"),
        ("copy t from stdin", "COPY"),
        ("copy t to stdout", "COPY"),
        ("select repeat('x', 100000000)", "config.max-reply"),
        ("select generate_series(1, 1000000000)", "config.max-reply"),
    ] {
        assert_contains(probe.error("Invalid", json!({ "query": [sql, []] })).to_string(), &[cause]);
        assert_eq!(probe.row("select count(*) from t"), json!([{ "Integer": 3 }]));
    }
    assert_eq!(probe.events_like("component_failed"), []);
}

#[test]
fn prepared_statements_are_bounded_and_survive_a_migration() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table t as select 1 as a");
    let prepared = "select count(*) from pg_prepared_statements";
    let probe = Probe::start(&postgres, &redis, Keys { postgres: "config.statement-cache = 3", ..Keys::default() });
    for number in (0..5).cycle().take(10) {
        assert_eq!(probe.row(&format!("select {number}")), json!([{ "Integer": number }]));
    }
    assert_eq!(probe.row(prepared), json!([{ "Integer": 3 }]));

    assert_eq!(probe.row("select * from t"), json!([{ "Integer": 1 }]));
    postgres.sql("alter table t add b int");
    assert_eq!(probe.row("select * from t"), json!([{ "Integer": 1 }, "Null"]));
    for (change, name, ty) in [("rename b to c", "c", "int4"), ("alter c type text", "c", "text")] {
        postgres.sql(&format!("alter table t {change}"));
        for _ in 0..2 {
            let column = &probe.ok(json!({ "query": ["select * from t", []] }))["columns"][1];
            assert_eq!([&column["name"], &column["type_name"]], [name, ty]);
        }
    }
    probe.ok(json!({ "run-script": "deallocate all" }));
    assert_eq!(probe.row("select * from t"), json!([{ "Integer": 1 }, "Null"]));

    let uncached = Probe::start(&postgres, &redis, Keys { postgres: "config.statement-cache = 0", ..Keys::default() });
    assert_eq!(uncached.row(prepared), json!([{ "Integer": 0 }]));
}
