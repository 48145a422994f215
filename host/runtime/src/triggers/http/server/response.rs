//! The body of a response, which keeps its request in flight.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use http_body::Body;

use super::BoxError;
use super::activity::Exchange;

pub(super) fn body(body: super::Body, exchange: Exchange) -> impl Body<Data = Chunk, Error = BoxError> {
    let exchange = Arc::new(exchange);
    crate::body::wrap(body, move |body, cx| {
        body.poll_frame(cx).map_ok(|frame| frame.map_data(|bytes| Chunk::new(bytes, &exchange)))
    })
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
