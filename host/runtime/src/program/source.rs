//! A component's bytes, from a file or a registry.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytesize::ByteSize;
use ring::digest::{SHA256, digest};
use tokio::task::spawn_blocking;

use super::{MAX_COMPONENT_BYTES, oci};
use crate::error::LoadError;

pub(crate) enum Location<'a> {
    File(&'a Path),
    /// A reference, the folder for local copies, and whom to tell the bytes done and the total of a download.
    Registry(&'a str, &'a Path, &'a (dyn Fn(u64, u64) + Send + Sync)),
}

pub(crate) struct Source {
    /// How messages name it.
    pub label: String,
    pub sha256: String,
    pub bytes: Vec<u8>,
}

impl Source {
    pub fn new(label: String, bytes: Vec<u8>) -> Self {
        Self { label, sha256: sha256(&bytes), bytes }
    }

    /// Refuses content with another digest than `pinned` before anything parses it.
    pub async fn read(wasm: String, location: Location<'_>, pinned: Option<&str>) -> Result<Self, LoadError> {
        let label = wasm.clone();
        let hash = |bytes| Self::new(label, bytes);
        let hashing = match location {
            Location::File(path) => {
                let path = path.to_owned();
                spawn_blocking(move || read_file(&path, MAX_COMPONENT_BYTES).map(hash))
            }
            Location::Registry(reference, copies, progress) => {
                let bytes = (oci::pull(reference, pinned, copies, progress).await)
                    .map_err(|error| LoadError::new(format!("cannot pull {wasm}: {error}")))?;
                spawn_blocking(move || Ok(hash(bytes)))
            }
        };
        let source = (hashing.await.unwrap_or_else(|error| Err(error.into())))
            .map_err(|error| LoadError::new(format!("cannot read {wasm}: {error}")))?;
        if let Some(pinned) = pinned.filter(|pinned| *pinned != source.sha256) {
            return Err(LoadError::new(format!("{wasm} has the sha256 {}, not {pinned}", source.sha256))
                .key("sha256")
                .help("if you trust the new content, put its digest in `sha256`"));
        }
        Ok(source)
    }
}

/// In hex. Ring's is twice as quick as `sha2`'s on a CPU with no SHA instructions.
pub(crate) fn sha256(content: &[u8]) -> String {
    digest(&SHA256, content).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever, and a device has no size.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {}", ByteSize(limit))));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
