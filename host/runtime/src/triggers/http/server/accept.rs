//! Accepting connections, and keeping them until they end.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::FutureExt;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use super::{Target, connection, limits};

/// The pause after a failed accept. The connection stays in the backlog, so trying again at once would spin.
const PAUSE: Duration = Duration::from_millis(50);

/// The least time between two warnings of a failed accept.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// The connections on every port of the process.
static OPEN: AtomicUsize = AtomicUsize::new(0);
static DESCRIPTORS: LazyLock<usize> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize));

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(limits::BACKLOG)
}

pub(super) struct Acceptor {
    address: SocketAddr,
    target: Target,
    tasks: JoinSet<()>,
    connections: HashMap<task::Id, Arc<Activity>>,
    warned: Option<Instant>,
}

impl Acceptor {
    pub(super) fn new(address: SocketAddr, target: Target) -> Self {
        Self { address, target, tasks: JoinSet::new(), connections: HashMap::new(), warned: None }
    }

    /// Accepts until `close`, then waits for the connections to end.
    pub(super) async fn serve(mut self, listener: TcpListener, close: CancellationToken) {
        close.run_until_cancelled(self.accept(&listener)).await;
        if let Err(error) = self.empty_backlog(listener) {
            self.warn(&error);
        }
        for connection in self.connections.values() {
            connection.close();
        }
        while self.tasks.join_next().await.is_some() {}
    }

    async fn accept(&mut self, listener: &TcpListener) {
        let mut next_sweep = Instant::now();
        loop {
            let has_room = limits::has_room(self.connections.len(), OPEN.load(Relaxed), *DESCRIPTORS);
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.connections.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
                }
                () = sleep_until(next_sweep), if !has_room => {
                    self.close_longest_idle();
                    next_sweep = Instant::now() + PAUSE;
                }
                accepted = listener.accept(), if has_room => match accepted {
                    Ok((stream, peer)) => self.admit(stream, peer),
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        self.warn(&error);
                        sleep(PAUSE).await;
                    }
                },
            }
        }
    }

    /// Makes room, if anybody is idle. Those that are closing already count, so this does no more if it is repeated.
    fn close_longest_idle(&mut self) {
        let mut idle: Vec<_> = self.connections.values().filter_map(|it| Some((it.idle_since()?, it))).collect();
        idle.sort_unstable_by_key(|(since, _)| *since);
        idle.iter().take(self.connections.len().div_ceil(4)).for_each(|(_, connection)| connection.close());
        let count = self.connections.len();
        self.warn(&format!(
            "{count} are open, which is its part of `ulimit -n` or its limit; idle ones are being closed"
        ));
    }

    /// Closes the port. The clients in its backlog believe that they are connected, and closing would reset them.
    fn empty_backlog(&mut self, listener: TcpListener) -> io::Result<()> {
        // Tokio's listener answers from the readiness that it last saw; this one asks the kernel.
        let listener = listener.into_std()?;
        for _ in 0..=limits::BACKLOG {
            match listener.accept() {
                Ok((stream, peer)) => {
                    stream.set_nonblocking(true)?;
                    self.admit(TcpStream::from_std(stream)?, peer);
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn admit(&mut self, stream: TcpStream, peer: SocketAddr) {
        let activity = Arc::new(Activity::new());
        OPEN.fetch_add(1, Relaxed);
        let counted = scopeguard::guard((), |()| _ = OPEN.fetch_sub(1, Relaxed));
        let serving = connection::serve(stream, peer.ip(), activity.clone(), self.target.clone());
        let task = self.tasks.spawn(serving.map(|()| drop(counted)));
        self.connections.insert(task.id(), activity);
    }

    fn warn(&mut self, error: &dyn Display) {
        if self.warned.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
            self.warned = Some(Instant::now());
            tracing::warn!("cannot accept a connection on {}: {error}", self.address);
        }
    }
}
