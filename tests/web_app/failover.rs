//! A server that is down, or can no longer write.

use cotillion_test_support::{assert_contains, free_port, json};

use crate::app::wait_readiness;
use crate::probe::{Keys, Probe, alone, assert_starts, start_error};
use crate::servers::{Postgres, Redis};

/// Its URL names a host that is down, and then these two.
fn probe_of(first: &Postgres, second: &Postgres, redis: &Redis) -> Probe {
    let hosts = [format!("127.0.0.1:{}", free_port()), first.address(), second.address()];
    let url = format!("postgres://app:app-password@{}/postgres", hosts.join(","));
    let probe = Probe::start(first, redis, Keys::default());
    let manifest = probe.project().read("system.toml").replace(&first.url(), &url);
    probe
        .project()
        .write("system.toml", manifest.replace(&format!("[\"{}\"]", first.address()), &format!("{hosts:?}")));
    assert_eq!(probe.project().output(&["ctl", "reload"]).code, 0);
    probe
}

#[test]
fn when_the_primary_goes_its_standby_is_read_and_once_promoted_is_written_to() {
    let (mut primary, redis) = (Postgres::new(), Redis::new());
    primary.sql("create table notes (n int)");
    let standby = primary.standby();
    let probe = probe_of(&primary, &standby, &redis);
    let insert = |n: i64| json!({ "execute": ["insert into notes values ($1)", [{ "Integer": n }]] });
    assert_eq!(probe.ok(insert(1)), 1);
    standby.wait_until("exists (select from notes)");

    primary.stop();
    assert_eq!(probe.row("select n from notes"), json!([{ "Integer": 1 }]));
    assert_eq!(probe.error("Database", insert(2))["code"], "25006");
    assert_eq!(standby.sql("select pg_promote()"), "t");
    assert_eq!(probe.ok(insert(3)), 1);
    assert_eq!(standby.sql("select n from notes order by n"), "1\n3");
}

#[test]
fn of_several_postgres_hosts_the_one_that_can_write_is_used() {
    let (first, second, redis) = (Postgres::new(), Postgres::new(), Redis::new());
    let probe = probe_of(&first, &second, &redis);
    probe.ok(json!({ "run-script": "create table before ()" }));

    first.sql("alter system set default_transaction_read_only = on");
    first.sql("select pg_reload_conf()");
    first.wait_until("current_setting('transaction_read_only')::bool");
    // The server tells an idle client of this setting only with its next answer.
    assert_eq!(probe.error("Database", json!({ "run-script": "create table after ()" }))["code"], "25006");
    probe.ok(json!({ "run-script": "create table after ()" }));
    let tables = "select tablename from pg_tables where schemaname = 'public'";
    assert_eq!([first.sql(tables), second.sql(tables)], ["before", "after"]);

    let standby = |query: &str| alone("postgres", &(first.url() + query), &first.address(), "");
    assert_starts(&standby(""));
    assert_contains(start_error(&standby("?target_session_attrs=read-write")), &["target_session_attrs"]);
}

#[test]
fn a_redis_that_has_become_a_replica_is_left_and_the_host_is_not_ready_meanwhile() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys::default());
    let client = || probe.ok(json!({ "command": ["eval", [{ "Text": "return 1" }, { "Integer": 0 }]] }));
    let connections =
        || redis.cli(&["client", "list"]).lines().find(|it| it.contains("cmd=eval")).unwrap()[..8].to_owned();
    let before = (client(), connections());

    redis.cli(&["replicaof", "127.0.0.1", &free_port().to_string()]);
    assert_contains(probe.error("Server", json!({ "increment": ["n", 1] })).to_string(), &["READONLY"]);
    assert_ne!((client(), connections()), before);
    assert_contains(wait_readiness(&probe, 503).to_string(), &["is a replica"]);

    redis.cli(&["replicaof", "no", "one"]);
    wait_readiness(&probe, 200);
    assert_eq!(probe.ok(json!({ "increment": ["n", 1] })), 1);
}
