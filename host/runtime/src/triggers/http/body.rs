//! A request's two bodies, as they pass between the connection and the guest.

use std::error::Error;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

use super::server::RequestBody;
use super::watchdog::Progress;

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

fn length(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len)
}

pub(super) struct Upload {
    body: RequestBody,
    progress: Arc<Progress>,
}

impl Upload {
    pub fn new(body: RequestBody, progress: Arc<Progress>) -> Self {
        Self { body, progress }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<HttpError> {
        self.progress.upload.register(cx.waker());
        if self.progress.is_client_cut() {
            return Poll::Ready(Some(Err(HttpError::ConnectionReadTimeout)));
        }
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        match &polled {
            Poll::Pending => self.progress.uploaded(0, true),
            Poll::Ready(Some(Ok(frame))) => self.progress.uploaded(length(frame), !self.body.is_end_stream()),
            Poll::Ready(_) => self.progress.uploaded(0, false),
        }
        polled.map_err(|_| HttpError::ConnectionTerminated)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.progress.uploaded(0, false);
    }
}

/// Ends cleanly only if the guest finished it.
pub(super) struct Download {
    body: WasiBody,
    progress: Arc<Progress>,
    /// Dropped with the body, for whoever waits for that.
    _alive: Option<oneshot::Sender<()>>,
}

impl Download {
    pub fn new(body: WasiBody, progress: Arc<Progress>, alive: Option<oneshot::Sender<()>>) -> Self {
        progress.downloaded(0);
        Self { body, progress, _alive: alive }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Self::Error> {
        let Self { body, progress, .. } = &mut *self;
        let mut polled = Pin::new(&mut *body).poll_frame(cx);
        if polled.is_pending() {
            progress.download.register(cx.waker());
            // Nothing more can come, so it is unfinished, unless only Tokio's budget kept it from being ready.
            if progress.has_returned() {
                polled = pin!(unconstrained(body.frame())).poll(cx);
                if polled.is_pending() {
                    return Poll::Ready(Some(Err("the handler returned without finishing its response".into())));
                }
            }
        }
        match &polled {
            Poll::Ready(Some(Ok(frame))) => progress.downloaded(length(frame)),
            _ => progress.download_caught_up(),
        }
        polled.map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.progress.download_caught_up();
    }
}
