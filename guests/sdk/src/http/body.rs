use std::fmt;
use std::io::{self, Read, Write};

use wasip2::http::types::{IncomingBody, IncomingRequest, OutgoingBody};
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::Result;

/// The most that is asked of the host in one read.
const CHUNK: usize = 64 * 1024;

/// The most that WASI writes and flushes in one call.
const SMALL: usize = 4096;

/// A body that is arriving. Stream it with [`Read`], or collect it.
///
/// A body that was cut short gives an error, never a clean end.
#[derive(Debug)]
pub struct Incoming(IncomingState);

#[derive(Debug)]
enum IncomingState {
    /// Opening and closing a body takes four calls to the host, and most requests' are never read.
    Unopened(IncomingRequest),
    /// In this order, because a stream must be dropped before its body.
    Open { stream: InputStream, _body: IncomingBody },
}

impl Incoming {
    pub(super) fn new(body: IncomingBody) -> Self {
        Incoming(IncomingState::Open { stream: body.stream().expect("the stream is taken once"), _body: body })
    }

    pub(super) fn of(request: IncomingRequest) -> Self {
        Incoming(IncomingState::Unopened(request))
    }

    /// The whole body. One of more than `limit` bytes gives [`io::ErrorKind::FileTooLarge`].
    pub fn bytes(mut self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() as u64 <= limit {
            match self.chunk(CHUNK)? {
                chunk if chunk.is_empty() => return Ok(bytes),
                chunk => bytes.extend(chunk),
            }
        }
        Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("the body is over {limit} bytes")))
    }

    /// As [`bytes`](Self::bytes), for UTF-8. Other content gives [`io::ErrorKind::InvalidData`].
    pub fn text(self, limit: u64) -> io::Result<String> {
        String::from_utf8(self.bytes(limit)?).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Up to `most` bytes, or none at the end.
    fn chunk(&mut self, most: usize) -> io::Result<Vec<u8>> {
        loop {
            let stream = match &self.0 {
                IncomingState::Open { stream, .. } => stream,
                IncomingState::Unopened(request) => {
                    *self = Self::new(request.consume().expect("the body is taken once"));
                    continue;
                }
            };
            match stream.blocking_read(most as u64) {
                Ok(chunk) if chunk.is_empty() && most > 0 => {}
                Ok(chunk) => return Ok(chunk),
                Err(StreamError::Closed) => return Ok(Vec::new()),
                Err(error) => return Err(io_error(error)),
            }
        }
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.chunk(buffer.len().min(CHUNK))?.as_slice().read(buffer)
    }
}

/// A body to send: bytes or text (with `into`), an [`Incoming`] to pass on, or a [stream](Body::stream).
pub struct Body(Source);

type Producer = Box<dyn FnOnce(&mut dyn Write) -> Result<()>>;

enum Source {
    Bytes(Vec<u8>),
    Stream(Producer),
}

impl Body {
    /// No body.
    pub fn empty() -> Self {
        Vec::new().into()
    }

    /// A body that `produce` writes after the head has gone. Each write is sent as it is made.
    ///
    /// If `produce` fails the body is cut off, so that the peer can tell. In a response it runs
    /// after the handler has returned, and so may use [`Component::with`](crate::Component::with).
    pub fn stream(produce: impl FnOnce(&mut dyn Write) -> Result<()> + 'static) -> Self {
        Body(Source::Stream(Box::new(produce)))
    }

    pub(super) fn length(&self) -> Option<u64> {
        match &self.0 {
            Source::Bytes(bytes) => Some(bytes.len() as u64),
            Source::Stream(_) => None,
        }
    }

    /// Writes it all and marks it complete. A peer that has stopped listening is not an error.
    pub(super) fn send(self, body: OutgoingBody) -> Result<()> {
        let mut writer = Writer { stream: body.write().expect("the stream is taken once"), closed: false };
        let written = match self.0 {
            Source::Bytes(bytes) => writer.write_and_flush(&bytes).map_err(Into::into),
            Source::Stream(produce) => produce(&mut writer).and_then(|()| Ok(writer.flush()?)),
        };
        if writer.closed {
            return Ok(());
        }
        written?;
        drop(writer);
        Ok(OutgoingBody::finish(body, None)?)
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::empty()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish()
    }
}

macro_rules! from_bytes {
    ($($bytes:ty),*) => {$(
        impl From<$bytes> for Body {
            fn from(bytes: $bytes) -> Self {
                Body(Source::Bytes(bytes.into()))
            }
        }
    )*};
}

from_bytes!(Vec<u8>, &[u8], String, &str);

impl From<Incoming> for Body {
    fn from(incoming: Incoming) -> Self {
        Body::stream(|out| {
            io::copy(&mut io::BufReader::with_capacity(CHUNK, incoming), out)?;
            Ok(())
        })
    }
}

struct Writer {
    stream: OutputStream,
    closed: bool,
}

impl Writer {
    fn write_and_flush(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() <= SMALL {
            return self.note(self.stream.blocking_write_and_flush(bytes));
        }
        self.write_all(bytes)?;
        self.flush()
    }

    fn note<T>(&mut self, result: Result<T, StreamError>) -> io::Result<T> {
        self.closed |= matches!(result, Err(StreamError::Closed));
        result.map_err(io_error)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            let room = self.note(self.stream.check_write())?;
            if room > 0 {
                let length = room.min(bytes.len() as u64) as usize;
                self.note(self.stream.write(&bytes[..length]))?;
                return Ok(length);
            }
            self.stream.subscribe().block();
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.note(self.stream.blocking_flush())
    }
}

fn io_error(error: StreamError) -> io::Error {
    match error {
        StreamError::Closed => io::ErrorKind::BrokenPipe.into(),
        StreamError::LastOperationFailed(error) => io::Error::other(error.to_debug_string()),
    }
}
