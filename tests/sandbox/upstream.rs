//! A web server for guests to call.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

/// Answers `VERSION METHOD HOST-HEADER BODY`, or with a redirect for `/to/URL`.
pub struct Upstream {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
    _runtime: Runtime,
}

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A server with a certificate for `name`, which offers one protocol.
    pub fn serve(&self, name: &str, protocol: &str) -> Upstream {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        Upstream::secure(certificate, key, protocol)
    }
}

impl Upstream {
    pub fn secure(certificate: Certificate, key: KeyPair, protocol: &str) -> Self {
        #[expect(deprecated, reason = "the host uses ring too")]
        let config = ServerConfig::builder().with_no_client_auth();
        let mut config = config.with_single_cert(vec![certificate.into()], key.into()).unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Self::start(Some(Arc::new(config).into()))
    }

    pub fn plain() -> Self {
        Self::start(None)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, connections) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let accepted = connections.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                accepted.fetch_add(1, SeqCst);
                match &tls {
                    Some(tls) => drop(tls.accept(stream).await.map(serve)),
                    None => serve(stream),
                }
            }
        });
        Self { address, connections, _runtime: runtime }
    }
}

fn serve(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
    let builder = Builder::new(TokioExecutor::new());
    tokio::spawn(async move { builder.serve_connection(TokioIo::new(stream), service_fn(answer)).await });
}

async fn answer(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    if let Some(url) = head.uri.path().strip_prefix("/to/") {
        return Ok(Response::builder().status(302).header("location", url).body("moved".into()).unwrap());
    }
    let host = head.headers.get("host").map_or("-", |host| host.to_str().unwrap());
    let body = body.collect().await.unwrap().to_bytes();
    Ok(Response::new(format!("{:?} {} {host} {}", head.version, head.method, String::from_utf8_lossy(&body))))
}
