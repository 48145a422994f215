//! The network side of a pull.

use std::error::Error;
use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::{Client, Reference, RegistryOperation};
use tokio::sync::OnceCell;

use super::PullError;
use super::artifact::Layer;
use super::credentials::{self, Credentials};

const MANIFESTS: [&str; 4] =
    [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that a registry may stay silent.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// One repository. It signs in on first use, so a pull from the local copy touches nothing.
pub(super) struct Registry {
    repository: Reference,
    session: OnceCell<(Client, Credentials)>,
}

impl Registry {
    pub fn new(repository: &Reference) -> Self {
        Self { repository: repository.clone(), session: OnceCell::new() }
    }

    /// The client verifies it against the reference's digest and the one that the registry states.
    pub async fn manifest(&self, reference: &Reference) -> Result<Bytes, PullError> {
        let (client, credentials) = self.session.get_or_try_init(|| self.sign_in()).await?;
        let pulled = client.pull_manifest_raw(reference, &credentials.auth, &MANIFESTS).await;
        pulled.map(|(manifest, _)| manifest).map_err(|error| self.explain(error, credentials))
    }

    /// The client verifies it against the layer's digest.
    pub async fn layer(
        &self,
        layer: &Layer,
        progress: &(dyn Fn(u64, u64) + Send + Sync),
    ) -> Result<Vec<u8>, PullError> {
        let (client, credentials) = self.session.get_or_try_init(|| self.sign_in()).await?;
        let digest = layer.digest.to_string();
        // Given only the digest, the client does not follow a manifest's `urls` to other hosts.
        let stream = client.pull_blob_stream(&self.repository, digest.as_str()).await;
        let mut stream = stream.map_err(|error| self.explain(error, credentials))?;

        let mut wasm = Vec::new();
        progress(0, layer.size);
        loop {
            match stream.try_next().await {
                Ok(Some(chunk)) if (wasm.len() + chunk.len()) as u64 <= layer.size => wasm.extend_from_slice(&chunk),
                Ok(None) if wasm.len() as u64 == layer.size => return Ok(wasm),
                Err(error) if !error.get_ref().is_some_and(|inner| inner.is::<DigestError>()) => {
                    return Err(PullError::Failed { registry: self.name(), cause: root_cause(&error) });
                }
                _ => return Err(PullError::Altered { expected: digest }),
            }
            progress(wasm.len() as u64, layer.size);
        }
    }

    async fn sign_in(&self) -> Result<(Client, Credentials), PullError> {
        // The client panics with no provider. This fails only if the embedder has chosen one.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that is built in")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let registry = self.repository.registry();
        let credentials = credentials::look_up(registry).await;
        let client = Client::try_from(ClientConfig {
            protocol: if is_loopback(registry) { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            user_agent: concat!("cotillion-host/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        });
        let client = client.map_err(|error| self.explain(error, &credentials))?;
        let signed_in = client.auth(&self.repository, &credentials.auth, RegistryOperation::Pull).await;
        signed_in.map_err(|error| self.explain(error, &credentials))?;
        Ok((client, credentials))
    }

    fn name(&self) -> String {
        self.repository.registry().to_owned()
    }

    fn explain(&self, error: OciDistributionError, credentials: &Credentials) -> PullError {
        use OciDistributionError::*;
        use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, NotFound, Unauthorized};

        let registry = self.name();
        let code = match &error {
            RegistryError { envelope, .. } => envelope.errors.first().map(|error| &error.code),
            AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 403, .. } => Some(&Denied),
            ServerError { code: 404, .. } => Some(&NotFound),
            _ => None,
        };
        match (code, &error) {
            (Some(Denied | Unauthorized), _) => PullError::Denied { registry, account: credentials.account.clone() },
            (Some(ManifestUnknown | NameUnknown | NotFound), _) => PullError::NotFound { registry },
            (_, RequestError(error)) => PullError::Unreachable { registry, cause: root_cause(error) },
            (_, DigestError(self::DigestError::VerificationError { expected, .. })) => {
                PullError::Altered { expected: expected.clone() }
            }
            _ => PullError::Failed { registry, cause: error.to_string() },
        }
    }
}

/// Only a registry on this machine is spoken to without TLS.
fn is_loopback(registry: &str) -> bool {
    let host = registry.split_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_loopback_goes_without_tls() {
        for registry in ["localhost", "localhost:5000", "127.0.0.1:5000", "127.1.2.3"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["localhost.example.com", "127.0.0.1.example.com:5000", "10.0.0.1:5000", "example.com"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}
