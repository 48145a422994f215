//! A listener's access log. It has no query and no header, where credentials would be.

use std::time::Instant;

use http::{HeaderValue, Method, Request, Response, Uri, Version};
use http_body_util::BodyExt;

use super::server::Body;
use crate::body::wrap;

/// As nginx logs a request whose client hung up before there was a response.
const HUNG_UP: u16 = 499;

/// One request, which is logged when this is dropped.
pub(super) struct Access {
    listener: String,
    line: (Method, Uri, Version),
    pub client: HeaderValue,
    pub host: String,
    /// The component or member that it was routed to.
    pub to: String,
    status: u16,
    bytes: u64,
    began: Instant,
}

impl Access {
    pub fn begin<B>(listener: &str, request: &Request<B>, client: HeaderValue) -> Box<Self> {
        let (line, (host, to)) =
            ((request.method().clone(), request.uri().clone(), request.version()), Default::default());
        Box::new(Self {
            listener: listener.to_owned(),
            line,
            client,
            host,
            to,
            status: HUNG_UP,
            bytes: 0,
            began: Instant::now(),
        })
    }

    /// It ends with the response's body.
    pub fn attach(mut self: Box<Self>, response: Response<Body>) -> Response<Body> {
        self.status = response.status().as_u16();
        response.map(|body| {
            let counted = wrap(body, move |body, cx| {
                let this = &mut *self;
                http_body::Body::poll_frame(body, cx).map_ok(|frame| {
                    this.bytes += frame.data_ref().map_or(0, |data| data.len() as u64);
                    frame
                })
            });
            counted.boxed_unsync()
        })
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        let Self { listener, line: (method, uri, version), client, host, to, status, bytes, began } = &*self;
        let (method, path) = (format!("{:.32}", method.as_str()), format!("{:.1000}", uri.path()));
        tracing::info!(
            target: "cotillion::access",
            component = listener,
            client = client.to_str().unwrap_or_default(),
            protocol = ?version,
            method,
            host = format!("{host:.255}"),
            path,
            status = u64::from(*status),
            bytes,
            durationMs = began.elapsed().as_millis() as u64,
            to,
            "request",
        );
    }
}
