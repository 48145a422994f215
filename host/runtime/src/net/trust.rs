//! The certificate authorities that a component trusts.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;

use super::verifier::Verifier;
use crate::error::LoadError;
use crate::manifest::Tls;

/// Some twenty times the size of a system's whole bundle.
const MAX_FILE_BYTES: u64 = 4 << 20;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!("cannot read some of the system's certificate authorities: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
});

/// The system's roots, and those of `tls.ca`. Two are equal if the file had the same certificates.
#[derive(Clone)]
pub(crate) struct Trust {
    own: Arc<[CertificateDer<'static>]>,
    config: Arc<OnceCell<Arc<ClientConfig>>>,
}

impl Trust {
    pub fn load(tls: &Tls) -> Result<Self, LoadError> {
        let own = match &tls.ca {
            None => Vec::new(),
            Some(path) => read(path).map_err(|cause| {
                LoadError::new(format!("cannot use the CA file {}: {cause}", path.display()))
                    .key("tls.ca")
                    .help("it takes certificates in PEM form, each beginning `-----BEGIN CERTIFICATE-----`")
            })?,
        };
        Ok(Self { own: own.into(), config: Arc::default() })
    }

    /// The first call reads the system's roots, which most systems of components never need.
    pub async fn config(&self) -> std::io::Result<Arc<ClientConfig>> {
        let make = || async {
            let mut roots = tokio::task::spawn_blocking(|| SYSTEM_ROOTS.clone()).await?;
            roots.add_parsable_certificates(self.own.iter().cloned());
            let provider = crypto();
            let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            let verifier = Verifier { usual: usual.map_err(std::io::Error::other)?, own: self.own.clone() };
            let builder = ClientConfig::builder_with_provider(provider);
            let builder = builder.with_safe_default_protocol_versions().map_err(std::io::Error::other)?;
            Ok(Arc::new(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()))
        };
        self.config.get_or_try_init(make).await.cloned()
    }
}

impl PartialEq for Trust {
    fn eq(&self, other: &Self) -> bool {
        self.own == other.own
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange; docs/security.md says so")]
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn read_pem(path: &Path) -> std::io::Result<String> {
    let mut pem = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut pem)? as u64 > MAX_FILE_BYTES {
        return Err(std::io::Error::other(format!("it is larger than {}", bytesize::ByteSize(MAX_FILE_BYTES))));
    }
    // Joining files can leave a byte-order mark before each certificate, or no newline.
    Ok(String::from_utf8_lossy(&pem).replace('\u{feff}', "").replace("-----BEGIN", "\n-----BEGIN"))
}

fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>, Box<dyn std::error::Error>> {
    let pem = read_pem(path)?;
    let mut certificates = Vec::new();
    for (index, certificate) in CertificateDer::pem_slice_iter(pem.as_bytes()).enumerate() {
        let sound = certificate.ok().filter(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
        certificates.push(sound.ok_or_else(|| format!("certificate {} in it is damaged", index + 1))?);
    }
    if certificates.is_empty() {
        return Err("it holds no certificate".into());
    }
    Ok(certificates)
}
