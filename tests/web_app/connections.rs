//! Signing in, and what the two providers do when a server is wrong, silent or gone.

use std::io::Write;
use std::net::TcpListener;

use cotillion_test_support::{Signal, assert_contains, eventually, free_port, json};
use rustix::process::{Pid, kill_process};

use crate::app::wait_readiness;
use crate::probe::{Keys, Probe, alone, assert_starts, start_error};
use crate::servers::{Postgres, Redis};

#[test]
fn postgres_signs_in_by_each_method_and_says_why_it_cannot() {
    let rules = "host all by_md5 all md5\nhost all in_clear all password\nhost all all all scram-sha-256\n";
    let postgres = Postgres::with(&[("rules", rules)], &["--hba_file=@/rules"]);
    postgres.sql(
        "create user by_scram password 'pä ss/#@%'; create user in_clear password 'pä ss/#@%';
         set password_encryption = md5; create user by_md5 password 'pä ss/#@%'",
    );
    let address = format!("localhost:{}", postgres.port);
    let client = |user: &str, rest: &str, keys| {
        alone("postgres", &format!("postgresql://{user}@{address}/{rest}"), &address, keys)
    };

    for user in ["by_scram", "by_md5", "in_clear"] {
        assert_starts(&client(&format!("{user}:pä%20ss%2F%23@%25"), "postgres?sslmode=disable", ""));
        assert_contains(
            start_error(&client(&format!("{user}:wrong"), "postgres?sslmode=disable", "")),
            &[&address, "28P01"],
        );
    }
    for query in ["postgres", "postgres?sslmode=prefer"] {
        assert_contains(start_error(&client("in_clear:wrong", query, "")), &["plain password", "sslmode=disable"]);
    }
    let hosted = "postgres?pgbouncer=true&supa=base-pooler.x&connect_timeout=10&schema=public&options=-c%20a.b%3Dc";
    assert_starts(&client("app:app-password", hosted, ""));
    assert_starts(&client("by_scram:overridden", "postgres", "config.password = 'pä ss/#@%'"));
    assert_contains(start_error(&client("app", "postgres", "")), &["config.password"]);
    assert_contains(start_error(&client("app:app-password", "nonesuch", "")), &["nonesuch", "3D000"]);
    assert_contains(start_error(&client("app:app-password", "?sslmode=require", "")), &["does not offer TLS"]);
}

#[test]
fn redis_signs_in_and_selects_its_database() {
    let options = ["--requirepass", "s3cret/", "--user", "worker", "on", ">other", "allcommands", "allkeys"];
    let redis = Redis::with(free_port(), &[], &options);
    let client = |user: &str, rest: &str| {
        alone("redis", &format!("redis://{user}{}{rest}", redis.address()), &redis.address(), "")
    };

    assert_starts(&client(":s3cret%2F@", ""));
    let _host = client("worker:other@", "/3").start();
    assert_contains(redis.cli(&["--no-auth-warning", "-a", "s3cret/", "client", "list"]), &["db=3", "user=worker"]);
    assert_contains(start_error(&client("", "")), &["NOAUTH"]);
    assert_contains(start_error(&client(":wrong@", "")), &["WRONGPASS"]);
    assert_contains(start_error(&client("worker:other@", "/99")), &["out of range"]);
}

#[test]
fn bad_settings_name_the_fix_and_never_the_password() {
    // Nothing listens here, so even a setting that was wrongly accepted reaches no server.
    let address = format!("127.0.0.1:{}", free_port());
    for (guest, url, keys, fix) in [
        ("postgres", "mysql://app:hunter2@ADDRESS", "", "postgres:// or postgresql://"),
        ("postgres", "postgres://app:hunter2#x@ADDRESS", "", "%23"),
        ("postgres", "postgres://app:12/hunter2@ADDRESS", "", "%2F"),
        ("postgres", "postgres://ADDRESS/db", "", "no user"),
        ("postgres", "postgres://app:hunter2@ADDRESS?sslmode=yes", "", "verify-full"),
        ("postgres", "postgres://app:hunter2@ADDRESS?sslrootcert=ca.pem", "", "tls.ca"),
        ("postgres", "postgres://app:hunter2@ADDRESS?ssl_mode=require", "", "unknown parameter"),
        ("postgres", "postgres://app:hunter2@ADDRESS", "config.timeout = 'soon'", "config.timeout"),
        ("postgres", "postgres://app:hunter2@ADDRESS", "", "connection refused"),
        ("redis", "redis://:hunter2@ADDRESS/cache", "", "must be a number"),
        ("redis", "redis://hunter2@ADDRESS", "", "redis://:PASSWORD@HOST"),
    ] {
        let error = start_error(&alone(guest, &url.replace("ADDRESS", &address), &address, keys));
        assert!(error.contains(fix) && !error.contains("hunter2"), "{url}: {error}");
    }
    let denied = start_error(&alone("redis", &format!("redis://{address}"), &format!("127.0.0.1:{}", free_port()), ""));
    assert_contains(denied, &[&format!(r#"allow.connect = ["{address}"]"#)]);
}

#[test]
fn a_peer_that_is_silent_or_speaks_another_protocol_fails_the_start() {
    for guest in ["postgres", "redis"] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let url = format!("{guest}://app:password@{address}");

        let host = alone(guest, &url, &address, "").run();
        let (mut peer, _) = listener.accept().unwrap();
        peer.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        assert_contains(host.wait_event("component_start_failed").message(), &["does not follow"]);

        let silent = start_error(&alone(guest, &url, &address, "config.connect-timeout = 200"));
        assert_contains(silent, &[&address, "did not answer in time"]);

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let url = format!("{guest}://app:password@{address}");
        let mut host = alone(guest, &url, &address, "config.connect-timeout = '1h'").run();
        let _silent = listener.accept().unwrap();
        assert_eq!(host.stop(), 0);
        host.wait_event("component_start_aborted");
    }
}

#[test]
fn an_idle_connection_that_was_closed_is_replaced_unnoticed_and_one_lost_in_a_call_is_reported() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys::default());
    let terminate = "select pg_terminate_backend(pid, 60000) from pg_stat_activity where application_name = 'postgres'";

    assert_eq!(postgres.sql(terminate), "t");
    assert_eq!(redis.cli(&["client", "kill", "type", "normal"]), "1");
    assert_eq!(probe.row("select 1"), json!([{ "Integer": 1 }]));
    assert_eq!(probe.ok(json!({ "increment": ["n", 1] })), 1);
    probe.wait_nth_log("lost the idle connection", 2);
    assert_eq!(probe.events_like("component_failed"), []);

    let lost = probe.error("Unavailable", json!({ "run-script": terminate }));
    assert_contains(lost.to_string(), &["lost the connection to PostgreSQL", "57P01"]);
    assert_contains(probe.wait_event("component_failed postgres").message(), &["57P01"]);
    assert_eq!(probe.row("select 2"), json!([{ "Integer": 2 }]));

    let waiting = probe.begin(json!({ "receive": ["jobs", 25_000, 0] }));
    eventually("the wait", || redis.cli(&["info", "clients"]).contains("blocked_clients:1").then_some(()));
    redis.cli(&["client", "kill", "type", "normal"]);
    assert_contains(waiting.wait().body, &["Unavailable", "lost the connection to Redis"]);
    probe.wait_event("component_failed redis");
    assert_eq!(probe.ok(json!({ "increment": ["n", 1] })), 2);
}

/// Keeps a process of our PostgreSQL from running.
struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}

#[test]
fn a_slow_statement_is_cancelled_and_a_frozen_postgres_is_given_up() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys { postgres: "config.timeout = '1s'", ..Keys::default() });
    let backend = probe.row("select pg_backend_pid()");

    assert_eq!(probe.error("Database", json!({ "query": ["select pg_sleep(600)", []] }))["code"], "57014");
    assert_eq!(probe.row("select pg_backend_pid()"), backend);

    let frozen = Frozen(Pid::from_raw(backend[0]["Integer"].as_i64().unwrap() as i32).unwrap());
    kill_process(frozen.0, Signal::STOP).unwrap();
    assert_contains(probe.error("Unavailable", json!({ "run-script": "" })).to_string(), &["did not answer in time"]);
    assert_ne!(probe.row("select pg_backend_pid()"), backend);
}

#[test]
fn each_statement_has_the_whole_timeout_to_itself() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let keys = Keys { postgres: "config.timeout = '2s'\nconfig.connect-timeout = '2s'", ..Keys::default() };
    let probe = Probe::start(&postgres, &redis, keys);
    // Together they outlast the deadline of the first.
    for _ in 0..5 {
        assert_eq!(probe.row("select true from pg_sleep(0.5)"), json!([{ "Boolean": true }]));
    }
}

#[test]
fn a_frozen_redis_fails_its_check_and_cannot_hang_a_write() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let keys = Keys { redis: "config.timeout = '1s'\nrestart.max-backoff = '200ms'", ..Keys::default() };
    let probe = Probe::start(&postgres, &redis, keys);
    let checks = wait_readiness(&probe, 200)["checks"].take();
    assert_eq!([&checks[0]["component"], &checks[1]["component"]], ["postgres", "redis"]);

    redis.signal(Signal::STOP);
    let check = wait_readiness(&probe, 503)["checks"][1].take();
    assert_eq!([&check["name"], &check["ok"]], [&json!("connection"), &json!(false)]);
    redis.signal(Signal::CONT);
    wait_readiness(&probe, 200);

    redis.signal(Signal::STOP);
    // More than the sockets' buffers hold.
    let stuck = probe.error("Unavailable", json!({ "round-trip": 15 << 20 }));
    assert_contains(stuck.to_string(), &["did not answer in time"]);
    redis.signal(Signal::CONT);
    assert_eq!(probe.ok(json!({ "round-trip": 10 })), true);
}
