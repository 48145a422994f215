//! From a request to an instance, and from whatever happens there to a status.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use cotillion_lifecycle::Traffic;
use cotillion_lifecycle::pool::{Kind, Refusal};
use futures::FutureExt;
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER};
use http::uri::Authority;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use tokio::sync::oneshot;

use super::Handler;
use super::exchange::{self, Exchange};
use super::server::{Body, Client, RequestBody};
use super::watchdog::RequestWatchdog;
use crate::component::{Target, Unanswered, enter, run};
use crate::instance::{CallContext, Deadline, Definition, Lease, Subject};
use crate::telemetry::{Log, Span, SpanKind, Trace};

/// A version that has a port open.
pub(super) struct Owner {
    pub handler: Arc<Handler>,
    pub definition: Arc<Definition>,
    /// Each request counts in this until its response is written out and its [`Client`] is dropped.
    pub traffic: Traffic,
}

impl Owner {
    /// This is polled in the task of the connection, or of the stream on HTTP/2. It is dropped if the client hangs up.
    pub async fn handle(self: Arc<Self>, mut request: Request<RequestBody>, client: Client) -> Response<Body> {
        let (began, span) = (Instant::now(), begin_span(&self.definition.log, &mut request));
        let response = serve(&self.definition, request, client, span.trace()).await.unwrap_or_else(plain);
        self.definition.log.counters.count_request(response.status(), began.elapsed());
        span.set("http.response.status_code", || i64::from(response.status().as_u16()));
        if response.status().is_server_error() {
            span.fail("");
        }
        response
    }
}

/// A request goes to whichever version is serving, unless a reload has left the component with no handler.
async fn lease(owner: &Definition, call: &mut CallContext) -> Result<(Lease, exchange::HandlerExport), Unanswered> {
    for target in [Target::Component(owner), Target::Version(owner, None)] {
        let lease = enter(target, call).await?;
        if let Some(export) = lease.instance.definition.get().map(|handler: &Handler| handler.export) {
            return Ok((lease, export));
        }
    }
    Err(Unanswered::refused(owner, Refusal::Down))
}

async fn serve(
    owner: &Definition,
    mut request: Request<RequestBody>,
    client: Client,
    trace: Trace,
) -> Result<Response<Body>, StatusCode> {
    let authority = authority(&mut request, owner).ok_or(StatusCode::BAD_REQUEST)?;
    let line = Arc::new(RequestLine(request.method().clone(), request.uri().clone()));
    let fail = |status: StatusCode, why: &dyn fmt::Display| {
        owner.log.warn(&format!("a request got {}: {why} ({line})", status.as_u16()));
        status
    };
    let mut call = CallContext::new(Kind::Call, "a request", Deadline::None, trace);
    let (lease, export) = lease(owner, &mut call).await.map_err(|why| fail(StatusCode::SERVICE_UNAVAILABLE, &why))?;
    let limit = lease.instance.definition.settings().limits.call;
    let (watchdog, progress) = RequestWatchdog::new(call.began, limit, client);
    (call.deadline, call.subject) = (Deadline::Watched(Arc::new(watchdog)), Subject::Other(line.clone()));
    call.scope = Some(Arc::default());
    let (respond, mut head) = oneshot::channel();
    let exchange = Exchange { request, authority, progress: progress.clone(), respond };
    let mut handling = run(lease, call, exchange::job(export, exchange));
    // A handler that is still at work once it has given the head, or is late with that, goes on in a task of its own.
    let response = poll_fn(|cx| match handling.poll_unpin(cx) {
        Poll::Pending if !progress.is_late() => head.poll_unpin(cx).map(Result::ok),
        _ => Poll::Ready(head.try_recv().ok()),
    });
    response.await.ok_or_else(|| match progress.is_late() {
        true => fail(StatusCode::GATEWAY_TIMEOUT, &"there was no response within `limits.call`"),
        false => fail(StatusCode::INTERNAL_SERVER_ERROR, &"the handler failed"),
    })
}

/// It shows no query, which may hold a credential.
struct RequestLine(Method, Uri);

impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.200}", self.0, self.1.path())
    }
}

/// HTTP/1.0 need not name a host, but `wasi:http` must have one.
fn authority<B>(request: &mut Request<B>, owner: &Definition) -> Option<Authority> {
    if let Some(authority) = request.uri().authority() {
        return Some(authority.clone());
    }
    if request.version() == http::Version::HTTP_10 && !request.headers().contains_key(HOST) {
        request.headers_mut().insert(HOST, owner.settings().listen?.to_string().try_into().ok()?);
    }
    request.headers().get(HOST)?.as_bytes().try_into().ok()
}

fn begin_span<B>(log: &Log, request: &mut Request<B>) -> Span {
    let parent = if log.is_traced { Trace::from_headers(request.headers()) } else { Trace::default() };
    let span = Span::begin(log, &parent, SpanKind::Server, || format!("{} {}", request.method(), log.name));
    span.set("http.request.method", || request.method().to_string());
    span.set("url.path", || request.uri().path().to_owned());
    span.set("url.scheme", || "http");
    span.trace().put_in(request.headers_mut(), true);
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
