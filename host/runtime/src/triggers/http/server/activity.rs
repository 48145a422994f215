//! What the parts of one connection tell each other.

use std::sync::Arc;

use cotillion_lifecycle::InFlight;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::deadline::{NextStep, Progress, Protocol, Wait};

/// Shared by a connection's task, its socket and its requests. On HTTP/1.1 these are one task, so nobody waits for
/// the lock.
pub(super) struct Activity {
    pub(super) task: AtomicWaker,
    state: Mutex<State>,
}

struct State {
    progress: Progress,
    /// How many requests have begun.
    begun: u64,
    /// Requests whose responses are complete, but may still be in hyper's buffer.
    unflushed: Vec<Arc<InFlight>>,
    /// What cuts the HTTP/2 stream that has no task yet.
    newest_stream: Option<CancellationToken>,
}

impl Activity {
    pub(super) fn new() -> Self {
        let progress = Progress::new(Instant::now());
        let state = Mutex::new(State { progress, begun: 0, unflushed: Vec::new(), newest_stream: None });
        Self { task: AtomicWaker::new(), state }
    }

    pub(super) fn next_step(&self) -> NextStep {
        self.state.lock().progress.next_step()
    }

    /// `None` while it has a request.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let Progress { requests: 0, wait, .. } = self.state.lock().progress else { return None };
        let (Wait::Head(since) | Wait::Idle(since) | Wait::Linger(since)) = wait;
        Some(since)
    }

    /// Ends the connection once it has no request.
    pub(super) fn close(&self) {
        self.state.lock().progress.closing.get_or_insert_with(Instant::now);
        self.task.wake();
    }

    pub(super) fn begin(self: &Arc<Self>, in_flight: InFlight) -> (Exchange, Client) {
        let mut state = self.state.lock();
        state.begun += 1;
        state.progress.requests += 1;
        let http2 = state.progress.is_http2();
        state.newest_stream = http2.then(CancellationToken::new);
        let in_flight = Arc::new(in_flight);
        let exchange = Exchange { activity: self.clone(), in_flight: Some(in_flight.clone()), http2 };
        let stream = state.newest_stream.clone();
        (exchange, Client { activity: self.clone(), request: state.begun, stream, _in_flight: in_flight })
    }

    pub(super) fn take_newest_stream(&self) -> Option<CancellationToken> {
        self.state.lock().newest_stream.take()
    }

    /// Refuses once a request has been made in HTTP/1.
    pub(super) fn switch_to_http2(&self) -> bool {
        let State { progress, begun: 0, .. } = &mut *self.state.lock() else { return false };
        (progress.protocol, progress.wait) = (Protocol::Http2, Wait::Idle(Instant::now()));
        true
    }

    pub(super) fn bytes_arrived(&self) {
        let progress = &mut self.state.lock().progress;
        if progress.protocol == Protocol::Http1 && matches!(progress.wait, Wait::Idle(_)) {
            progress.wait = Wait::Head(Instant::now());
        }
    }

    /// A handler may go on reading after it has responded, and those bytes are not the next head.
    pub(super) fn body_arrived(&self) {
        let progress = &mut self.state.lock().progress;
        if !matches!(progress.wait, Wait::Linger(_)) {
            progress.wait = Wait::Idle(Instant::now());
        }
    }

    pub(super) fn set_blocked(&self, blocked: bool) {
        self.state.lock().progress.blocked = blocked.then(Instant::now);
    }

    /// Hyper's buffer is empty.
    pub(super) fn flushed(&self) {
        let State { progress, unflushed, .. } = &mut *self.state.lock();
        if !unflushed.is_empty() {
            progress.requests -= unflushed.len();
            progress.wait = Wait::Idle(Instant::now());
            unflushed.clear();
        }
    }

    /// Nothing more will be written. Returns whether that leaves an HTTP/1 response unfinished.
    pub(super) fn end_output(&self) -> bool {
        let State { progress, unflushed, .. } = &mut *self.state.lock();
        let unfinished = progress.requests > 0 && !progress.is_http2();
        (progress.requests, progress.wait) = (0, Wait::Linger(Instant::now()));
        unflushed.clear();
        unfinished
    }
}

/// The sender of one request. The request stays in flight while this lives.
pub(crate) struct Client {
    pub(super) activity: Arc<Activity>,
    pub(super) stream: Option<CancellationToken>,
    request: u64,
    _in_flight: Arc<InFlight>,
}

impl Client {
    /// Resets the request's connection, or its stream on HTTP/2. The request's body then fails and the response's is
    /// dropped. A connection that has gone on to a later request is left alone.
    pub(crate) fn cut(&self) {
        if let Some(stream) = &self.stream {
            return stream.cancel();
        }
        let mut state = self.activity.state.lock();
        if state.begun == self.request {
            state.progress.cut = true;
            self.activity.task.wake();
        }
    }
}

/// A request, until hyper has taken the last of its response. It then stays in flight until the next flush.
pub(super) struct Exchange {
    activity: Arc<Activity>,
    in_flight: Option<Arc<InFlight>>,
    pub(super) http2: bool,
}

impl Exchange {
    /// Whether the response should say `Connection: close`.
    pub(super) fn is_last(&self) -> bool {
        let is_leaving = self.in_flight.as_ref().is_some_and(|request| request.is_leaving());
        !self.http2 && (is_leaving || self.activity.state.lock().progress.closing.is_some())
    }

    pub(super) fn chunk_queued(&self) {
        let (chunks, moved) = &mut self.activity.state.lock().progress.unsent;
        if *chunks == 0 {
            *moved = Instant::now();
        }
        *chunks += 1;
    }

    pub(super) fn chunk_moved(&self) {
        self.activity.state.lock().progress.unsent.1 = Instant::now();
    }

    pub(super) fn chunk_gone(&self) {
        self.activity.state.lock().progress.unsent.0 -= 1;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let mut state = self.activity.state.lock();
        if !matches!(state.progress.wait, Wait::Linger(_)) {
            state.unflushed.extend(self.in_flight.take());
        }
        // A stream has its own task, so the connection may already have made the flush that this waits for.
        if self.http2 {
            self.activity.task.wake();
        }
    }
}
