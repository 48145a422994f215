//! Turns a guest's stdout and stderr into whole lines of the log.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::async_trait;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::Policy;
use crate::telemetry::{MAX_LINE, MAX_TEXT};

/// The most that one write takes, which bounds the time until the guest can be made to yield.
const MAX_WRITE: usize = 16 << 10;

/// One stream of one instance. A write never waits: what is over the rate is dropped.
#[derive(Clone)]
pub(super) struct Output(Arc<Mutex<Lines>>);

struct Lines {
    policy: Arc<Policy>,
    instance: u32,
    stream: &'static str,
    unfinished: Vec<u8>,
    /// The lines since the last that began a panic message, whether or not they were logged.
    panic: Option<String>,
}

impl Output {
    pub fn new(policy: &Arc<Policy>, instance: u32, stream: &'static str) -> Self {
        let lines = Lines { policy: policy.clone(), instance, stream, unfinished: Vec::new(), panic: None };
        Self(Arc::new(Mutex::new(lines)))
    }

    /// Logs a last line that has no newline.
    pub fn finish(&self) {
        let mut lines = self.0.lock();
        if !lines.unfinished.is_empty() {
            lines.end_line();
        }
    }

    /// What a Rust or Go guest last wrote as it panicked, beginning with `panic`.
    pub fn panic(&self) -> Option<String> {
        self.0.lock().panic.clone()
    }
}

impl Lines {
    fn write(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = piece.strip_suffix(b"\n");
            self.unfinished.extend_from_slice(line.unwrap_or(piece));
            self.split_while_over(MAX_LINE + self.policy.log.secrets.lookahead());
            if line.is_some() {
                self.unfinished.pop_if(|byte| *byte == b'\r');
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        self.split_while_over(MAX_LINE);
        self.emit(self.unfinished.len());
    }

    fn split_while_over(&mut self, length: usize) {
        while self.unfinished.len() > length {
            self.emit(self.policy.log.secrets.cut(&self.unfinished, MAX_LINE));
        }
    }

    fn emit(&mut self, length: usize) {
        let Self { policy, instance, stream, unfinished, panic } = self;
        let text = String::from_utf8_lossy(&unfinished[..length]);
        if *stream == "stderr" {
            follow_panic(panic, &text);
        }
        if policy.log.admit_output(text.len(), 1) {
            let text = policy.log.secrets.redact(&text);
            policy.log.keep(&text);
            tracing::info!(target: "guest", component = policy.log.name, instance = *instance, stream = *stream, "{text}");
        }
        unfinished.drain(..length);
    }
}

fn follow_panic(panic: &mut Option<String>, line: &str) {
    if let Some(start) = line.find("panicked at ").or(line.starts_with("panic: ").then_some(0)) {
        *panic = Some(line[start..].to_owned());
    } else if let Some(text) = panic
        && text.len() < MAX_TEXT
        && !line.is_empty()
        && !line.starts_with("note: run with `RUST_BACKTRACE")
    {
        text.push(if text.ends_with(':') { ' ' } else { '\n' });
        text.push_str(line);
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Output {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > MAX_WRITE {
            return Err(StreamError::trap("wrote more output than `check-write` permitted"));
        }
        self.0.lock().write(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let taken = bytes.len().min(MAX_WRITE);
        self.0.lock().write(&bytes[..taken]);
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
