use http::{Method, Request, Response};
use wasip3::http::client;
use wasip3::http_compat::{http_from_wasi_response, http_into_wasi_request};

use super::Body;
use crate::anyhow::Context;
use crate::{Result, bail};

/// Sends a request and waits for the head of its response. Redirects are not followed.
///
/// The component needs the request's origin in `allow.http`. Where the host refused or failed, the
/// error can be downcast to [`wasip3::http::types::ErrorCode`].
pub async fn send(request: Request<impl Into<Body>>) -> Result<Response<Body>> {
    let (mut parts, body) = request.into_parts();
    let body: Body = body.into();
    let (Some("http" | "https"), Some(host)) = (parts.uri.scheme_str(), parts.uri.host()) else {
        bail!("the URL of a request must begin with http:// or https://");
    };
    // The rest of a URL may hold a secret.
    let failed = format!("the request to {host} failed");
    if body.length() != Some(0) || matches!(parts.method, Method::POST | Method::PUT | Method::PATCH) {
        body.declare_length(&mut parts.headers);
    }
    let exchange = async {
        let request = http_into_wasi_request(Request::from_parts(parts, body))?;
        http_from_wasi_response(client::send(request).await?)
    };
    Ok(exchange.await.context(failed)?.map(Body::new))
}
