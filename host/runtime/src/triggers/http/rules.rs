//! What holds for every request and response, whatever the client or the guest has written.

use std::time::Duration;

use http::header::{CONTENT_LENGTH, CONTENT_SECURITY_POLICY, COOKIE, Entry, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::path;
use super::server::Body;

/// How long a guest may go on with a body that is not sent. After that its writes fail, as if the client had hung up.
const UNSENT_BODY: Duration = Duration::from_secs(1);

/// The headers with which a response changes what a browser does on the whole of its origin.
const ORIGIN_WIDE: [&str; 7] =
    ["alt-svc", "nel", "report-to", "service-worker-allowed", "set-cookie", "set-cookie2", "strict-transport-security"];

pub(super) fn mend_request<B>(request: &mut Request<B>) -> Result<(), StatusCode> {
    // HTTP/2 may split the one field that HTTP/1.1 has.
    let cookies = request.headers().get_all(COOKIE);
    if cookies.iter().nth(1).is_some() {
        let joined = cookies.iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b"; "[..]);
        request.headers_mut().insert(COOKIE, joined.try_into().map_err(|_| StatusCode::BAD_REQUEST)?);
    }
    match request.uri().path_and_query().map(|it| it.as_str()).filter(|target| !target.is_ascii()) {
        Some(target) => {
            let encoded = utf8_percent_encode(target, CONTROLS).to_string();
            path::replace(request, encoded)
        }
        None => Ok(()),
    }
}

/// Takes away a body that the response may not have.
pub(super) fn mend_response(response: &mut Response<Body>, is_head: bool) {
    let is_empty = [StatusCode::NO_CONTENT, StatusCode::RESET_CONTENT].contains(&response.status());
    if is_empty {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    if is_empty || is_head || response.status() == StatusCode::NOT_MODIFIED {
        let mut unsent = std::mem::take(response.body_mut());
        tokio::spawn(tokio::time::timeout(UNSENT_BODY, async move { while let Some(Ok(_)) = unsent.frame().await {} }));
    }
}

/// Keeps a member's response from reaching beyond the member.
pub(super) fn confine(headers: &mut HeaderMap, has_own_origin: bool) {
    if !has_own_origin {
        ORIGIN_WIDE.iter().for_each(|name| _ = headers.remove(*name));
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    } else if let Entry::Occupied(cookies) = headers.entry(SET_COOKIE) {
        // With a domain, a cookie could be for its siblings too.
        let has_domain = |cookie: &HeaderValue| {
            let mut attributes = cookie.as_bytes().split(|byte| *byte == b';').skip(1);
            attributes.any(|it| it.trim_ascii().get(..6).is_some_and(|name| name.eq_ignore_ascii_case(b"domain")))
        };
        let own: Vec<_> = cookies.remove_entry_mult().1.filter(|cookie| !has_domain(cookie)).collect();
        own.into_iter().for_each(|cookie| _ = headers.append(SET_COOKIE, cookie));
    }
    // It clears the cookies of the whole site.
    headers.remove("clear-site-data");
}
