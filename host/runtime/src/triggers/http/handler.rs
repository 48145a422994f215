//! From a request to an instance, and from whatever happens there to a status.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use cotillion_lifecycle::pool::{Kind, Refusal};
use futures::FutureExt;
use http::header::{CONTENT_TYPE, COOKIE, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use tokio::sync::oneshot;

use super::body::gather;
use super::exchange::{self, Exchange};
use super::origin::Origin;
use super::server::{Body, Client, RequestBody};
use super::watchdog::RequestWatchdog;
use super::{Handler, rules};
use crate::component::{Target, Unanswered, enter, run};
use crate::instance::{CallContext, Deadline, Definition, Lease, Subject};
use crate::sets;
use crate::telemetry::{Log, Span, SpanKind, Trace};

/// Whom a request is for.
pub(super) struct Upstream {
    /// A version of a component or of a set. Once a member has the request, it is that member's.
    pub definition: Arc<Definition>,
    pub member: Option<String>,
    /// Otherwise it is a member that shares its origin with others.
    pub has_own_origin: bool,
    pub max_body: Option<u64>,
}

impl Upstream {
    pub fn name(&self) -> String {
        self.member.iter().fold(self.definition.name().to_owned(), |set, member| format!("{set}/{member}"))
    }

    pub async fn answer(mut self, mut request: Request<RequestBody>, origin: Origin, client: Client) -> Response<Body> {
        let (began, span) = (Instant::now(), begin_span(&self.definition.log, &mut request, &origin));
        if self.member.is_some() && !self.has_own_origin {
            request.headers_mut().remove(COOKIE);
        }
        let mut response = self.serve(request, origin, client, span.trace()).await.unwrap_or_else(plain);
        if self.member.is_some() {
            rules::confine(response.headers_mut(), self.has_own_origin);
        }
        self.definition.log.counters.count_request(response.status(), began.elapsed());
        span.set("http.response.status_code", || i64::from(response.status().as_u16()));
        if response.status().is_server_error() {
            span.fail("");
        }
        response
    }

    /// Returns a lease on an instance, and for a member one on its set.
    ///
    /// A request goes to whichever version is serving, unless a reload has left the component with no handler.
    async fn lease(&mut self, call: &mut CallContext) -> Result<(Lease, Option<Lease>), Unanswered> {
        if let Some(name) = &self.member {
            let (set, member, lease) =
                Box::pin(sets::enter(&self.definition, name, call)).await.map_err(|(_, why)| why)?;
            self.definition = member;
            return Ok((lease, Some(set)));
        }
        for target in [Target::Component(&self.definition), Target::Version(&self.definition, None)] {
            let lease = enter(target, call).await?;
            if lease.instance.definition.get::<Handler>().is_some() {
                return Ok((lease, None));
            }
        }
        Err(Unanswered::refused(&self.definition, Refusal::Down))
    }

    async fn serve(
        &mut self,
        request: Request<RequestBody>,
        origin: Origin,
        client: Client,
        trace: Trace,
    ) -> Result<Response<Body>, StatusCode> {
        let max_body = self.max_body.unwrap_or(u64::MAX);
        if request.body().size_hint().lower() > max_body {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let line = Arc::new(RequestLine(request.method().clone(), request.uri().clone()));
        let mut call = CallContext::new(Kind::Call, "a request", Deadline::None, trace);
        let leased = self.lease(&mut call).await;
        let fail = |status: StatusCode, why: &dyn fmt::Display| {
            self.definition.log.warn(&format!("a request got {}: {why} ({line})", status.as_u16()));
            status
        };
        let (lease, set) = leased.map_err(|why| fail(StatusCode::SERVICE_UNAVAILABLE, &why))?;
        let definition = &lease.instance.definition;
        let export = definition.get::<Handler>().ok_or(StatusCode::NOT_FOUND)?.export;
        let (watchdog, progress) = RequestWatchdog::new(call.began, definition.settings().limits.call, client);
        (call.deadline, call.subject) = (Deadline::Watched(Arc::new(watchdog)), Subject::Other(line.clone()));
        call.scope = Some(Arc::default());
        let (respond, mut head) = oneshot::channel();
        let exchange = Exchange { request, origin, max_body, progress: progress.clone(), respond, _set: set };
        let mut handling = run(lease, call, exchange::job(export, exchange));
        // A handler that is still at work once it has given the head, or is late with that, goes on in a task of its own.
        let response = poll_fn(|cx| match handling.poll_unpin(cx) {
            Poll::Pending if !progress.is_late() => head.poll_unpin(cx).map(|head| (head.ok(), true)),
            _ => Poll::Ready((head.try_recv().ok(), false)),
        });
        let (response, is_at_work) = response.await;
        drop(handling);
        match response {
            _ if self.max_body.is_some() && progress.is_too_large() => Err(StatusCode::PAYLOAD_TOO_LARGE),
            Some(response)
                if response.status().is_informational()
                    || response.status().is_success() && line.0 == Method::CONNECT =>
            {
                Err(fail(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    &format!("the status {} cannot end it", response.status().as_u16()),
                ))
            }
            Some(response) if is_at_work => {
                let (head, body) = response.into_parts();
                Ok(Response::from_parts(head, Box::pin(gather(body)).await))
            }
            Some(response) => Ok(response),
            None if progress.is_late() => {
                Err(fail(StatusCode::GATEWAY_TIMEOUT, &"there was no response within `limits.call`"))
            }
            None => Err(fail(StatusCode::INTERNAL_SERVER_ERROR, &"the handler failed")),
        }
    }
}

/// It shows no query, which may hold a credential.
struct RequestLine(Method, Uri);

impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.200}", self.0, self.1.path())
    }
}

fn begin_span<B>(log: &Log, request: &mut Request<B>, origin: &Origin) -> Span {
    let parent = if log.is_traced { Trace::from_headers(request.headers()) } else { Trace::default() };
    let span = Span::begin(log, &parent, SpanKind::Server, || format!("{} {}", request.method(), log.name));
    span.set("http.request.method", || request.method().to_string());
    span.set("url.path", || request.uri().path().to_owned());
    span.set("url.scheme", || if origin.is_secure { "https" } else { "http" });
    span.trace().put_in(request.headers_mut(), true);
    span
}

/// The cause is for the log alone.
pub(super) fn plain(status: StatusCode) -> Response<Body> {
    let body = Full::new(Bytes::from(format!("{status}\n")));
    let mut response = Response::new(body.map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
