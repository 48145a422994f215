//! What the web app does for its users.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Signal, assert_contains, json};

use crate::app::{order, order_and_ship, wait_readiness, web_app};
use crate::servers::{Postgres, Redis};

#[test]
fn orders_are_stored_shipped_and_kept_across_a_restart() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let app = web_app(&postgres, &redis);
    let mut host = app.start();

    let item = "Théière'); drop table orders; --";
    let shipped = order_and_ship(&host, item);
    assert_eq!((&shipped["item"], &shipped["quantity"]), (&json!(item), &json!(2)));
    assert_eq!(postgres.sql("select item from orders"), item);

    let api = host.address("api");
    let post = |body: &str| Request::new("POST", api, "/orders").body(body.to_owned()).send().status;
    assert_eq!(post("{"), 400);
    assert_eq!(post(r#"{"item": "cup", "quantity": 0}"#), 422);
    assert_eq!(post(r#"{"item": "cup", "quantity": 9999999999}"#), 422);
    assert_eq!(post(r#"{"item": "a\u0000b", "quantity": 1}"#), 422);
    assert_eq!(order(api, &"x".repeat(17_000)).send().status, 413);
    assert_eq!(host.get("api", "/orders/99").status, 404);

    host.signal(Signal::INT);
    assert_eq!(host.wait_exit(), 0);
    let mut stopped = host.names("component_stop_succeeded");
    stopped[..2].sort();
    assert_eq!(stopped[..2], ["api", "shipper"]);
    assert_contains(host.log(), &["applying migration 1", "applying migration 2"]);

    let mut again = app.start();
    assert_eq!(again.get("api", "/orders").json(), json!([shipped]));
    assert_eq!(again.stop(), 0);
    assert!(!again.log().contains("applying migration"));
}

#[test]
fn the_app_stays_live_turns_unready_and_recovers_when_either_server_is_stopped_and_started() {
    let (mut postgres, mut redis) = (Postgres::new(), Redis::new());
    let mut host = web_app(&postgres, &redis).start();
    order_and_ship(&host, "before");

    for (name, server) in [("postgres", &mut *postgres), ("redis", &mut *redis)] {
        wait_readiness(&host, 200);
        server.stop();
        assert_eq!(wait_readiness(&host, 503)["draining"], false);
        assert_contains(host.wait_event(&format!("component_failed {name}")).message(), &[&server.address()]);
        assert_eq!(host.get("admin", "/health/live").status, 200);

        server.start();
        wait_readiness(&host, 200);
        // More orders than there are connections, so that none can be left broken.
        for _ in 0..6 {
            order_and_ship(&host, name);
        }
    }
    assert_eq!(host.stop(), 0);
    assert_eq!(postgres.sql("select count(*) from shipments"), "13");
}
