//! From a request to an instance, and from whatever happens there to a status.

use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER};
use http::uri::Authority;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use tokio::sync::oneshot;

use super::server::{self, Body, Client, RequestBody};
use super::{Pace, SharedPort, exchange};
use crate::call::{Inline, Unanswered, any_instance};
use crate::instance::{Errand, Purpose};
use crate::trace::{Span, SpanKind, Trace};
use crate::version::{Slot, Version};

pub(super) struct Router {
    pub port: Weak<SharedPort>,
    pub slot: Arc<Slot>,
}

impl server::Handler for Router {
    fn handle(&self, mut request: Request<RequestBody>, client: Client) -> BoxFuture<'static, Response<Body>> {
        let version = self.port.upgrade().and_then(|port| port.target(&self.slot));
        Box::pin(async move {
            let Some(version) = version else { return plain(StatusCode::SERVICE_UNAVAILABLE) };
            let (began, span) = (Instant::now(), begin_span(&version, &mut request));
            let response = serve(&version, request, client, span.trace()).await.unwrap_or_else(plain);
            version.slot.counters.count_request(response.status(), began.elapsed());
            span.set("http.response.status_code", || i64::from(response.status().as_u16()));
            if response.status().is_server_error() {
                span.fail("");
            }
            response
        })
    }
}

async fn serve(
    version: &Version,
    mut request: Request<RequestBody>,
    client: Client,
    trace: Trace,
) -> Result<Response<Body>, StatusCode> {
    let authority = authority(&mut request, version).ok_or(StatusCode::BAD_REQUEST)?;
    let lease =
        any_instance(version, &[], || version.port.as_ref()?.target(&version.slot)).await.map_err(|refusal| {
            version.policy.warn(&format!("a request got 503: {}", Unanswered::refused(version, refusal)));
            StatusCode::SERVICE_UNAVAILABLE
        })?;
    let version = &lease.instance.version;
    let (pace, progress) = Pace::new(version.settings.limits.call, client);
    let (respond, mut head) = oneshot::channel();
    let job = exchange::job(request, authority, progress.clone(), respond);
    let running = version.requests.running.token();
    let mut handling = Inline::new(async move {
        let _running = running;
        let lease = lease;
        lease.instance.execute(&Purpose::Request(pace), Errand::traced(trace), job).await.is_ok()
    });
    // A handler that is still at work once it has given the head goes on in a task of its own.
    let response = tokio::select! {
        biased;
        _ = &mut handling => head.try_recv().ok(),
        response = &mut head => response.ok(),
    };
    response.ok_or(if progress.is_late() { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::INTERNAL_SERVER_ERROR })
}

/// HTTP/1.0 need not name a host, but `wasi:http` must have one.
fn authority<B>(request: &mut Request<B>, version: &Version) -> Option<Authority> {
    if let Some(authority) = request.uri().authority() {
        return Some(authority.clone());
    }
    if request.version() == http::Version::HTTP_10 && !request.headers().contains_key(HOST) {
        request.headers_mut().insert(HOST, version.settings.listen?.to_string().try_into().ok()?);
    }
    request.headers().get(HOST)?.as_bytes().try_into().ok()
}

fn begin_span<B>(version: &Version, request: &mut Request<B>) -> Span {
    let parent = if version.traced { Trace::from_headers(request.headers()) } else { Trace::default() };
    let span = Span::begin(version, &parent, SpanKind::Server, || format!("{} {}", request.method(), version.name()));
    span.set("http.request.method", || request.method().to_string());
    span.set("url.path", || request.uri().path().to_owned());
    span.set("url.scheme", || "http");
    span.trace().put_in(request.headers_mut());
    span
}

/// The cause is for the log alone.
fn plain(status: StatusCode) -> Response<Body> {
    let body = Full::new(Bytes::from(format!("{status}\n")));
    let mut response = Response::new(body.map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
