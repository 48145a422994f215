//! Local copies of manifests and layers, each in a file named for its digest.

use std::fmt;
use std::path::{Path, PathBuf};

use tokio::fs;
use tokio::io::AsyncReadExt;

use super::PullError;
use crate::program::{MAX_COMPONENT_BYTES, sha256};

/// A SHA-256 in hex, and so safe in a path or a URL.
#[derive(PartialEq)]
pub(super) struct Digest(String);

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        Self(sha256(content))
    }

    pub fn parse(text: &str) -> Result<Self, PullError> {
        text.strip_prefix("sha256:")
            .filter(|hex| hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')))
            .map(|hex| Self(hex.to_owned()))
            .ok_or_else(|| PullError::Digest(text.to_owned()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

/// Every read is verified, so a file that is altered or half written is only a miss.
pub(super) struct Store {
    folder: PathBuf,
    warned: bool,
}

impl Store {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("oci/sha256"), warned: false }
    }

    pub async fn get(&self, digest: &Digest) -> Option<Vec<u8>> {
        let file = fs::File::open(self.folder.join(&digest.0)).await.ok()?;
        let mut content = Vec::new();
        file.take(MAX_COMPONENT_BYTES).read_to_end(&mut content).await.ok()?;
        (Digest::of(&content) == *digest).then_some(content)
    }

    /// A failure costs one warning, since the pull itself has worked.
    pub async fn put(&mut self, digest: &Digest, content: &[u8]) {
        if self.warned || self.get(digest).await.is_some() {
            return;
        }
        let write = async {
            fs::create_dir_all(&self.folder).await?;
            fs::write(self.folder.join(&digest.0), content).await
        };
        if let Err(error) = write.await {
            self.warned = true;
            tracing::warn!(
                "cannot keep a copy in {}, so the next start needs the registry: {error}",
                self.folder.display()
            );
        }
    }
}
