use anyhow::{Context as _, anyhow};
use http::{Method, Request, Response, StatusCode};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{OutgoingRequest, Scheme};

use super::{Body, Incoming, head};
use crate::{Result, bail};

/// Sends a request and waits for the head of its response. Redirects are not followed.
///
/// The component needs the request's origin in `allow.http`. Where the host refused or failed, the
/// error can be downcast to [`wasip2::http::types::ErrorCode`].
pub fn send(request: Request<impl Into<Body>>) -> Result<Response<Incoming>> {
    let (parts, body) = request.into_parts();
    let body: Body = body.into();
    let (scheme, authority) = match (parts.uri.scheme_str(), parts.uri.authority()) {
        (Some("http"), Some(authority)) => (Scheme::Http, authority),
        (Some("https"), Some(authority)) => (Scheme::Https, authority),
        _ => bail!("the URL of a request must begin with http:// or https://"),
    };

    let expects_body = matches!(parts.method, Method::POST | Method::PUT | Method::PATCH);
    let length = body.length().filter(|&length| length > 0 || expects_body);
    let outgoing = OutgoingRequest::new(head::fields_from(&parts.headers, length)?);
    outgoing
        .set_method(&head::method_to(&parts.method))
        .and(outgoing.set_scheme(Some(&scheme)))
        .and(outgoing.set_authority(Some(authority.as_str())))
        .and(outgoing.set_path_with_query(parts.uri.path_and_query().map(|path| path.as_str())))
        .map_err(|()| anyhow!("the host refuses the request's method or URL"))?;

    // The rest of a URL may hold a secret.
    let failed = || format!("the request to {} failed", authority.host());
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
