//! A component's pool of HTTP connections.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use cotillion_lifecycle::BoxError;
use futures::future::BoxFuture;
use http::{Request, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tower_service::Service;
use wasmtime_wasi_http::WasiBody;

use super::failure::Unconnected;
use crate::extensions::wasi::holdings::{BUFFER, Claim, Descriptors};
use crate::extensions::wasi::lookup::Resolver;
use crate::extensions::wasi::{Policy, Trust};

/// For the look-up, the connection and the handshake together. A guest may ask for less.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_ORIGIN: usize = 64;

/// Made on the first request. It follows no redirect and uses no proxy, so it reaches only the origin that was checked.
#[derive(Default)]
pub(in crate::extensions::wasi) struct Client(OnceLock<legacy::Client<Connector, WasiBody>>);

impl Client {
    pub(super) fn send(&self, policy: &Policy, request: Request<WasiBody>) -> ResponseFuture {
        let make = || {
            let mut tcp = HttpConnector::new_with_resolver(policy.resolver.clone());
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
                .http1_max_buf_size(2 * BUFFER)
                .http2_initial_stream_window_size(4 * BUFFER as u32)
                .build(Connector { tcp, trust: policy.trust.clone(), descriptors: policy.descriptors.clone() })
        };
        self.0.get_or_init(make).request(request)
    }
}

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Unconnected;
    type Future = BoxFuture<'static, Result<Self::Response, Unconnected>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Unconnected>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let answer = self.clone().resolve(name.as_str().to_owned());
        Box::pin(async {
            let addresses = answer.await.map_err(|_| Unconnected::Name)?;
            Ok(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0)).collect::<Vec<_>>().into_iter())
        })
    }
}

#[derive(Clone)]
struct Connector {
    tcp: HttpConnector<Resolver>,
    trust: Trust,
    descriptors: Arc<Descriptors>,
}

impl Connector {
    async fn connect(mut self, uri: Uri) -> Result<Counted, BoxError> {
        let claim = self.descriptors.claim().ok_or(Unconnected::Limit)?;
        let stream = if uri.scheme() == Some(&http::uri::Scheme::HTTP) {
            MaybeHttpsStream::Http(self.tcp.call(uri).await?)
        } else {
            let mut config = Arc::unwrap_or_clone(self.trust.config().await?);
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            HttpsConnector::from((self.tcp, config)).call(uri).await?
        };
        Ok(Counted { stream, _claim: claim })
    }
}

impl Service<Uri> for Connector {
    type Response = Counted;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Counted, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.clone().connect(uri));
        Box::pin(async { connecting.await.map_err(|_| Unconnected::Timeout)? })
    }
}

/// A connection that counts among the component's descriptors, idle or not.
struct Counted {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    _claim: Claim,
}

impl Connection for Counted {
    fn connected(&self) -> Connected {
        self.stream.connected()
    }
}

impl Read for Counted {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for Counted {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
