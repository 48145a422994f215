//! A listener's certificate, which is read again as handshakes come.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::manifest::Certificate;
use crate::net::{crypto, read_pem};

/// The least time between two readings, and the most that a handshake waits for one.
const INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Identity {
    files: Certificate,
    state: Mutex<State>,
}

struct State {
    /// The certificates and the key that are in use.
    texts: [String; 2],
    acceptor: TlsAcceptor,
    /// `None` while a reading goes on.
    read: Option<Instant>,
    /// Why the latest reading was of no use.
    problem: Option<String>,
}

impl Identity {
    pub fn load(files: &Certificate) -> Result<Self, String> {
        let texts = read(files)?;
        let state = State { acceptor: acceptor(files, &texts)?, texts, read: Some(Instant::now()), problem: None };
        Ok(Self { files: files.clone(), state: state.into() })
    }

    pub(super) async fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        if self.state.lock().read.take_if(|read| read.elapsed() >= INTERVAL).is_some() {
            let this = self.clone();
            _ = timeout(INTERVAL, spawn_blocking(move || this.renew())).await;
        }
        self.state.lock().acceptor.clone()
    }

    /// The two files are not written at one instant, so a pair that does not fit leaves the old one in use.
    fn renew(&self) {
        let renewed = read(&self.files).and_then(|texts| {
            let is_new = texts != self.state.lock().texts;
            Ok(is_new.then(|| acceptor(&self.files, &texts)).transpose()?.map(|acceptor| (acceptor, texts)))
        });
        let mut state = self.state.lock();
        match &renewed {
            Ok(Some(new)) => {
                (state.acceptor, state.texts) = new.clone();
                tracing::info!("took up the new certificate in {}", self.files.cert.display());
            }
            Err(problem) if state.problem.as_ref() != Some(problem) => {
                tracing::warn!("{problem}; the old certificate stays in use")
            }
            _ => {}
        }
        (state.read, state.problem) = (Some(Instant::now()), renewed.err());
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        let texts = self.state.lock().texts.clone();
        texts == other.state.lock().texts
    }
}

fn read(files: &Certificate) -> Result<[String; 2], String> {
    let read = |file: &Path| read_pem(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
    Ok([read(&files.cert)?, read(&files.key)?])
}

fn acceptor(files: &Certificate, [chain, key]: &[String; 2]) -> Result<TlsAcceptor, String> {
    let (cert_file, key_file) = (files.cert.display(), files.key.display());
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain =
        chain.ok().filter(|it| !it.is_empty()).ok_or_else(|| format!("{cert_file} holds no whole certificate"))?;
    let key = match PrivateKeyDer::from_pem_slice(key.as_bytes()) {
        _ if key.contains("ENCRYPTED") => {
            return Err(format!("the key in {key_file} has a passphrase, which must be taken off"));
        }
        key => key.map_err(|_| format!("{key_file} holds no private key"))?,
    };
    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let mut config =
        builder.and_then(|it| it.with_no_client_auth().with_single_cert(chain, key)).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("the key in {key_file} is not that of the first certificate in {cert_file}")
            }
            error => format!("cannot use {cert_file} with {key_file}: {error}"),
        })?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Arc::new(config).into())
}
