//! A service written on the async SDK, with `builtin:postgres` and a real PostgreSQL.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Signal, eventually, project};

use crate::servers::Postgres;

fn start() -> (Postgres, Host) {
    let postgres = Postgres::new();
    postgres.sql("create table notes (text text)");
    let (url, address) = (postgres.url(), postgres.address());
    let host = project!(
        r#"
        admin.listen = "127.0.0.1:0"
        components.postgres = {{ wasm = "builtin:postgres", instances = 3, config.url = "{url}", allow.connect = ["{address}"] }}
        components.notes = {{ wasm = "async_service.wasm", listen = "127.0.0.1:0", uses = ["postgres"] }}
        "#
    )
    .start();
    (postgres, host)
}

fn post(host: &Host, path: &str, body: &str) -> Request {
    Request::new("POST", host.address("notes"), path).body(body.to_owned())
}

fn ticks(host: &Host) -> u64 {
    host.get("notes", "/ticks").expect_ok().parse().unwrap()
}

#[test]
fn a_background_task_runs_from_start_to_stop_beside_requests_and_a_slow_query() {
    let (postgres, mut host) = start();
    post(&host, "/notes", "first").send().expect_ok();

    let lock = postgres.lock("notes");
    let slow = Request::get(host.address("notes"), "/notes").begin();
    postgres.wait_until_blocked();
    let goal = ticks(&host) + 10;
    eventually("the task to tick during the query", || (ticks(&host) >= goal).then_some(()));
    let echoes: Vec<_> = (0..20).map(|number| post(&host, "/echo", &number.to_string()).begin()).collect();
    for (number, echo) in echoes.into_iter().enumerate() {
        assert_eq!(echo.wait().expect_ok(), number.to_string());
    }
    assert_eq!(host.get("admin", "/health/ready").status, 200, "its check has a connection of its own");
    assert!(!slow.is_finished());

    host.signal(Signal::TERM);
    host.wait_event("system_draining");
    drop(lock);
    assert_eq!(slow.wait().expect_ok(), "1");
    assert_eq!(host.wait_exit(), 0);
    let last_ticks = postgres.sql("select split_part(text, ' ', 3) from notes where text like 'stopped after %'");
    assert!(last_ticks.parse::<u64>().unwrap() >= goal);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn more_transactions_than_connections_take_turns() {
    let (postgres, host) = start();
    let lock = postgres.lock("notes");
    let requests: Vec<_> = (0..20).map(|number| post(&host, "/notes", &number.to_string()).begin()).collect();
    postgres.wait_until("(select count(*) = 3 from pg_locks where not granted)");
    drop(lock);
    for request in requests {
        request.wait().expect_ok();
    }
    assert_eq!(postgres.sql("select count(distinct text) from notes"), "20");
}

#[test]
fn a_query_that_is_given_up_costs_neither_side_its_instance() {
    let (postgres, mut host) = start();
    let lock = postgres.lock("notes");
    assert_eq!(host.get("notes", "/notes/quickly").status, 500);
    host.wait_log("timed out after 200ms");
    drop(lock);
    assert_eq!(host.get("notes", "/notes").expect_ok(), "0");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn the_sdks_bodies_have_a_length_stream_and_keep_to_a_limit() {
    let (_postgres, host) = start();
    assert_eq!(host.get("notes", "/notes").headers["content-length"], "1");
    assert_eq!(host.get("notes", "/countdown").expect_ok(), "321");
    assert_eq!(host.get("notes", "/absent").status, 404);
    assert!(Request::get(host.address("notes"), "/broken").try_send().is_err());
    post(&host, "/notes", &"x".repeat(1000)).send().expect_ok();
    assert_eq!(post(&host, "/notes", &"x".repeat(1001)).send().status, 500);
    host.wait_log("the body is over 1000 bytes");
}

#[test]
fn a_transaction_that_a_request_leaves_open_is_rolled_back() {
    let (_postgres, host) = start();
    for count in 1..=5 {
        post(&host, "/leak", "").send().expect_ok();
        host.wait_nth_log("rolled back a transaction that notes left open", count);
    }
    assert_eq!(host.get("notes", "/notes").expect_ok(), "0");
}

#[test]
fn a_callers_death_cancels_its_statement() {
    let (postgres, host) = start();
    let _lock = postgres.lock("notes");
    let _blocked = post(&host, "/notes", "lost").begin();
    postgres.wait_until_blocked();
    assert_eq!(post(&host, "/panic", "").send().status, 500);
    postgres.wait_until("not exists (select from pg_locks where not granted)");
    postgres.wait_until(
        "not exists (select from pg_stat_activity where application_name = 'postgres' and state <> 'idle')",
    );
    assert_eq!(host.events_like("component_failed postgres"), []);
}
