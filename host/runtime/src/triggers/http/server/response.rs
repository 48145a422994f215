//! The body of a response, which keeps its request in flight.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http_body::{Frame, SizeHint};

use super::activity::Exchange;
use super::{Body, BoxError};

pub(super) struct ResponseBody {
    body: Body,
    exchange: Arc<Exchange>,
}

impl ResponseBody {
    pub(super) fn new(body: Body, exchange: Exchange) -> Self {
        Self { body, exchange: Arc::new(exchange) }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Chunk;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, BoxError>>> {
        let Self { body, exchange } = self.get_mut();
        Pin::new(body).poll_frame(cx).map_ok(|frame| frame.map_data(|bytes| Chunk::new(bytes, exchange)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A piece of a body. On HTTP/2 it can wait for the client's window after the body is gone and the socket is flushed,
/// so there it holds the exchange itself.
pub(super) struct Chunk {
    bytes: Bytes,
    exchange: Option<Arc<Exchange>>,
}

impl Chunk {
    fn new(bytes: Bytes, exchange: &Arc<Exchange>) -> Self {
        let exchange = exchange.http2.then(|| exchange.clone()).inspect(|exchange| exchange.chunk_queued());
        Self { bytes, exchange }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if let Some(exchange) = &self.exchange {
            exchange.chunk_moved();
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(exchange) = &self.exchange {
            exchange.chunk_gone();
        }
    }
}
