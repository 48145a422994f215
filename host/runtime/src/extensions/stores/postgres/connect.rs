//! From an address to a connection that has signed in.

use std::error::Error as _;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use postgres_protocol::message::frontend;
use ring::digest;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_util::io::poll_read_buf;
use x509_parser::oid_registry as oid;

use super::settings::Settings;
use super::wire::{FOREIGN, Key, dismissed};
use crate::extensions::stores::server::{Address, Deadline, Fault, Server, Stream};

/// For any one message before the first statement.
const LONGEST_MESSAGE: usize = 16 * 1024;
const ASKS_FOR_PLAIN_PASSWORD: &[u8] = b"R\0\0\0\x08\0\0\0\x03";
const GIVES_KEY: &[u8] = b"K\0\0\0\x0c";

pub(super) struct Transport {
    pub stream: Box<dyn Stream>,
    is_verified: bool,
    /// The hash of the server's certificate.
    binding: Option<Vec<u8>>,
}

impl Transport {
    pub async fn open(server: &Server<Settings>, address: &Address, deadline: &Deadline) -> Result<Self, Fault> {
        let (mut stream, mode) = (server.dial(address, deadline).await?, server.settings.mode(address));
        let is_offered = match (mode, server.settings.driver.get_ssl_negotiation()) {
            (SslMode::Disable, _) => false,
            (_, SslNegotiation::Direct) => true,
            _ => {
                let mut request = BytesMut::new();
                frontend::ssl_request(&mut request);
                stream.write_all(&request).await?;
                match deadline.wait(stream.read_u8()).await?? {
                    b'S' => true,
                    b'N' if mode == SslMode::Prefer => false,
                    b'N' => {
                        return Err(Fault::Lost("the server does not offer TLS, which sslmode requires".to_owned()));
                    }
                    _ => return Err(Fault::Lost(FOREIGN.to_owned())),
                }
            }
        };
        if !is_offered {
            return Ok(Self { stream: Box::new(stream), is_verified: false, binding: None });
        }
        let stream = deadline.wait(server.secure(stream, address, Some("postgresql"))).await??;
        let binding = stream.get_ref().1.peer_certificates().and_then(|chain| end_point(chain.first()?));
        Ok(Self { stream: Box::new(stream), is_verified: true, binding })
    }

    /// Returns the key with which to cancel its statements.
    pub async fn sign_in(&mut self, settings: &Settings) -> Result<Key, Fault> {
        let (mut driver, mut key) = (settings.driver.clone(), Key::default());
        // To the driver every connection is one whose TLS handshake it need not ask for.
        driver.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        let may_send_password = self.is_verified || settings.is_clear();
        let watched =
            Watched { transport: self, received: BytesMut::new(), passed: 0, may_send_password, key: &mut key };
        driver.connect_raw(watched, Secured).await.map(drop).map_err(|error| {
            match (error.as_db_error(), error.source().map(ToString::to_string)) {
                (Some(error), _) => dismissed(error.message(), error.code().code()),
                (_, Some(cause)) if cause == "password missing" => {
                    Fault::Lost("the server wants a password: put it in config.url or config.password".to_owned())
                }
                (_, cause) => Fault::Lost(cause.unwrap_or_else(|| error.to_string())),
            }
        })?;
        Ok(key)
    }
}

/// The `tls-server-end-point` of RFC 5929, for the signatures that name their hash.
fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    let signature = x509_parser::parse_x509_certificate(certificate).ok()?.1.signature_algorithm.algorithm;
    let hashes = [
        (&digest::SHA256, [oid::OID_PKCS1_SHA256WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA256]),
        (&digest::SHA384, [oid::OID_PKCS1_SHA384WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA384]),
        (&digest::SHA512, [oid::OID_PKCS1_SHA512WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA512]),
    ];
    let (hash, _) = hashes.iter().find(|(_, signatures)| signatures.contains(&signature))?;
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}

/// Shows the driver one message at a time, once it has been looked at.
struct Watched<'a> {
    transport: &'a mut Transport,
    received: BytesMut,
    /// How much of `received` has been looked at.
    passed: usize,
    may_send_password: bool,
    key: &'a mut Key,
}

impl Watched<'_> {
    /// Passes the next message, if all of it has come.
    fn look(&mut self) -> io::Result<()> {
        let Some(mut length) = self.received.get(1..5) else { return Ok(()) };
        let length = length.get_u32() as usize + 1;
        if length > LONGEST_MESSAGE {
            return Err(io::Error::other(FOREIGN));
        }
        let Some(message) = self.received.get(..length) else { return Ok(()) };
        if message == ASKS_FOR_PLAIN_PASSWORD && !self.may_send_password {
            return Err(io::Error::other(
                "the server asks for a plain password with no TLS; use TLS, or allow that with sslmode=disable",
            ));
        } else if let Some(mut key) = message.strip_prefix(GIVES_KEY) {
            *self.key = Key { process: key.get_i32(), secret: key.get_i32() };
        }
        self.passed = length;
        Ok(())
    }
}

impl AsyncRead for Watched<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.passed == 0 {
            this.look()?;
            if this.passed == 0
                && ready!(poll_read_buf(Pin::new(&mut this.transport.stream), cx, &mut this.received))? == 0
            {
                break;
            }
        }
        let count = this.passed.min(buffer.remaining());
        buffer.put_slice(&this.received.split_to(count));
        this.passed -= count;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport.stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Watched<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        self.transport.binding.clone().map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

/// Any handshake is done already.
struct Secured;

impl<'a> TlsConnect<Watched<'a>> for Secured {
    type Stream = Watched<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Watched<'a>>>;

    fn connect(self, stream: Watched<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}
