//! The HTTP/1.1 and HTTP/2 server behind a port.
//!
//! One task accepts, and one serves each connection. An HTTP/1.1 request needs no task or timer of its own.

mod accept;
mod activity;
mod connection;
mod deadline;
mod limits;
mod request;
mod response;
mod socket;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use cotillion_lifecycle::BoxError;
use http_body_util::combinators::UnsyncBoxBody;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::accept::Acceptor;
pub(super) use self::activity::Client;
pub(super) use self::request::RequestBody;
use super::endpoint::Endpoint;

/// The body of a response. If it fails, the client sees a reset and never a clean end.
pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// The version that takes the next request.
type Target = Arc<RwLock<Arc<Endpoint>>>;

/// A port and its connections. Dropping it cuts them.
pub(super) struct Server {
    /// The address that was bound, with the real port in place of 0.
    pub address: SocketAddr,
    pub target: Target,
    close: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Server {
    /// Opens the port and serves it.
    pub fn bind(address: SocketAddr, endpoint: Arc<Endpoint>) -> io::Result<Self> {
        let listener = accept::listen(address)?;
        let (address, target, close) = (listener.local_addr()?, Target::new(endpoint.into()), CancellationToken::new());
        let task = tokio::spawn(Acceptor::new(address, target.clone()).serve(listener, close.clone()));
        Ok(Self { address, target, close, task: AbortOnDropHandle::new(task) })
    }

    /// Closes the port, and each connection once it has no request. Dropping the handle cuts those that are left.
    ///
    /// A request that was already on its way may still begin, so wait for the handle, and not only for the traffic to
    /// be idle.
    pub fn close(self) -> AbortOnDropHandle<()> {
        self.close.cancel();
        self.task
    }
}
