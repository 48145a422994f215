//! What a client may take of the server. docs/http.md states these.

use std::time::Duration;

/// Open connections on one port. The next waits in the backlog.
pub(super) const CONNECTIONS: usize = 10_000;

/// Connections that the kernel holds for the server to accept.
pub(super) const BACKLOG: u32 = 4096;

/// The size of a request's head.
pub(super) const HEAD_BYTES: u32 = 64 * 1024;

/// Open streams on one HTTP/2 connection.
pub(super) const STREAMS: u32 = 128;

/// What a client may send on one HTTP/2 stream ahead of its handler.
pub(super) const STREAM_WINDOW: u32 = 128 * 1024;

/// The time for a head: from the accept for the first, and from its first byte for a later one.
pub(super) const HEAD: Duration = Duration::from_secs(10);

/// The time between requests. Longer than the minute after which most load balancers close, so that they close first.
pub(super) const IDLE: Duration = Duration::from_secs(75);

/// How long a client may send none of a body that is awaited, or take none of a response that is ready.
pub(super) const STALL: Duration = Duration::from_secs(30);

/// How long a connection that is to close waits for a request that may be on its way.
pub(super) const GRACE: Duration = Duration::from_millis(250);

/// How long input is discarded after the last response.
pub(super) const LINGER: Duration = Duration::from_secs(2);
