use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, Full, StreamBody};

use crate::{Error, Result, ensure};

/// The body of a request or a response, coming or going. One that came can be sent on as it arrives.
pub struct Body(Pin<Box<dyn http_body::Body<Data = Bytes, Error = Error>>>);

impl Body {
    /// Wraps any body of the `http-body` crate, such as a framework's.
    pub fn new(body: impl http_body::Body<Data = Bytes, Error: Into<Error>> + 'static) -> Self {
        Body(Box::pin(body.map_err(Into::into)))
    }

    /// No body.
    pub fn empty() -> Self {
        Bytes::new().into()
    }

    /// Sends each chunk as it comes. After an error the peer sees the body cut off, not ended.
    pub fn stream<T: Into<Bytes>>(chunks: impl Stream<Item = Result<T>> + 'static) -> Self {
        Self::new(StreamBody::new(chunks.map_ok(|chunk| Frame::data(chunk.into()))))
    }

    /// The next chunk, or `None` at the end. Trailers are skipped.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        while let Some(frame) = self.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// All of it, or an error as soon as it passes `limit` bytes.
    pub async fn bytes(mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            ensure!(bytes.len() as u64 + chunk.len() as u64 <= limit, "the body is over {limit} bytes");
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// As [`bytes`](Self::bytes), and it must be UTF-8.
    pub async fn text(self, limit: u64) -> Result<String> {
        Ok(String::from_utf8(self.bytes(limit).await?)?)
    }

    pub(super) fn length(&self) -> Option<u64> {
        self.0.size_hint().exact()
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.0.as_mut().poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish()
    }
}

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self::empty()
    }
}

macro_rules! from_whole {
    ($($whole:ty),*) => {$(
        impl From<$whole> for Body {
            fn from(whole: $whole) -> Self {
                Self::new(Full::new(Bytes::from(whole)))
            }
        }
    )*};
}

from_whole!(Bytes, Vec<u8>, String, &'static str, &'static [u8]);
