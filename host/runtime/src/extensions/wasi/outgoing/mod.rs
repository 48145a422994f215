//! Outgoing `wasi:http`, under `allow.http`.

mod client;
mod failure;
mod target;

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use http::{HeaderName, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy::connect::capture_connection;
use wasmtime_wasi_http::p2::bindings::http::types as p2;
use wasmtime_wasi_http::p3::bindings::http::types as p3;
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error, RequestOptions, WasiBody, WasiHttpHooks};

pub(super) use client::Client;
pub(super) use target::{shadow_p2, shadow_p3};

use super::Policy;
use super::holdings::BUFFER;
use crate::body;
use crate::telemetry::Trace;

type Transfer = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// Counts a request as in flight, until its response's body is dropped.
type Ticket = Arc<()>;

/// One instance's requests.
pub(super) struct Outgoing {
    /// What a request joins, unless it has a `traceparent` of its own.
    pub trace: Trace,
    policy: Arc<Policy>,
    tickets: Option<Ticket>,
}

impl Outgoing {
    pub fn new(policy: &Arc<Policy>) -> Self {
        Self { trace: Trace::default(), policy: policy.clone(), tickets: None }
    }

    pub fn in_flight(&self) -> usize {
        self.tickets.as_ref().map_or(0, |tickets| Arc::strong_count(tickets) - 1)
    }

    /// The origin of a request that is granted.
    fn check(&self, uri: &Uri) -> Result<String, Error> {
        let (scheme, port) = client::scheme_and_port(uri);
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(Error::HttpRequestUriInvalid)?;
        let origin = match uri.port_u16() {
            Some(port) => format!("{scheme}://{host}:{port}"),
            None => format!("{scheme}://{host}"),
        };
        if !self.policy.network.may_request(scheme, host, port, None) {
            self.policy.deny(&format!("a request to {origin}"), "allow.http", &origin);
            return Err(Error::HttpRequestDenied);
        }
        Ok(origin)
    }
}

impl WasiHttpHooks for Outgoing {
    fn send_request(
        &mut self,
        mut request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Transfer,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Transfer), Error>> + Send> {
        let origin = match self.check(request.uri()) {
            Ok(origin) => origin,
            Err(error) => return Box::new(async { Err(error) }),
        };
        self.trace.put_in(request.headers_mut(), false);
        let (policy, ticket) = (self.policy.clone(), self.tickets.get_or_insert_default().clone());
        let options = options.unwrap_or_default();
        Box::new(async move {
            let mut connection = capture_connection(&mut request);
            let timeouts = async {
                let connected = async { drop(connection.wait_for_connection_metadata().await) };
                if tokio::time::timeout(options.connect_timeout.unwrap_or(Duration::MAX), connected).await.is_err() {
                    return Error::ConnectionTimeout;
                }
                tokio::time::sleep(options.first_byte_timeout.unwrap_or(Duration::MAX)).await;
                Error::ConnectionReadTimeout
            };
            let response = tokio::select! {
                biased;
                sent = client::send(policy.client.get_or_init(|| client::new(&policy)), request) => {
                    sent.map_err(|error| failure::of_request(&error, &origin, &policy))?
                }
                timed_out = timeouts => return Err(timed_out),
            };
            let response = response.map(|body| response_body(body, options.between_bytes_timeout, ticket));
            // The pool drives the connection.
            Ok((response, Box::new(async { Ok(()) }) as Transfer))
        })
    }

    /// The client adds it, and only for HTTP/1: some servers refuse it beside `:authority`.
    fn set_host_header(&mut self) -> bool {
        false
    }

    /// As the default, which allocates for every header of every request.
    fn is_forbidden_header(&mut self, name: &HeaderName) -> bool {
        static FORBIDDEN: [HeaderName; 9] = DEFAULT_FORBIDDEN_HEADERS;
        FORBIDDEN.contains(name)
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        BUFFER
    }

    fn p3_outgoing_body_chunk_size(&mut self) -> usize {
        BUFFER
    }

    // The defaults of these two log a line, at a rate that a guest or a client would choose.
    fn p2_error_from_hyper(&mut self, _: &hyper::Error) -> p2::ErrorCode {
        p2::ErrorCode::HttpProtocolError
    }

    fn p3_error_from_hyper(&mut self, _: &hyper::Error) -> p3::ErrorCode {
        p3::ErrorCode::HttpProtocolError
    }
}

/// Applies the guest's `between-bytes-timeout`, and holds the ticket.
fn response_body(body: Incoming, timeout: Option<Duration>, ticket: Ticket) -> WasiBody {
    // The timer runs only while the guest waits, so that a slow reader does not time itself out.
    let mut timer = None;
    let body = body::wrap(body, move |body, cx| {
        let _held = &ticket;
        if let Poll::Ready(frame) = body.poll_frame(cx) {
            timer = None;
            return Poll::Ready(frame).map_err(|_| Error::HttpResponseIncomplete);
        }
        let Some(timeout) = timeout else { return Poll::Pending };
        ready!(timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout))).as_mut().poll(cx));
        Poll::Ready(Some(Err(Error::ConnectionReadTimeout)))
    });
    body.boxed_unsync()
}
