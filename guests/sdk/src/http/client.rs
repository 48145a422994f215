use anyhow::{Context as _, anyhow};
use http::{Request, Response, StatusCode};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{OutgoingRequest, Scheme};

use super::{Body, Incoming, head, rules};
use crate::Result;

/// Sends a request and waits for the head of its response. Redirects are not followed.
///
/// The component needs the request's origin in `allow.http`. Where the host refused or failed, the
/// error can be downcast to [`wasip2::http::types::ErrorCode`].
pub fn send(request: Request<impl Into<Body>>) -> Result<Response<Incoming>> {
    let (parts, body) = request.into_parts();
    let body: Body = body.into();
    let failed = rules::error_context(&parts)?;
    let scheme = if parts.uri.scheme_str() == Some("https") { Scheme::Https } else { Scheme::Http };
    let length = rules::request_length(&parts, body.length());
    let outgoing = OutgoingRequest::new(head::fields_from(&parts.headers, length)?);
    outgoing
        .set_method(&head::method_to(&parts.method))
        .and(outgoing.set_scheme(Some(&scheme)))
        .and(outgoing.set_authority(parts.uri.authority().map(|authority| authority.as_str())))
        .and(outgoing.set_path_with_query(parts.uri.path_and_query().map(|path| path.as_str())))
        .map_err(|()| anyhow!("the host refuses the request's method or URL"))?;

    let failed = || failed.clone();
    let outgoing_body = outgoing.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(outgoing, None).with_context(failed)?;
    body.send(outgoing_body).with_context(failed)?;
    pending.subscribe().block();
    let outcome = pending.get().expect("the response is ready").expect("the response is taken once");
    let incoming = outcome.with_context(failed)?;

    let mut response = Response::new(Incoming::new(incoming.consume().expect("the body is taken once")));
    *response.status_mut() = StatusCode::from_u16(incoming.status())?;
    *response.headers_mut() = head::headers_from(incoming.headers())?;
    Ok(response)
}
