//! A request's two bodies, as they pass between the connection and the guest.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use scopeguard::guard;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use wasmtime_wasi_http::{Error, WasiBody};

use super::server::{self, RequestBody};
use super::watchdog::Progress;
use crate::body::wrap;

pub(super) fn upload(
    body: RequestBody,
    limit: u64,
    progress: Arc<Progress>,
) -> impl Body<Data = Bytes, Error = Error> + Unpin {
    let progress = guard(progress, |progress| progress.uploaded(0, false));
    let mut received = 0;
    wrap(body, move |mut body, cx| {
        progress.upload.register(cx.waker());
        if progress.is_client_cut() {
            return Poll::Ready(Some(Err(Error::ConnectionReadTimeout)));
        }
        let polled = body.as_mut().poll_frame(cx);
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            received += length(frame) as u64;
        }
        match &polled {
            _ if received > limit => {
                progress.refuse_upload();
                return Poll::Ready(Some(Err(Error::HttpRequestBodySize(Some(received)))));
            }
            Poll::Pending => progress.uploaded(0, true),
            Poll::Ready(Some(Ok(frame))) => progress.uploaded(length(frame), !body.is_end_stream()),
            Poll::Ready(_) => progress.uploaded(0, false),
        }
        polled.map_err(|_| Error::ConnectionTerminated)
    })
}

/// The body ends cleanly only if the guest finished it.
///
/// `alive` is dropped with it, for whoever waits for that. If the guest is late, it gets the rest of the body instead.
pub(super) fn download(
    body: WasiBody,
    progress: Arc<Progress>,
    mut alive: Option<oneshot::Sender<WasiBody>>,
) -> server::Body {
    progress.downloaded(0);
    let progress = guard(progress, |progress| progress.download_caught_up());
    let body = wrap(body, move |mut body, cx| {
        let mut polled = body.as_mut().poll_frame(cx);
        if polled.is_pending() {
            progress.download.register(cx.waker());
            // Nothing more can come in time, so it is unfinished, unless only Tokio's budget kept it from being ready.
            if progress.has_returned() || progress.is_late() {
                polled = pin!(unconstrained(body.frame())).poll(cx);
                if polled.is_pending() {
                    _ = alive.take().map(|alive| alive.send(std::mem::take(&mut *body)));
                    return Poll::Ready(Some(Err("the handler did not finish its response".into())));
                }
            }
        }
        match &polled {
            Poll::Ready(Some(Ok(frame))) => progress.downloaded(length(frame)),
            _ => progress.download_caught_up(),
        }
        polled.map_err(Into::into)
    });
    body.boxed_unsync()
}

/// Lets a guest that has given its head add what it has at hand, so that a small response takes one write and not two.
pub(super) async fn gather(mut body: server::Body) -> server::Body {
    let mut frames = Vec::new();
    while let [] | [Ok(_)] = frames[..] {
        // Tokio wakes a task that has yielded once the others have run, the guest's among them.
        let idle = yield_now().then(|()| yield_now());
        tokio::select! {
            biased;
            frame = body.frame() => match frame {
                Some(frame) => frames.push(frame),
                None => return StreamBody::new(stream::iter(frames)).boxed_unsync(),
            },
            () = idle => break,
        }
    }
    StreamBody::new(stream::iter(frames).chain(BodyStream::new(body))).boxed_unsync()
}

fn length(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len)
}
