//! The HTTP/1.1 and cleartext HTTP/2 server behind `listen`. It knows nothing of Wasm.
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

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use cotillion_lifecycle::Traffic;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use tokio_util::sync::CancellationToken;

use self::accept::Acceptor;
pub(crate) use self::request::{Client, RequestBody};

type BoxError = Box<dyn Error + Send + Sync>;

/// The body of a response. If it fails, the client sees a reset and never a clean end.
pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// Answers requests.
pub(crate) trait Service: Send + Sync + 'static {
    /// Each request counts in this until its response is written out and its [`Client`] is dropped.
    fn traffic(&self) -> &Traffic;

    /// The future is polled in the task of the connection, or of the stream on HTTP/2. It is dropped if the client
    /// hangs up.
    fn handle(self: Arc<Self>, request: Request<RequestBody>, client: Client) -> BoxFuture<'static, Response<Body>>;
}

/// Says which service takes the next request.
pub(crate) type Router = Arc<dyn Fn() -> Arc<dyn Service> + Send + Sync>;

/// A port and its connections. Dropping it cuts them.
pub(crate) struct Server {
    address: SocketAddr,
    close: CancellationToken,
    cut: CancellationToken,
    finished: CancellationToken,
}

impl Server {
    /// Opens the port and serves it.
    pub(crate) fn bind(address: SocketAddr, router: Router) -> io::Result<Self> {
        let listener = accept::listen(address)?;
        let address = listener.local_addr()?;
        let [close, cut, finished] = [(); 3].map(|()| CancellationToken::new());
        let server = Self { address, close: close.clone(), cut: cut.clone(), finished: finished.clone() };
        tokio::spawn(async move {
            let _finished = finished.drop_guard();
            let mut acceptor = Acceptor::new(address, router);
            cut.run_until_cancelled(acceptor.serve(listener, &close)).await;
            acceptor.cut().await;
        });
        Ok(server)
    }

    /// The address that was bound, with the real port in place of 0.
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes the port, and each connection once it has no request.
    ///
    /// A request that was already on its way may still begin, so wait for [`Self::finished`], and not only for the
    /// traffic to be idle.
    pub(crate) fn close(&self) {
        self.close.cancel();
    }

    /// Waits until the port and every connection are closed.
    pub(crate) async fn finished(&self) {
        self.finished.cancelled().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.cut.cancel();
    }
}
