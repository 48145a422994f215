//! The body of a response to a guest's request.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::{Sleep, sleep};
use wasmtime_wasi_http::Error;

use super::Ticket;

/// Applies the guest's `between-bytes-timeout`.
pub(super) struct ResponseBody {
    body: Incoming,
    patience: Option<Duration>,
    /// Runs only while the guest waits, so that a slow reader does not time itself out.
    waiting: Option<Pin<Box<Sleep>>>,
    _ticket: Ticket,
}

impl ResponseBody {
    pub fn new(body: Incoming, patience: Option<Duration>, ticket: Ticket) -> Self {
        Self { body, patience, waiting: None, _ticket: ticket }
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) {
            self.waiting = None;
            return Poll::Ready(frame.map(|frame| frame.map_err(|_| Error::HttpResponseIncomplete)));
        }
        let Some(patience) = self.patience else { return Poll::Pending };
        ready!(self.waiting.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        Poll::Ready(Some(Err(Error::ConnectionReadTimeout)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
