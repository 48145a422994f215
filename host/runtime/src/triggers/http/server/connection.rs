//! Serving one connection until it ends, is cut or passes its deadline.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::rt::Executor;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::activity::Activity;
use super::deadline::Verdict;
use super::socket::Socket;
use super::{BoxError, Owner, RequestBody, Target, limits, response};

pub(super) async fn serve(stream: TcpStream, activity: Arc<Activity>, target: Target) {
    // This fails only for a client that has already gone, which the first read finds too.
    _ = stream.set_nodelay(true);
    let socket = TokioIo::new(Socket::new(stream, activity.clone()));
    let service = service_fn({
        let activity = activity.clone();
        move |request| {
            let owner = target.read().clone();
            respond(request, &activity, owner)
        }
    });
    // Hyper's own head limit sets a timer for each request, and cannot tell a slow head from an idle connection.
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(limits::HEAD_BYTES as usize)
        .serve_connection(socket, service);

    // Any other error is the client's doing, or a failed body, which its handler reports.
    let ended = drive(Pin::new(&mut connection), &activity, |_| {}).await;
    if ended.is_err_and(|error| error.is_parse_version_h2()) && activity.switch_to_http2() {
        let http1::Parts { mut io, read_buf, service, .. } = connection.into_parts();
        io.inner_mut().replay(read_buf);
        let mut connection = Box::pin(
            http2::Builder::new(Streams(activity.clone()))
                .max_header_list_size(limits::HEAD_BYTES)
                .max_concurrent_streams(limits::STREAMS)
                .max_pending_accept_reset_streams(limits::UNSEEN_RESETS)
                .initial_stream_window_size(limits::STREAM_WINDOW)
                // With less, the unread bodies of queued requests could starve the request that they wait for.
                .initial_connection_window_size(limits::STREAM_WINDOW * limits::STREAMS)
                .serve_connection(io, service),
        );
        _ = drive(connection.as_mut(), &activity, http2::Connection::graceful_shutdown).await;
    }
}

/// Polls hyper until it is done or the connection's time is up.
async fn drive<C: Future<Output = hyper::Result<()>>>(
    mut connection: Pin<&mut C>,
    activity: &Activity,
    go_away: fn(Pin<&mut C>),
) -> hyper::Result<()> {
    let mut timer = pin!(sleep(limits::HEAD));
    poll_fn(|cx| {
        activity.task.register(cx.waker());
        loop {
            if let Poll::Ready(ended) = connection.as_mut().poll(cx) {
                return Poll::Ready(ended);
            }
            match activity.verdict() {
                Verdict::Cut => return Poll::Ready(Ok(())),
                Verdict::GoAway => go_away(connection.as_mut()),
                Verdict::Serve => return poll_until(None, timer.as_mut(), cx).map(Ok),
                Verdict::CutAt(deadline) => return poll_until(Some(deadline), timer.as_mut(), cx).map(Ok),
                Verdict::CloseAt(deadline) => {
                    ready!(poll_until(Some(deadline), timer.as_mut(), cx));
                    activity.close();
                }
            }
        }
    })
    .await
}

fn respond(
    request: Request<Incoming>,
    activity: &Arc<Activity>,
    owner: Arc<Owner>,
) -> impl Future<Output = Result<Response<impl Body<Data = response::Chunk, Error = BoxError> + use<>>, Infallible>> + use<>
{
    let (exchange, client) = activity.begin(owner.traffic.begin_request());
    // Hyper keeps room for this future in every connection, idle or not, so the large part is boxed.
    let response = Box::pin(owner.handle(request.map(|body| RequestBody::new(body, &client)), client));
    async move {
        let mut response = response.await;
        if exchange.is_last() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| response::body(body, exchange)))
    }
}

/// Waits for a deadline that every request moves, without moving the timer each time: it rings early instead.
fn poll_until(deadline: Option<Instant>, mut timer: Pin<&mut Sleep>, cx: &mut Context<'_>) -> Poll<()> {
    if let Some(deadline) = deadline.filter(|deadline| *deadline < timer.deadline()) {
        timer.as_mut().reset(deadline);
    }
    loop {
        ready!(timer.as_mut().poll(cx));
        if deadline.is_some_and(|deadline| deadline <= timer.deadline()) {
            return Poll::Ready(());
        }
        // An HTTP/2 stream can stall without waking this task.
        let latest = Instant::now() + limits::STALL;
        timer.as_mut().reset(deadline.map_or(latest, |deadline| deadline.min(latest)));
    }
}

/// Gives each HTTP/2 stream a task, which ends if its client is cut.
#[derive(Clone)]
struct Streams(Arc<Activity>);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        // Hyper calls the service, and then this, before it takes another request.
        let cut = self.0.take_newest_stream().unwrap_or_default();
        tokio::spawn(cut.run_until_cancelled_owned(stream));
    }
}
