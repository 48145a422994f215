//! The body of a request, which gives up on a client that stalls.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::activity::{Activity, Client};
use super::{BoxError, limits};

/// It fails with a [`hyper::Error`], or with an [`io::Error`] if its client stalls or is cut.
pub(crate) struct RequestBody {
    /// Dropped when the wait times out, which lets hyper end the stream or stop reading the connection.
    incoming: Option<Incoming>,
    // Not a `Client`: a guest that never drops the body must not hold up a drain.
    activity: Arc<Activity>,
    stream: Option<CancellationToken>,
    timeout: Option<BoxFuture<'static, io::Error>>,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, client: &Client) -> Self {
        let (activity, stream) = (client.activity.clone(), client.stream.clone());
        Self { incoming: Some(incoming), activity, stream, timeout: None }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { incoming, activity, stream, timeout } = self.get_mut();
        let Some(body) = incoming else {
            return Poll::Ready(Some(Err("the rest of the body was given up".into())));
        };
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) {
            *timeout = None;
            if let Some(Ok(_)) = frame {
                activity.body_arrived();
            }
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        let error = ready!(timeout.get_or_insert_with(|| stalled_or_cut(stream.clone()).boxed()).poll_unpin(cx));
        *incoming = None;
        Poll::Ready(Some(Err(error.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

async fn stalled_or_cut(stream: Option<CancellationToken>) -> io::Error {
    // On HTTP/1.1 the body fails by itself when its connection is cut.
    match timeout(limits::STALL, stream.unwrap_or_default().cancelled()).await {
        Ok(()) => io::Error::new(ErrorKind::ConnectionAborted, "the client was cut off"),
        Err(_) => io::Error::new(ErrorKind::TimedOut, "the client stopped sending its body"),
    }
}
