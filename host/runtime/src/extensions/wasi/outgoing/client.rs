//! A component's pool of HTTP connections.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use cotillion_lifecycle::BoxError;
use http::{Extensions, Request, Response, Uri};
use hyper::body::{Body, Incoming};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{Service, service_fn};
use wasmtime_wasi_http::WasiBody;

use super::failure::ConnectError;
use crate::extensions::wasi::Policy;
use crate::extensions::wasi::holdings::{BUFFER, DescriptorPermit, Descriptors};
use crate::manifest::Scheme;
use crate::net::{Network, Resolver, Trust};

/// For the look-up, the connection and the handshake together. A guest may ask for less.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_ORIGIN: usize = 64;

/// It follows no redirect and uses no proxy, so it reaches only the origin that was checked.
pub(in crate::extensions::wasi) type Client = legacy::Client<BoxCloneSyncService<Uri, Counted, BoxError>, WasiBody>;

pub(super) fn new(policy: &Policy) -> Client {
    let (resolver, trust, descriptors) = (policy.resolver.clone(), policy.trust.clone(), policy.descriptors.clone());
    let network = policy.network.clone();
    let connector = service_fn(move |uri| {
        let connecting = connect(uri, (resolver.clone(), network.clone()), trust.clone(), descriptors.clone());
        async { tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(|_| ConnectError::Timeout)? }
    });
    legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
        .http1_max_buf_size(2 * BUFFER)
        .http2_initial_stream_window_size(4 * BUFFER as u32)
        .build(BoxCloneSyncService::new(connector))
}

/// An origin may close an idle connection just as a request goes out on it. A request that is safe to repeat, and
/// has no body to lose, is then sent again.
pub(super) async fn send(client: &Client, mut request: Request<WasiBody>) -> Result<Response<Incoming>, legacy::Error> {
    let is_repeatable = request.method().is_idempotent() && request.body().is_end_stream();
    loop {
        let (head, body) = request.into_parts();
        let again = is_repeatable.then(|| Request::from_parts(head.clone(), WasiBody::default()));
        let sent = client.request(Request::from_parts(head, body)).await;
        let mut extras = Extensions::new();
        sent.as_ref().err().and_then(legacy::Error::connect_info).inspect(|it| it.get_extras(&mut extras));
        match (&sent, again) {
            (Ok(response), _) => _ = response.extensions().get().map(|HasAnswered(it)| it.store(true, Relaxed)),
            (Err(_), Some(again)) if extras.get().is_some_and(|HasAnswered(it)| it.swap(false, Relaxed)) => {
                request = again;
                continue;
            }
            _ => {}
        }
        return sent;
    }
}

/// Whether a response has come on a connection since a request last failed on it.
#[derive(Clone, Default)]
struct HasAnswered(Arc<AtomicBool>);

async fn connect(uri: Uri, names: Names, trust: Trust, quota: Arc<Descriptors>) -> Result<Counted, BoxError> {
    let claim = quota.claim().ok_or(ConnectError::Limit)?;
    let (scheme, port) = scheme_and_port(&uri);
    let mut tcp = HttpConnector::new_with_resolver(service_fn(move |name| resolve(names.clone(), scheme, name, port)));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let stream = if scheme == Scheme::Http {
        MaybeHttpsStream::Http(tcp.call(uri).await?)
    } else {
        let mut config = Arc::unwrap_or_clone(trust.config().await?);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        HttpsConnector::from((tcp, config)).call(uri).await?
    };
    Ok(Counted { stream, has_answered: HasAnswered::default(), _claim: claim })
}

type Names = (Resolver, Arc<Network>);

/// Returns the addresses of a name that the grants cover.
async fn resolve(
    (resolver, network): Names,
    scheme: Scheme,
    name: Name,
    port: u16,
) -> Result<std::vec::IntoIter<SocketAddr>, ConnectError> {
    let addresses = resolver.resolve(name.as_str()).await.map_err(|_| ConnectError::Name)?;
    let granted = addresses.into_iter().filter(|ip| network.may_request(scheme, name.as_str(), port, Some(*ip)));
    let granted: Vec<_> = granted.map(|ip| SocketAddr::new(ip, 0)).collect();
    if granted.is_empty() { Err(ConnectError::Denied) } else { Ok(granted.into_iter()) }
}

pub(super) fn scheme_and_port(uri: &Uri) -> (Scheme, u16) {
    let scheme = if uri.scheme() == Some(&http::uri::Scheme::HTTP) { Scheme::Http } else { Scheme::Https };
    (scheme, uri.port_u16().unwrap_or(scheme.default_port()))
}

/// A connection that counts among the component's descriptors, idle or not.
pub(in crate::extensions::wasi) struct Counted {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    has_answered: HasAnswered,
    _claim: DescriptorPermit,
}

impl Connection for Counted {
    fn connected(&self) -> Connected {
        self.stream.connected().extra(self.has_answered.clone())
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
