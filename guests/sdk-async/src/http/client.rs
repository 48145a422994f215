use cotillion_sdk::http::rules;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use wasip3::http::client;
use wasip3::http_compat::{http_from_wasi_response, http_into_wasi_request};

use super::Body;
use crate::Result;
use crate::anyhow::Context;

/// Sends a request and waits for the head of its response. Redirects are not followed.
///
/// The component needs the request's origin in `allow.http`. Where the host refused or failed, the
/// error can be downcast to [`wasip3::http::types::ErrorCode`].
pub async fn send(request: Request<impl Into<Body>>) -> Result<Response<Body>> {
    let (mut parts, body) = request.into_parts();
    let body: Body = body.into();
    let failed = rules::error_context(&parts)?;
    let length = rules::request_length(&parts, body.length());
    parts.headers.extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    let exchange = async {
        let request = http_into_wasi_request(Request::from_parts(parts, body))?;
        http_from_wasi_response(client::send(request).await?)
    };
    Ok(exchange.await.context(failed)?.map(Body::new))
}
