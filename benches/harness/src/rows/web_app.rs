//! The routes of examples/web-app beside benches/axum, on one PostgreSQL and one Redis.

use cotillion_test_support::Value;
use cotillion_test_support::http::Request;

use crate::measure::Target::AtLeast;
use crate::measure::{Measure, Unit};
use crate::peers::Server;
use crate::rig::Rig;
use crate::wrk;

/// The example's system less its shipper, whose backlog would run on into the peer's turn.
const MANIFEST: &str = r#"
    [components.postgres]
    wasm = "builtin:postgres"
    instances = 4
    config.url = "${DATABASE_URL}"
    allow.connect = ["${DATABASE_ADDRESS}"]

    [components.migrate]
    wasm = "orders_migrate.wasm"
    run = "once"
    uses = ["postgres"]

    [components.redis]
    wasm = "builtin:redis"
    instances = 8
    config.url = "${REDIS_URL}"
    allow.connect = ["${REDIS_ADDRESS}"]

    [components.api]
    wasm = "orders_api.wasm"
    uses = ["postgres", "redis"]
    instances = 32
    listen = "127.0.0.1:0"
"#;
const ORDER: &str = r#"{"item": "kettle", "quantity": 2}"#;

pub fn routes(rig: &Rig) -> Vec<Measure> {
    let project = rig.project(MANIFEST);
    let servers = [Server::host(&project), Server::peer(&project, rig.axum())];
    for server in servers.iter().cycle().take(20) {
        let request = Request::new("POST", server.address, "/orders").header("content-type", "application/json");
        assert_eq!(request.body(ORDER).send().status, 201);
    }
    for path in ["/orders/1", "/orders"] {
        let [ours, theirs] = servers.each_ref().map(|server| Request::get(server.address, path).send().json());
        assert_eq!(untimed(ours), untimed(theirs), "{path}");
    }

    let measure = |(title, path, body)| {
        let results = rig.alternate(&servers, |server| wrk::load(rig, server.address, path, body));
        let [[host, _], [axum, _]] = &results[..] else { unreachable!() };
        Measure::new(title, Unit::RequestsPerSecond, host).beside("axum, tokio-postgres", axum, AtLeast(0.7))
    };
    let routes = [
        ("Web app, read one order", "/orders/1", None),
        ("Web app, list 20 orders", "/orders", None),
        ("Web app, place an order", "/orders", Some(ORDER)),
    ];
    routes.map(measure).into()
}

/// The two write the same instant with different numbers of trailing zeros.
fn untimed(mut orders: Value) -> Value {
    match orders {
        Value::Array(orders) => orders.into_iter().map(untimed).collect(),
        _ => {
            assert!(orders["placed_at"].take().is_string(), "{orders} is not an order");
            orders
        }
    }
}
