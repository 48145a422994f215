use cotillion_sdk::http::rules;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use wasip3::exports::http::handler;
use wasip3::http::types::{self, ErrorCode};
use wasip3::http_compat::{http_from_wasi_request, http_into_wasi_response};

use super::Body;
use crate::{Component, Exported, Result};

/// Serves the requests that arrive at the component's `listen` address, many at once.
pub trait Handler: Component {
    /// Answers one request. An error is logged, the client gets a bare 500, and the instance lives on.
    async fn handle(&self, request: Request<Body>) -> Result<Response<Body>>;
}

impl<C: Handler> handler::Guest for Exported<C> {
    async fn handle(request: types::Request) -> Result<types::Response, ErrorCode> {
        let outcome = match http_from_wasi_request(request) {
            Ok(request) => Some(C::current().handle(request.map(Body::new)).await),
            Err(_) => None,
        };
        Ok(rules::respond(outcome, convert))
    }
}

fn convert(response: Response<Body>) -> Result<types::Response> {
    let (mut parts, body) = response.into_parts();
    let length = rules::response_length(&parts, body.length());
    parts.headers.extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    Ok(http_into_wasi_response(Response::from_parts(parts, body))?)
}
