//! Checksums for the compile cache.
//!
//! Wasmtime keeps each entry as a zstd frame with no checksum, so a damaged one may be run as native code.
//! Its decoder does verify a checksum that is there, and compiles afresh if that fails.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;

/// The bit in a frame's fifth byte that announces a checksum.
const HAS_CHECKSUM: u8 = 1 << 2;

/// Gives one to each entry that lacks it. An entry that cannot be rewritten still serves as it is.
pub(crate) fn add_missing(cache_dir: &Path) {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = inside(&cache_dir.join("modules")).flat_map(|version| inside(&version));
    for entry in files.filter(|file| file.extension().is_none()) {
        // Wasmtime's clean-up leaves a file of this name alone until it is old.
        let draft = entry.with_extension(format!("wip-checksum-{}", std::process::id()));
        if let Err(error) = add(&entry, &draft) {
            tracing::debug!("cannot add a checksum to {}: {error}", entry.display());
            _ = fs::remove_file(draft);
        }
    }
}

fn add(entry: &Path, draft: &Path) -> io::Result<()> {
    let (mut file, mut header) = (File::open(entry)?, [0; 5]);
    file.read_exact(&mut header)?;
    if header[4] & HAS_CHECKSUM != 0 {
        return Ok(());
    }
    file.rewind()?;
    let mut encoder = zstd::Encoder::new(File::create(draft)?, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    zstd::stream::copy_decode(file, &mut encoder)?;
    encoder.finish()?;
    fs::rename(draft, entry)
}
