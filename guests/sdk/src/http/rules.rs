//! The decisions about HTTP messages that both SDKs make in the same way.

use http::header::CONTENT_LENGTH;
use http::{Method, Response, StatusCode, request, response};

use crate::{Result, bail};

/// Checks that a request can be sent, and returns the context for its errors. The rest of the URL may hold a secret.
pub fn error_context(request: &request::Parts) -> Result<String> {
    match (request.uri.scheme_str(), request.uri.host()) {
        (Some("http" | "https"), Some(host)) => Ok(format!("the request to {host} failed")),
        _ => bail!("the URL of a request must begin with http:// or https://"),
    }
}

/// Returns the `Content-Length` to add to a request whose body has this length, if any.
pub fn request_length(request: &request::Parts, length: Option<u64>) -> Option<u64> {
    let expects_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
    length.filter(|&length| (length > 0 || expects_body) && !request.headers.contains_key(CONTENT_LENGTH))
}

/// Returns the `Content-Length` to add to a response whose body has this length, if any.
pub fn response_length(response: &response::Parts, length: Option<u64>) -> Option<u64> {
    let has_body = !matches!(response.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    length.filter(|_| has_body && !response.headers.contains_key(CONTENT_LENGTH))
}

/// Converts a handler's response. An error becomes a 500, and `None`, for an unreadable request, a 400.
pub fn respond<B: From<Vec<u8>>, R>(outcome: Option<Result<Response<B>>>, convert: fn(Response<B>) -> Result<R>) -> R {
    let status = match outcome.map(|response| convert(response?)) {
        Some(Ok(converted)) => return converted,
        Some(Err(error)) => {
            eprintln!("the handler failed: {error:#}");
            StatusCode::INTERNAL_SERVER_ERROR
        }
        None => StatusCode::BAD_REQUEST,
    };
    let mut response = Response::new(Vec::new().into());
    *response.status_mut() = status;
    convert(response).expect("a standard status with no headers is valid")
}
