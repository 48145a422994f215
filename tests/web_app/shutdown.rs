//! Work that needs the database while the host drains. A lock in PostgreSQL holds it at the right moment.

use cotillion_test_support::{Signal, json};

use crate::app::{order, web_app};
use crate::probe::{Keys, Probe};
use crate::servers::{Postgres, Redis};

#[test]
fn writes_after_a_response_and_in_a_stop_arrive_before_the_database_closes() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    postgres.sql("create table notes (id serial, note text); create table turnstile ()");
    let on_stop = r#"config.on-stop = "insert into notes (note) values ('from the stop')""#;
    let mut probe = Probe::start(&postgres, &redis, Keys { probe: on_stop, ..Keys::default() });

    let lock = postgres.lock("turnstile");
    let script = "select from turnstile; insert into notes (note) values ('after the response')";
    probe.ok(json!({ "run-script-afterwards": script }));
    postgres.wait_until_blocked();
    probe.signal(Signal::TERM);
    probe.wait_event("system_draining");
    drop(lock);

    assert_eq!(probe.0.wait_exit(), 0);
    assert_eq!(postgres.sql("select note from notes order by id"), "after the response\nfrom the stop");
}

#[test]
fn a_job_in_progress_at_sigterm_is_finished_and_acknowledged_once_and_none_is_lost() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let app = web_app(&postgres, &redis);
    let mut host = app.start();

    let lock = postgres.lock("shipments");
    for item in ["in progress", "waiting", "waiting"] {
        assert_eq!(order(host.address("api"), item).send().status, 201);
    }
    postgres.wait_until_blocked();
    host.signal(Signal::TERM);
    host.wait_event("component_stop_initiated shipper");
    host.wait_event("component_stop_succeeded api");
    drop(lock);

    assert_eq!(host.wait_exit(), 0);
    assert_eq!(postgres.sql("select order_id, times_requested from shipments"), "1|1");
    assert_eq!(redis.cli(&["xpending", "orders", "cotillion"]), "0");
    assert_eq!(redis.cli(&["xlen", "orders"]), "2");

    let mut next = app.start();
    postgres.wait_until("count(*) = 3 from shipments");
    assert_eq!(next.stop(), 0);
    assert_eq!(postgres.sql("select sum(times_requested) from shipments"), "3");
    assert_eq!(redis.cli(&["xlen", "orders"]), "0");
}
