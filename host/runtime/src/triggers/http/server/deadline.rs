//! What a connection is waiting for, and how long it may. No socket and no clock.

use std::time::Duration;

use tokio::time::Instant;

use super::limits::{GRACE, HEAD, IDLE, LINGER, STALL};

/// Long enough for the runtime to notice a request that is already in the socket.
const LAST_LOOK: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Http1,
    Http2,
    /// HTTP/2, and the client has been told to open no more streams.
    Http2GoingAway,
}

/// What a connection does while it has no request, and since when.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Head(Instant),
    Idle(Instant),
    /// The server has said all it will, and waits for the client to close.
    Linger(Instant),
}

/// What a connection's task does next.
#[derive(Debug, PartialEq)]
pub(super) enum NextStep {
    /// The handler is at work, and has limits of its own.
    Serve,
    CloseAt(Instant),
    GoAway,
    CutAt(Instant),
    Cut,
}

pub(super) struct Progress {
    pub(super) protocol: Protocol,
    pub(super) wait: Wait,
    /// Requests whose responses are not yet written out.
    pub(super) requests: usize,
    /// Since when the socket has refused a write.
    pub(super) blocked: Option<Instant>,
    /// Chunks that wait for room in an HTTP/2 window, and when one last moved.
    pub(super) unsent: (usize, Instant),
    /// Since when the connection has been meant to close.
    pub(super) closing: Option<Instant>,
    pub(super) cut: bool,
}

impl Progress {
    pub(super) fn new(now: Instant) -> Self {
        let (protocol, wait) = (Protocol::Http1, Wait::Head(now));
        Self { protocol, wait, requests: 0, blocked: None, unsent: (0, now), closing: None, cut: false }
    }

    pub(super) fn is_http2(&self) -> bool {
        self.protocol != Protocol::Http1
    }

    /// Says `GoAway` only once.
    pub(super) fn next_step(&mut self) -> NextStep {
        if self.cut {
            return NextStep::Cut;
        }
        if self.closing.is_some() && self.protocol == Protocol::Http2 {
            self.protocol = Protocol::Http2GoingAway;
            return NextStep::GoAway;
        }
        if self.requests > 0 {
            let (chunks, moved) = self.unsent;
            let stalled = self.blocked.or((chunks > 0).then_some(moved));
            return stalled.map_or(NextStep::Serve, |since| NextStep::CutAt(since + STALL));
        }
        let Some(closing) = self.closing else {
            return match self.wait {
                Wait::Head(since) => NextStep::CutAt(since + HEAD),
                Wait::Idle(since) => NextStep::CloseAt(since + IDLE),
                Wait::Linger(since) => NextStep::CutAt(since + LINGER),
            };
        };
        NextStep::CutAt(match self.wait {
            // A client that was answered just now may be sending again. One that has been quiet need not be waited for.
            Wait::Idle(since) if !self.is_http2() => (since + GRACE).max(closing + LAST_LOOK),
            Wait::Head(since) | Wait::Idle(since) | Wait::Linger(since) => since.max(closing) + GRACE,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn each_wait_has_its_limit_and_a_handler_at_work_has_none() {
        let now = Instant::now();
        assert_eq!(Progress::new(now).next_step(), NextStep::CutAt(now + HEAD));
        assert_eq!(Progress { wait: Wait::Idle(now), ..Progress::new(now) }.next_step(), NextStep::CloseAt(now + IDLE));
        assert_eq!(
            Progress { wait: Wait::Linger(now), ..Progress::new(now) }.next_step(),
            NextStep::CutAt(now + LINGER)
        );
        assert_eq!(Progress { requests: 1, closing: Some(now), ..Progress::new(now) }.next_step(), NextStep::Serve);
    }

    #[test]
    fn a_response_stalls_in_the_socket_or_in_an_http2_window() {
        let now = Instant::now();
        let busy = || Progress { requests: 1, ..Progress::new(now - MINUTE) };
        assert_eq!(Progress { blocked: Some(now), ..busy() }.next_step(), NextStep::CutAt(now + STALL));
        assert_eq!(Progress { unsent: (1, now), ..busy() }.next_step(), NextStep::CutAt(now + STALL));
    }

    #[test]
    fn a_close_waits_only_for_a_request_that_may_be_on_its_way() {
        let now = Instant::now();
        let closed = |wait| Progress { wait, closing: Some(now), ..Progress::new(now) }.next_step();
        assert_eq!(closed(Wait::Head(now - HEAD / 2)), NextStep::CutAt(now + GRACE));
        assert_eq!(closed(Wait::Idle(now - GRACE / 2)), NextStep::CutAt(now + GRACE / 2));
        assert_eq!(closed(Wait::Idle(now - MINUTE)), NextStep::CutAt(now + LAST_LOOK));
    }

    #[test]
    fn an_http2_client_is_told_once_and_given_time_to_hear() {
        let now = Instant::now();
        let (protocol, wait) = (Protocol::Http2, Wait::Idle(now - MINUTE));
        let mut progress = Progress { protocol, wait, closing: Some(now), ..Progress::new(now) };
        assert_eq!([progress.next_step(), progress.next_step()], [NextStep::GoAway, NextStep::CutAt(now + GRACE)]);
    }
}
