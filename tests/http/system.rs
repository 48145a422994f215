//! The system that most tests here run, and its probes.

use cotillion_test_support::http::{Pending, Request, Response};
use cotillion_test_support::{Host, Project, Value, eventually, project};

/// A scripted component called `api` that listens, and the admin listener. `rest` continues `api`'s table.
pub fn api(rest: &str) -> Project {
    served("scripted.wasm", rest)
}

/// The same with a stock component.
pub fn stock(rest: &str) -> Project {
    served("stock_http.wasm", rest)
}

fn served(wasm: &str, rest: &str) -> Project {
    project!(
        r#"
        [admin]
        listen = "127.0.0.1:0"

        [components.api]
        wasm = "{wasm}"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        {rest}
        "#
    )
}

/// A request that has `api` run a script.
pub fn script(host: &Host, script: &str) -> Request {
    Request::script(host.address("api"), script)
}

/// A request that has reached an instance of `api`, and keeps it until the gate opens.
pub fn held_at(host: &Host, gate: &str) -> Pending {
    let request = script(host, &format!("gate {gate}; say through")).begin();
    host.wait_log(&format!("waiting at gate {gate}"));
    request
}

/// A readiness probe.
#[track_caller]
pub fn readiness(host: &Host) -> Value {
    verdict(&host.get("admin", "/health/ready"), "ready")
}

/// A liveness probe.
#[track_caller]
pub fn liveness(host: &Host) -> Value {
    verdict(&host.get("admin", "/health/live"), "live")
}

#[track_caller]
fn verdict(answer: &Response, key: &str) -> Value {
    let body = answer.json();
    assert_eq!(answer.status, if body[key] == true { 200 } else { 503 }, "{body}");
    assert_eq!(answer.headers["cache-control"], "no-store");
    body
}

#[track_caller]
pub fn wait_in_flight(host: &Host, requests: usize) {
    eventually(&format!("{requests} requests in flight"), || {
        (readiness(host)["inFlightRequests"] == requests).then_some(())
    });
}

/// One field of each element.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

/// The texts that guests logged after `note `, in order.
pub fn notes(host: &Host) -> Vec<String> {
    host.log().lines().filter_map(|line| Some(line.split_once("note ")?.1.to_owned())).collect()
}
