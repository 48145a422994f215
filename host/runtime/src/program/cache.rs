//! Compiled components, kept on disk.
//!
//! Wasmtime's own cache hashes each component again, compresses its entries, and runs a damaged one as native code.
//! An entry here is named for the digest that the loader has already, and is the code as it is, with a checksum.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::Mutex;
use wasmtime::Engine;

use super::artifact::Artifact;

/// Above this, the entries that have gone unused for longest are removed.
const MOST_BYTES: u64 = 2 << 30;

pub(crate) struct Cache {
    folder: PathBuf,
    /// What may be written before the folder is weighed again.
    room: Mutex<u64>,
    failure: OnceLock<io::Error>,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, room: Mutex::new(0), failure: OnceLock::new() }
    }

    /// The name of the entry for a file with this digest. The plain `engine` stands for all of one host's.
    pub(super) fn name(engine: &Engine, sha256: &str) -> String {
        let mut settings = DefaultHasher::new();
        (Artifact::FORMAT, engine.precompile_compatibility_hash()).hash(&mut settings);
        format!("{sha256}-{:016x}", settings.finish())
    }

    pub(super) fn put(&self, name: &str, artifact: &Artifact) {
        if let Err(error) = self.write(name, &artifact.0) {
            _ = self.failure.set(error);
        }
    }

    pub(super) fn remove(&self, name: &str) {
        _ = fs::remove_file(self.folder.join(name));
    }

    /// Why something that was compiled could not be kept, if that has happened.
    pub fn problem(&self) -> Option<String> {
        Some(format!("cannot write to the compile cache in {}: {}", self.folder.display(), self.failure.get()?))
    }

    pub(super) fn get(&self, name: &str) -> Option<Artifact> {
        check_trusted(&self.folder.metadata().ok()?).ok()?;
        // The open file is checked too, since whoever can write to a parent could swap the folder meanwhile.
        let (mut file, mut entry) = (File::open(self.folder.join(name)).ok()?, Vec::new());
        check_trusted(&file.metadata().ok()?).and_then(|()| file.read_to_end(&mut entry)).ok()?;
        let (code, _) = entry.split_last_chunk().filter(|(code, sum)| **sum == checksum(name, code))?;
        entry.truncate(code.len());
        Some(Artifact(entry))
    }

    fn write(&self, name: &str, code: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o755).create(&self.folder)?;
        check_trusted(&self.folder.metadata()?)?;
        let mut room = self.room.lock();
        if *room < code.len() as u64 {
            *room = MOST_BYTES.saturating_sub(self.trim()?);
        }
        *room = room.saturating_sub(code.len() as u64);
        drop(room);

        // The user who runs an image is often not the one who built it.
        let mut draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(&self.folder)?;
        draft.write_all(code)?;
        draft.write_all(&checksum(name, code))?;
        draft.persist(self.folder.join(name))?;
        Ok(())
    }

    /// Gives the bytes that are left. A full cache loses a quarter, so that it is not weighed at every write.
    fn trim(&self) -> io::Result<u64> {
        let describe = |entry: fs::DirEntry| {
            let file = entry.metadata().ok().filter(|it| it.is_file())?;
            Some((file.accessed().ok()?.max(file.modified().ok()?), file.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        let mut total = entries.iter().map(|(_, size, _)| size).sum();
        if total >= MOST_BYTES {
            entries.sort_unstable();
            for (_, size, path) in entries {
                if total > MOST_BYTES / 4 * 3 && fs::remove_file(path).is_ok() {
                    total -= size;
                }
            }
        }
        Ok(total)
    }
}

/// The host runs an entry as native code, so whoever can write one can do all that the host can.
fn check_trusted(metadata: &Metadata) -> io::Result<()> {
    check_access(rustix::process::geteuid().as_raw(), metadata.uid(), metadata.mode())
}

fn check_access(user: u32, owner: u32, mode: u32) -> io::Result<()> {
    if owner != user && owner != 0 {
        Err(io::Error::other(format!("it belongs to another user, with the id {owner}")))
    } else if mode & 0o022 != 0 {
        Err(io::Error::other("other users may write to it, which `chmod go-w` would end"))
    } else {
        Ok(())
    }
}

/// It covers the name, so that no entry can pass for another.
fn checksum(name: &str, code: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(name.as_bytes());
    hasher.update(code);
    hasher.finalize().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::check_access;

    #[test]
    fn only_what_belongs_to_the_user_or_to_root_is_trusted() {
        for (user, owner, is_trusted) in [(1000, 1000, true), (1000, 0, true), (1000, 1001, false), (0, 1000, false)] {
            assert_eq!(check_access(user, owner, 0o755).is_ok(), is_trusted, "{user} {owner}");
        }
    }
}
