//! Finds the component in a manifest.

use oci_client::manifest::{OciImageIndex, OciImageManifest, OciManifest};

use super::{Digest, PullError};
use crate::program::MAX_COMPONENT_BYTES;

/// The layer type of the CNCF layout, and the one that tools wrote before it.
const WASM_LAYERS: [&str; 2] = ["application/wasm", oci_client::manifest::WASM_LAYER_MEDIA_TYPE];

/// What a manifest points at.
pub(super) enum Artifact {
    Component(Layer),
    Index { manifest: Digest },
}

/// A component's bytes, as a manifest describes them. The size is within the host's limit.
pub(super) struct Layer {
    pub digest: Digest,
    pub size: u64,
}

impl Artifact {
    pub fn parse(manifest: &[u8]) -> Result<Self, PullError> {
        match serde_json::from_slice(manifest) {
            Ok(OciManifest::Image(image)) => wasm_layer(&image).map(Self::Component),
            Ok(OciManifest::ImageIndex(index)) => wasm_entry(&index).map(|manifest| Self::Index { manifest }),
            Err(_) => Err(PullError::Layout("something other than an OCI manifest".into())),
        }
    }
}

fn wasm_layer(image: &OciImageManifest) -> Result<Layer, PullError> {
    let wasm: Vec<_> = image.layers.iter().filter(|layer| WASM_LAYERS.contains(&layer.media_type.as_str())).collect();
    let layer = match (&wasm[..], image.layers.first()) {
        ([layer], _) => layer,
        ([], Some(other)) => return Err(PullError::Layout(format!("a layer of type {:.100?}", other.media_type))),
        _ => return Err(PullError::Layout(format!("{} Wasm layers", wasm.len()))),
    };
    let size = u64::try_from(layer.size).map_err(|_| PullError::Layout("a layer of negative size".into()))?;
    if size > MAX_COMPONENT_BYTES {
        return Err(PullError::TooLarge { size });
    }
    Ok(Layer { digest: Digest::parse(&layer.digest)?, size })
}

fn wasm_entry(index: &OciImageIndex) -> Result<Digest, PullError> {
    let wasm = index.manifests.iter().filter_map(|entry| {
        let platform = entry.platform.as_ref().filter(|platform| platform.architecture.to_string() == "wasm")?;
        Some((platform.os.to_string() == "wasip1", entry))
    });
    // A core module is chosen only when it is alone, so that the loader can say what is wrong with it.
    match wasm.min_by_key(|(is_module, _)| *is_module) {
        Some((_, entry)) => Digest::parse(&entry.digest),
        None => Err(PullError::Layout("an index with no entry for the wasm architecture".into())),
    }
}
