use bytesize::ByteSize;

use super::registry::MAX_MANIFEST;
use crate::program::MAX_COMPONENT_BYTES;

/// Why a pull gave no component. Text from the registry is cut short.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PullError {
    #[error("the reference is not valid ({0}): write oci://registry/name:tag, or oci://registry/name@sha256:DIGEST")]
    Reference(String),
    #[error("the digest {0:.100?} is not `sha256:` and 64 lower-case hex digits")]
    Digest(String),
    #[error(
        "cannot reach {registry}: {cause}. \
         A component that is pinned by digest starts without its registry once it has been pulled"
    )]
    Unreachable { registry: String, cause: String },
    #[error("{registry} refused a pull {account}: check the name, and run `docker login {registry}`")]
    Denied { registry: String, account: String },
    #[error("{registry} does not have it: check the name, and the tag or digest")]
    NotFound { registry: String },
    #[error("the pull from {registry} failed: {cause:.300}")]
    Failed { registry: String, cause: String },
    #[error(
        "the registry holds {0} there, where a component has one layer of type application/wasm: \
         push it with `wkg oci push`"
    )]
    Layout(String),
    #[error("the component is {}, over the limit of {}", ByteSize(*size), ByteSize(MAX_COMPONENT_BYTES))]
    TooLarge { size: u64 },
    #[error("the registry's manifest is over the limit of {}", ByteSize(MAX_MANIFEST))]
    ManifestTooLarge,
    #[error("the registry sent content that does not match its digest, {expected:.100}: push the component again")]
    Altered { expected: String },
}
