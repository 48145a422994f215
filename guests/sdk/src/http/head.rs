//! Methods and headers, between `wasi:http` and the `http` crate.

use anyhow::Context as _;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use wasip2::http::types::{self, Fields};

use crate::Result;

pub(super) fn headers_from(fields: Fields) -> Result<HeaderMap> {
    let entries = fields.entries().into_iter();
    entries.map(|(name, value)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?))).collect()
}

/// Converts the headers, and adds `length` as `content-length`.
pub(super) fn fields_from(headers: &HeaderMap, length: Option<u64>) -> Result<Fields> {
    let mut entries: Vec<_> =
        headers.iter().map(|(name, value)| (name.as_str().to_owned(), value.as_bytes().to_vec())).collect();
    entries.extend(length.map(|length| ("content-length".to_owned(), length.to_string().into())));
    Fields::from_list(&entries).with_context(|| {
        let refused = entries.iter().find(|(name, value)| Fields::new().append(name, value).is_err());
        format!("the host refuses the header {}", refused.map_or("list", |(name, _)| name))
    })
}

pub(super) fn method_from(method: types::Method) -> Result<Method> {
    Ok(match method {
        types::Method::Get => Method::GET,
        types::Method::Head => Method::HEAD,
        types::Method::Post => Method::POST,
        types::Method::Put => Method::PUT,
        types::Method::Delete => Method::DELETE,
        types::Method::Connect => Method::CONNECT,
        types::Method::Options => Method::OPTIONS,
        types::Method::Trace => Method::TRACE,
        types::Method::Patch => Method::PATCH,
        types::Method::Other(name) => name.parse()?,
    })
}

pub(super) fn method_to(method: &Method) -> types::Method {
    match *method {
        Method::GET => types::Method::Get,
        Method::HEAD => types::Method::Head,
        Method::POST => types::Method::Post,
        Method::PUT => types::Method::Put,
        Method::DELETE => types::Method::Delete,
        Method::CONNECT => types::Method::Connect,
        Method::OPTIONS => types::Method::Options,
        Method::TRACE => types::Method::Trace,
        Method::PATCH => types::Method::Patch,
        _ => types::Method::Other(method.to_string()),
    }
}
