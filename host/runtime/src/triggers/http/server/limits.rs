//! What a client may take of the server. docs/http.md states these.

use std::time::Duration;

/// Open connections on one port. The next waits in the backlog.
const CONNECTIONS: usize = 10_000;

/// Whether a port that has `own` connections, of `all` in the process, may take another.
///
/// Clients get five eighths of the descriptors, which leaves the rest to guests, probes and the host. A port stops when
/// it has four times what is left of that, so one alone takes half of the descriptors and never shuts out another.
pub(super) fn has_room(own: usize, all: usize, descriptors: usize) -> bool {
    const ALWAYS: usize = 4;
    own < ALWAYS || own < CONNECTIONS && own / 4 < (descriptors / 8 * 5).saturating_sub(all)
}

/// Connections that the kernel holds for the server to accept.
pub(super) const BACKLOG: u32 = 4096;

/// The size of a request's head.
pub(super) const HEAD_BYTES: u32 = 64 * 1024;

/// Open streams on one HTTP/2 connection.
pub(super) const STREAMS: u32 = 128;

/// Streams that a client may cancel before the server has seen them. Past this it is taken for a rapid-reset attack.
pub(super) const UNSEEN_RESETS: usize = 1024;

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

#[cfg(test)]
mod tests {
    use super::*;

    /// How many a port takes beside so many on the others.
    fn fill(others: usize, descriptors: usize) -> usize {
        (0..).find(|own| !has_room(*own, own + others, descriptors)).unwrap()
    }

    #[test]
    fn a_port_leaves_room_for_the_next_and_all_leave_room_for_the_host() {
        assert_eq!([fill(0, 1024), fill(512, 1024), fill(640, 1024)], [512, 103, 4]);
        assert_eq!(fill(0, 1 << 20), CONNECTIONS);
    }
}
