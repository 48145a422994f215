//! A connection's socket, which reports what passes through it and closes with care.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::activity::Activity;

pub(super) struct Socket {
    stream: TcpStream,
    activity: Arc<Activity>,
    replay: Bytes,
    output: Output,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Flowing,
    Blocked,
    Ended,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, activity: Arc<Activity>) -> Self {
        Self { stream, activity, replay: Bytes::new(), output: Output::Flowing }
    }

    /// Has the next reads give these bytes again.
    pub(super) fn replay(&mut self, bytes: Bytes) {
        self.replay = bytes;
    }

    fn report(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_pending() != (self.output == Output::Blocked) {
            self.activity.set_blocked(written.is_pending());
            self.output = if written.is_pending() { Output::Blocked } else { Output::Flowing };
        }
        written
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if !self.replay.is_empty() {
            let count = self.replay.len().min(buffer.remaining());
            buffer.put_slice(&self.replay.split_to(count));
            return Poll::Ready(Ok(()));
        }
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.activity.bytes_arrived();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.report(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.report(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.activity.flushed();
        Poll::Ready(Ok(()))
    }

    /// Discards input until the client closes too. Closing a socket with unread input resets it, which can destroy
    /// the last response on its way: typically the refusal of an upload.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.output != Output::Ended {
            ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?;
            self.output = Output::Ended;
            self.activity.end_output();
        }
        let mut scrap = [MaybeUninit::uninit(); 16 * 1024];
        loop {
            let mut scrap = ReadBuf::uninit(&mut scrap);
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut scrap))?;
            if scrap.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // To an HTTP/1.0 client a clean close is the end of the body, so only a reset shows that some is missing.
        if self.activity.end_output() {
            _ = self.stream.set_zero_linger();
        }
    }
}
