//! The HTTP API: `POST /orders`, `GET /orders` and `GET /orders/ID`.

mod orders;

use std::io::ErrorKind;

use cotillion_sdk::http::{Body, Handler, Incoming, Method, Request, Response, StatusCode, header};
use cotillion_sdk::{Component, Components, Context, Result};
use serde::Serialize;
use serde_json::json;

use self::orders::Failure;

cotillion_sdk::generate!(
    path: ["../../../../wit/postgres", "../../../../wit/redis"],
    inline: "
        package example:orders;

        world api {
            import cotillion:postgres/sql@0.1.0;
            import cotillion:redis/queue@0.1.0;
        }
    ",
    world: "example:orders/api",
);

const MAX_BODY: u64 = 16 * 1024;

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
        match (head.method, segments.as_slice()) {
            (Method::POST, ["orders"]) => place(body),
            (Method::GET, ["orders"]) => answer(StatusCode::OK, orders::latest()),
            (Method::GET, ["orders", id]) => {
                answer(StatusCode::OK, id.parse().map_or(Err(Failure::NoSuchOrder), orders::find))
            }
            (_, ["orders"] | ["orders", _]) => refuse(StatusCode::METHOD_NOT_ALLOWED, "that method is not served here"),
            _ => refuse(StatusCode::NOT_FOUND, "try /orders"),
        }
    }
}

fn place(body: Incoming) -> Result<Response<Body>> {
    match body.bytes(MAX_BODY).map(|bytes| serde_json::from_slice(&bytes)) {
        Ok(Ok(order)) => answer(StatusCode::CREATED, orders::place(order)),
        Ok(Err(error)) => refuse(StatusCode::BAD_REQUEST, error),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => refuse(StatusCode::PAYLOAD_TOO_LARGE, error),
        Err(error) => refuse(StatusCode::BAD_REQUEST, error),
    }
}

fn answer(status: StatusCode, outcome: Result<impl Serialize, Failure>) -> Result<Response<Body>> {
    match outcome {
        Ok(value) => respond(status, &value),
        Err(Failure::NoSuchOrder) => refuse(StatusCode::NOT_FOUND, "there is no such order"),
        Err(Failure::Rejected(reason)) => refuse(StatusCode::UNPROCESSABLE_ENTITY, reason),
        Err(Failure::Unavailable(cause)) => {
            eprintln!("{cause}");
            refuse(StatusCode::SERVICE_UNAVAILABLE, "try again shortly")
        }
        Err(Failure::Bug(error)) => Err(error),
    }
}

fn refuse(status: StatusCode, reason: impl ToString) -> Result<Response<Body>> {
    respond(status, &json!({ "error": reason.to_string() }))
}

fn respond(status: StatusCode, value: &impl Serialize) -> Result<Response<Body>> {
    let head = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    Ok(head.body((serde_json::to_string(value)? + "\n").into())?)
}

cotillion_sdk::component!(Api: Handler);
