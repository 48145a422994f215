//! Wrapping an HTTP body.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Buf;
use http_body::{Body, Frame, SizeHint};

pub(crate) type Polled<D, E> = Poll<Option<Result<Frame<D>, E>>>;

/// Gives the frames that `poll` gets from `body`. Unlike `map_frame`, it sees the waits too, and keeps the size hint.
pub(crate) fn wrap<B, F, D, E>(body: B, poll: F) -> Wrapped<B, F>
where
    F: FnMut(Pin<&mut B>, &mut Context<'_>) -> Polled<D, E>,
{
    Wrapped { body, poll }
}

pub(crate) struct Wrapped<B, F> {
    body: B,
    poll: F,
}

impl<B: Body + Unpin, F, D: Buf, E> Body for Wrapped<B, F>
where
    F: FnMut(Pin<&mut B>, &mut Context<'_>) -> Polled<D, E> + Unpin,
{
    type Data = D;
    type Error = E;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<D, E> {
        let Self { body, poll } = self.get_mut();
        poll(Pin::new(body), cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
