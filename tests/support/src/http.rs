//! A blocking HTTP client that never retries. It also works inside an async test.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, mpsc};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::HeaderMap;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use crate::{PATIENCE, Value};

/// Why there was no complete response.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// A request, which gets a connection of its own.
#[must_use]
pub struct Request {
    address: SocketAddr,
    head: hyper::http::request::Builder,
    body: Bytes,
    /// The certificates that it trusts, in PEM form.
    tls: Option<String>,
    is_http2: bool,
}

impl Request {
    /// A request with any method.
    pub fn new(method: &str, address: SocketAddr, path: &str) -> Self {
        let head = hyper::Request::builder().method(method).uri(path).header("host", address.to_string());
        Request { address, head, body: Bytes::new(), tls: None, is_http2: false }
    }

    /// A GET.
    pub fn get(address: SocketAddr, path: &str) -> Self {
        Self::new("GET", address, path)
    }

    /// A POST that has a test guest run `script`.
    pub fn script(address: SocketAddr, script: &str) -> Self {
        Self::new("POST", address, "/").header("x-script", &script.replace('\n', ";"))
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.head = self.head.header(name, value);
        self
    }

    /// Replaces the `Host` header.
    pub fn host(mut self, host: &str) -> Self {
        self.head.headers_mut().unwrap().insert("host", host.parse().unwrap());
        self
    }

    /// Sends it over TLS, to a `localhost` that has one of these certificates.
    pub fn tls(self, trusted: &str) -> Self {
        Self { tls: Some(trusted.to_owned()), ..self }
    }

    /// Sends it in HTTP/2: by ALPN, or with no TLS by prior knowledge.
    pub fn http2(self, is_http2: bool) -> Self {
        Self { is_http2, ..self }
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// The whole response.
    #[track_caller]
    pub fn send(self) -> Response {
        self.begin().wait()
    }

    /// The whole response, or why it was refused or cut short.
    #[track_caller]
    pub fn try_send(self) -> Result<Response, Error> {
        self.begin().try_wait()
    }

    /// Sends it in the background.
    pub fn begin(self) -> Pending {
        let (sender, outcome) = mpsc::channel();
        let task = RUNTIME.spawn(async move { drop(sender.send(self.exchange().await)) });
        Pending { outcome, task }
    }

    async fn exchange(self) -> Result<Response, Error> {
        let stream = TcpStream::connect(self.address).await?;
        let Some(trusted) = &self.tls else { return self.exchange_on(stream).await };
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted.as_bytes()).flatten());
        #[expect(deprecated, reason = "the host has this provider")]
        let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let mut config =
            config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![if self.is_http2 { "h2" } else { "http/1.1" }.into()];
        let stream =
            tokio_rustls::TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, stream).await?;
        self.exchange_on(stream).await
    }

    async fn exchange_on(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Response, Error> {
        let (mut request, stream) = (self.head.body(Full::new(self.body))?, TokioIo::new(stream));
        let response = if self.is_http2 {
            let host = request.headers_mut().remove("host").ok_or("it has no host")?;
            let scheme = if self.tls.is_some() { "https" } else { "http" };
            *request.uri_mut() = format!("{scheme}://{}{}", host.to_str()?, request.uri()).parse()?;
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(connection);
            sender.send_request(request).await?
        } else {
            let (mut sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            sender.send_request(request).await?
        };
        let (head, body) = response.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into();
        Ok(Response { status: head.status.as_u16(), headers: head.headers, body })
    }
}

/// A request under way. Dropping it hangs up.
#[must_use]
pub struct Pending {
    outcome: mpsc::Receiver<Result<Response, Error>>,
    task: tokio::task::JoinHandle<()>,
}

impl Pending {
    /// Whether it has ended, well or badly.
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    /// The whole response.
    #[track_caller]
    pub fn wait(self) -> Response {
        self.try_wait().expect("the request is answered in full")
    }

    /// The whole response, or why it was refused or cut short.
    #[track_caller]
    pub fn try_wait(self) -> Result<Response, Error> {
        self.outcome.recv_timeout(PATIENCE).expect("the request ends")
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A complete response.
#[derive(Debug)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, as text.
    pub body: String,
}

impl Response {
    /// The body, which must have come with status 200.
    #[track_caller]
    pub fn expect_ok(self) -> String {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    /// The body, as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{:?} is not JSON: {error}", self.body))
    }
}
