//! examples/web-app, run from its own manifest.

use std::fs;
use std::net::SocketAddr;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Project, Value, eventually, json, project, repository};

use crate::servers::{Postgres, Redis};

pub fn manifest() -> String {
    let manifest = fs::read_to_string(repository().join("examples/web-app/system.toml")).unwrap();
    manifest.replace("../../target/wasm/", "")
}

pub fn web_app(postgres: &Postgres, redis: &Redis) -> Project {
    let project = project!()
        .env("DATABASE_URL", postgres.url())
        .env("DATABASE_ADDRESS", postgres.address())
        .env("REDIS_URL", redis.url())
        .env("REDIS_ADDRESS", redis.address())
        .env("API_ADDRESS", "127.0.0.1:0")
        .env("ADMIN_ADDRESS", "127.0.0.1:0");
    project.manifest(&manifest());
    project
}

pub fn order(address: SocketAddr, item: &str) -> Request {
    Request::new("POST", address, "/orders").body(json!({ "item": item, "quantity": 2 }).to_string())
}

/// Places an order, and gives it once it has been shipped.
pub fn order_and_ship(host: &Host, item: &str) -> Value {
    let placed = order(host.address("api"), item).send();
    assert_eq!(placed.status, 201, "{}", placed.body);
    let path = format!("/orders/{}", placed.json()["id"]);
    eventually("the order to ship", || Some(host.get("api", &path).json()).filter(|order| order["shipped"] == true))
}

/// Probes until the answer has this status, and gives its body.
pub fn wait_readiness(host: &Host, status: u16) -> Value {
    let answer = || Some(host.get("admin", "/health/ready")).filter(|answer| answer.status == status);
    eventually(&format!("readiness to be {status}"), answer).json()
}
