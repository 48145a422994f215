//! The ways in which a request's path can be read. Each function takes one that begins with a slash.

use std::borrow::Cow;

use http::uri::PathAndQuery;
use http::{Request, StatusCode, Uri};
use percent_encoding::percent_decode_str;

/// Whether there is only one way to read it.
#[inline]
pub(super) fn is_plain(path: &str) -> bool {
    let mut last = 0;
    path.bytes()
        .all(|byte| !matches!((std::mem::replace(&mut last, byte), byte), (_, b'%' | b'\\') | (b'/', b'/' | b'.')))
}

/// As RFC 3986 resolves `.` and `..`, which may be percent-encoded.
pub(super) fn without_dots(path: &str) -> String {
    let (mut kept, mut ends_in_dots) = (Vec::new(), false);
    for segment in path[1..].split('/') {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        ends_in_dots = [".", ".."].contains(&&*decoded);
        match &*decoded {
            "." => {}
            ".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    format!("/{}", kept.join("/"))
}

pub(super) fn decoded(path: &str) -> Vec<Cow<'_, str>> {
    path[1..].split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect()
}

/// As read by a guest that decodes it first, takes a backslash for a slash, and merges slashes.
pub(super) fn loosely(path: &str) -> String {
    let mut characters: Vec<_> = percent_decode_str(path).decode_utf8_lossy().replace('\\', "/").chars().collect();
    characters.dedup_by(|a, b| [*a, *b] == ['/'; 2]);
    without_dots(&String::from_iter(characters))
}

/// Gives a request another path and query.
pub(super) fn replace<B>(request: &mut Request<B>, target: String) -> Result<(), StatusCode> {
    let mut parts = std::mem::take(request.uri_mut()).into_parts();
    parts.path_and_query = Some(PathAndQuery::try_from(target).map_err(|_| StatusCode::BAD_REQUEST)?);
    *request.uri_mut() = Uri::from_parts(parts).map_err(|_| StatusCode::BAD_REQUEST)?;
    Ok(())
}
