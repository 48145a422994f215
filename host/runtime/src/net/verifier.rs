//! Accepts a server whose own certificate is in `tls.ca`, as curl does.
//!
//! `openssl req -x509` marks a certificate as an authority, and by default gives it a common name and no alternative
//! one. The usual verifier refuses both in a server's certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// The identifier of the common name, in DER.
const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];

#[derive(Debug)]
pub(super) struct Verifier {
    pub usual: Arc<WebPkiServerVerifier>,
    pub own: Arc<[CertificateDer<'static>]>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForNameContext, Other};
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // Its dates are checked before either of these, and have errors of their own.
            Err(Error::InvalidCertificate(Other(_) | NotValidForNameContext { .. }))
                if self.own.contains(certificate) => {}
            verdict => return verdict,
        }
        match verify_server_name(&ParsedCertificate::try_from(certificate)?, name) {
            Err(Error::InvalidCertificate(NotValidForNameContext { presented, .. }))
                if presented.is_empty() && has_common_name(certificate, &name.to_str()) => {}
            verdict => verdict?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// In a subject, the identifier is followed by a type of string, a length and the text.
fn has_common_name(certificate: &CertificateDer<'_>, name: &str) -> bool {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates([certificate.clone()]);
    let mut windows = store.roots.iter().flat_map(|root| root.subject.windows(COMMON_NAME.len() + 2 + name.len()));
    windows.any(|window| match window.strip_prefix(&COMMON_NAME) {
        Some([_, length, text @ ..]) => {
            usize::from(*length) == name.len() && text.eq_ignore_ascii_case(name.as_bytes())
        }
        _ => false,
    })
}
