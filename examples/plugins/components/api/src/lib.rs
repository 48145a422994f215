//! The shop's API. README.md lists its routes. A real one would first check who is asking.

use std::io::Read;

use cotillion::plugins::{manage, sets};
use cotillion_sdk::http::{Body, Handler, Incoming, Method, Request, Response, StatusCode, header};
use cotillion_sdk::{Component, Components, Context, Result};
use example::api::{catalogue, discounts};
use serde::Deserialize;
use serde_json::{Value, json};
use wasi::keyvalue::{atomics, store};

cotillion_sdk::generate!(
    path: ["../../../../wit", "../../../../wit/keyvalue", "../../../../wit/plugins", "../../wit", "wit"],
    world: "example:api/api",
);

type Answer = Result<(StatusCode, Value), (StatusCode, String)>;

#[derive(Deserialize)]
struct Order {
    item: String,
    quantity: u16,
}

struct Api;

impl Component for Api {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Api)
    }
}

impl Handler for Api {
    fn handle(&mut self, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let segments: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        let accepted = |change: Result<(), _>| change.map(|()| (StatusCode::ACCEPTED, json!({}))).map_err(refusal);
        let set = if segments.get(1) == Some(&"page") { "pages" } else { "discounts" };
        let answer = match (head.method, segments.as_slice()) {
            (Method::POST, [customer, "orders"]) => order(customer, body),
            (Method::PUT, [customer, "plugin" | "page"]) => upload(set, customer, body),
            (Method::GET, [customer, "plugin" | "page"]) => show(set, customer),
            (Method::DELETE, [customer, "plugin" | "page"]) => accepted(manage::remove(set, customer)),
            (Method::POST, [customer, "plugin" | "page", "rollback"]) => accepted(manage::rollback(set, customer)),
            _ => Err((StatusCode::NOT_FOUND, "try /CUSTOMER/orders, /CUSTOMER/plugin or /CUSTOMER/page".to_owned())),
        };
        let (status, value) = answer.unwrap_or_else(|(status, error)| (status, json!({ "error": error })));
        let head = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
        Ok(head.body(format!("{value}\n").into())?)
    }
}

/// A plugin that is missing or does not answer gives no discount, and the order goes through.
fn order(customer: &str, body: Incoming) -> Answer {
    let Order { item, quantity } =
        serde_json::from_slice(&body.bytes(4096).map_err(bad_request)?).map_err(bad_request)?;
    let total =
        catalogue::price(customer, &item).ok_or_else(|| bad_request("we have no such item"))? * u32::from(quantity);
    let discount =
        discounts::amount(customer, &discounts::Order { item, quantity: quantity.into() }).unwrap_or(0).min(total);
    let sold = store::open("sales").and_then(|sales| atomics::increment(&sales, customer, (total - discount).into()));
    let sold = sold.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    Ok((StatusCode::OK, json!({ "discount": discount, "total": total - discount, "sold": sold })))
}

fn upload(set: &str, customer: &str, mut body: Incoming) -> Answer {
    let (upload, mut part) = (manage::begin(set, customer).map_err(refusal)?, vec![0; 1 << 16]);
    while let length @ 1.. = body.read(&mut part).map_err(bad_request)? {
        upload.write(&part[..length]).map_err(refusal)?;
    }
    Ok((StatusCode::ACCEPTED, json!({ "sha256": manage::commit(upload, None).map_err(refusal)? })))
}

fn show(set: &str, customer: &str) -> Answer {
    let (usage, logs) =
        (manage::usage_of(set, customer).map_err(refusal)?, manage::logs_of(set, customer).map_err(refusal)?);
    let member = sets::find(set, customer).ok_or((StatusCode::NOT_FOUND, "it has been removed".to_owned()))?;
    let plugin = json!({
        "sha256": member.sha256, "pending": member.pending, "error": member.error,
        "calls": usage.calls, "failures": usage.failures, "cpuMs": usage.cpu_ms, "logs": logs,
    });
    Ok((StatusCode::OK, plugin))
}

fn bad_request(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, error.to_string())
}

fn refusal(error: manage::Error) -> (StatusCode, String) {
    match error {
        manage::Error::Refused(why) => (StatusCode::UNPROCESSABLE_ENTITY, why),
        manage::Error::Unknown(why) => (StatusCode::NOT_FOUND, why),
        manage::Error::Denied(why) => (StatusCode::INTERNAL_SERVER_ERROR, why),
    }
}

cotillion_sdk::component!(Api: Handler);
