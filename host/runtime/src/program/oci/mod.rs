//! Fetches components from OCI registries, in the CNCF Wasm artifact layout.
//!
//! A tag is looked up at the registry every time. Whatever a digest names is read from the local
//! copy when there is one, so a pinned component needs no registry after its first pull.

mod artifact;
mod credentials;
mod error;
mod registry;
mod store;

use std::path::Path;

use oci_client::Reference;

use artifact::Artifact;
pub(crate) use error::PullError;
use registry::Registry;
use store::{Digest, Store};

/// Returns the component that `reference` names, as in `registry/name:tag` or `registry/name@sha256:…`.
///
/// A local copy whose SHA-256 is `pinned` is taken as it is. `progress` is told the bytes done and the total, and
/// only while there is a download.
pub(crate) async fn pull(
    reference: &str,
    pinned: Option<&str>,
    cache_dir: &Path,
    progress: &(dyn Fn(u64, u64) + Send + Sync),
) -> Result<Vec<u8>, PullError> {
    let mut store = Store::new(cache_dir);
    if let Some(hex) = pinned
        && let Ok(digest) = Digest::parse(&format!("sha256:{}", hex.to_ascii_lowercase()))
        && let Some(wasm) = store.get(&digest).await
    {
        return Ok(wasm);
    }
    let mut reference = parse(reference)?;
    let mut registry = Registry::new(&reference);

    let mut artifact = manifest(&reference, &mut registry, &mut store).await?;
    if let Artifact::Index { manifest: digest } = &artifact {
        reference = reference.clone_with_digest(digest.to_string());
        artifact = manifest(&reference, &mut registry, &mut store).await?;
    }
    let Artifact::Component(layer) = artifact else {
        return Err(PullError::Layout("an index of indexes".into()));
    };

    if let Some(wasm) = store.get(&layer.digest).await {
        return Ok(wasm);
    }
    let wasm = registry.layer(&layer, progress).await?;
    store.put(&layer.digest, &wasm).await;
    Ok(wasm)
}

fn parse(text: &str) -> Result<Reference, PullError> {
    // The parser would send a name with no registry to Docker Hub.
    if !text.split_once('/').is_some_and(|(host, _)| host == "localhost" || host.contains(['.', ':'])) {
        return Err(PullError::Reference("it names no registry".into()));
    }
    text.parse().map_err(|error: oci_client::ParseError| PullError::Reference(error.to_string()))
}

async fn manifest(reference: &Reference, registry: &mut Registry, store: &mut Store) -> Result<Artifact, PullError> {
    if let Some(pin) = reference.digest()
        && let Some(manifest) = store.get(&Digest::parse(pin)?).await
    {
        return Artifact::parse(&manifest);
    }
    let manifest = registry.manifest(reference).await?;
    let artifact = Artifact::parse(&manifest)?;
    let digest = Digest::of(&manifest);
    store.put(&digest, &manifest).await;
    if reference.digest().is_none() {
        tracing::info!("oci://{reference} is {digest}");
    }
    Ok(artifact)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_reference_must_name_its_registry() {
        for (text, registry) in [("localhost/app:1", "localhost"), ("registry.example/a/b", "registry.example")] {
            assert_eq!(parse(text).unwrap().registry(), registry);
        }
        for text in ["", "app:1.0", "team/app:1.0"] {
            assert!(parse(text).unwrap_err().to_string().contains("names no registry"), "{text}");
        }
    }
}
