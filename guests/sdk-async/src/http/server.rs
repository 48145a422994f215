use http::{Request, Response, StatusCode};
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
        let Ok(request) = http_from_wasi_request(request) else {
            return bare(StatusCode::BAD_REQUEST);
        };
        let response = C::current().handle(request.map(Body::new)).await;
        response.and_then(|response| Ok(convert(response)?)).or_else(|error| {
            eprintln!("the handler failed: {error:#}");
            bare(StatusCode::INTERNAL_SERVER_ERROR)
        })
    }
}

fn convert(response: Response<Body>) -> Result<types::Response, ErrorCode> {
    let (mut parts, body) = response.into_parts();
    if !matches!(parts.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        body.declare_length(&mut parts.headers);
    }
    http_into_wasi_response(Response::from_parts(parts, body))
}

fn bare(status: StatusCode) -> Result<types::Response, ErrorCode> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    convert(response)
}
