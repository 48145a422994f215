//! `wasi:tls`, over a connection that the guest was already allowed to make.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsConnector;
use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream};
use wasmtime_wasi_tls::p2::LinkOptions;
use wasmtime_wasi_tls::p2::bindings::types::{self, HostClientHandshake};
use wasmtime_wasi_tls::{Error, TlsProvider, TlsStream, TlsTransport, WasiTlsCtxView};

use super::sandbox::tls_view;
use crate::instance::StoreData;
use crate::net::Trust;

/// A name that is cut to this length is still too long to be valid.
const MAX_NAME: usize = 512;

pub(super) fn add_to_linker(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    struct Tls;
    impl HasData for Tls {
        type Data<'a> = WasiTlsCtxView<'a>;
    }
    types::add_to_linker::<_, Tls>(linker, LinkOptions::default().tls(true), tls_view)?;

    // The host keeps the name for as long as the guest keeps the handshake.
    linker.instance("wasi:tls/types@0.2.0-draft")?.func_wrap(
        "[constructor]client-handshake",
        |mut store, (name, input, output): (String, Resource<DynInputStream>, Resource<DynOutputStream>)| {
            let name = name.chars().take(MAX_NAME).collect();
            Ok((tls_view(store.data_mut()).new(name, input, output)?,))
        },
    )
}

impl TlsProvider for Trust {
    fn connect(
        &self,
        name: String,
        transport: Box<dyn TlsTransport>,
    ) -> BoxFuture<'static, Result<Box<dyn TlsStream>, Error>> {
        let trust = self.clone();
        Box::pin(async move {
            let name = ServerName::try_from(name).map_err(Error::msg)?;
            let stream = TlsConnector::from(trust.config().await?).connect(name, transport).await?;
            Ok(Box::new(Stream(stream)) as Box<dyn TlsStream>)
        })
    }
}

/// Exists only to implement [`TlsStream`].
struct Stream(tokio_rustls::client::TlsStream<Box<dyn TlsTransport>>);

impl TlsStream for Stream {}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
