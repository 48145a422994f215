//! Serving one connection until it ends, is cut or passes its deadline.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::rt::Executor;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};
use tokio_rustls::server::TlsStream;

use super::activity::Activity;
use super::deadline::NextStep;
use super::socket::Socket;
use super::{BoxError, RequestBody, Target, limits, response};
use crate::triggers::http::origin::Peer;

pub(super) async fn serve(stream: TcpStream, ip: IpAddr, activity: Arc<Activity>, target: Target) {
    // This fails only for a client that has already gone, which the first read finds too.
    _ = stream.set_nodelay(true);
    let (socket, identity) = (Socket::new(stream, activity.clone()), target.read().identity());
    let link = Link { peer: Peer::new(ip, identity.is_some()), activity, target };
    match identity {
        Some(identity) => Box::pin(link.serve_secure(async { identity.acceptor().await.accept(socket).await })).await,
        None => {
            let Some((mut socket, preface)) = link.serve_http1(socket).await else { return };
            socket.replay(preface);
            Box::pin(link.serve_http2(socket)).await;
        }
    }
}

/// What the requests of one connection share.
struct Link {
    peer: Peer,
    activity: Arc<Activity>,
    target: Target,
}

impl Link {
    /// The handshake counts towards the time for the first head.
    async fn serve_secure(&self, handshake: impl Future<Output = io::Result<TlsStream<Socket>>>) {
        let Some(Ok(stream)) = drive(pin!(handshake), &self.activity, |_| {}).await else { return };
        if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
            self.serve_http2(stream).await;
        } else {
            self.serve_http1(stream).await;
        }
    }

    /// If the client turns out to speak HTTP/2, returns the stream and what has been read of it.
    async fn serve_http1<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> Option<(S, Bytes)> {
        // Hyper's own head limit sets a timer for each request, and cannot tell a slow head from an idle connection.
        let mut connection = http1::Builder::new()
            .header_read_timeout(None)
            .max_header_size(limits::HEAD_BYTES as usize)
            .serve_connection(TokioIo::new(stream), service_fn(|request| self.respond(request)));
        // Any other error is the client's doing, or a failed body, which its handler reports.
        drive(Pin::new(&mut connection), &self.activity, |_| {})
            .await?
            .err()
            .filter(hyper::Error::is_parse_version_h2)?;
        let http1::Parts { io, read_buf, .. } = connection.into_parts();
        Some((io.into_inner(), read_buf))
    }

    async fn serve_http2(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        if !self.activity.switch_to_http2() {
            return;
        }
        let connection = http2::Builder::new(Streams(self.activity.clone()))
            .max_header_list_size(limits::HEAD_BYTES)
            .max_concurrent_streams(limits::STREAMS)
            .max_pending_accept_reset_streams(limits::UNSEEN_RESETS)
            .initial_stream_window_size(limits::STREAM_WINDOW)
            // With less, the unread bodies of queued requests could starve the request that they wait for.
            .initial_connection_window_size(limits::STREAM_WINDOW * limits::STREAMS)
            .serve_connection(TokioIo::new(stream), service_fn(|request| self.respond(request)));
        drive(pin!(connection), &self.activity, http2::Connection::graceful_shutdown).await;
    }

    fn respond(
        &self,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<impl Body<Data = response::Chunk, Error = BoxError> + use<>>, Infallible>>
    + use<> {
        let (admitted, in_flight) = self.target.read().admit(&mut request, &self.peer);
        let (exchange, client) = self.activity.begin(in_flight);
        // Hyper keeps room for this future in every connection, idle or not, so the large part is boxed.
        let response = Box::pin(admitted.answer(request.map(|body| RequestBody::new(body, &client)), client));
        async move {
            let mut response = response.await;
            if exchange.is_last() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response.map(|body| response::body(body, exchange)))
        }
    }
}

/// Polls hyper or a handshake until it is done, or else returns `None` when the connection's time is up.
async fn drive<C: Future>(
    mut connection: Pin<&mut C>,
    activity: &Activity,
    go_away: fn(Pin<&mut C>),
) -> Option<C::Output> {
    let mut timer = pin!(sleep(limits::HEAD));
    poll_fn(|cx| {
        activity.task.register(cx.waker());
        loop {
            if let Poll::Ready(ended) = connection.as_mut().poll(cx) {
                return Poll::Ready(Some(ended));
            }
            match activity.next_step() {
                NextStep::Cut => return Poll::Ready(None),
                NextStep::GoAway => go_away(connection.as_mut()),
                NextStep::Serve => return poll_until(None, timer.as_mut(), cx).map(|()| None),
                NextStep::CutAt(deadline) => return poll_until(Some(deadline), timer.as_mut(), cx).map(|()| None),
                NextStep::CloseAt(deadline) => {
                    ready!(poll_until(Some(deadline), timer.as_mut(), cx));
                    activity.close();
                }
            }
        }
    })
    .await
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
