//! What every command that reads a system shares: finding its manifest, and showing progress.

use std::path::Path;

use bytesize::ByteSize;
use cotillion_runtime::manifest::Reader;
use cotillion_runtime::{Diagnostic, Loader, Manifest, Progress};
use tracing::{debug, info};

use crate::args::{CacheArgs, DEFAULT_FILE};
use crate::log::Log;
use crate::text;

/// Reads a manifest, the one in a folder, or the system of a lone component.
pub fn manifest(file: &Path, reader: &Reader) -> Result<Manifest, Diagnostic> {
    let is_wasm = |extension: &std::ffi::OsStr| ["wasm", "wat"].iter().any(|it| extension.eq_ignore_ascii_case(it));
    if file.is_dir() {
        reader.load(file.join(DEFAULT_FILE))
    } else if file.starts_with("oci:") || file.extension().is_some_and(is_wasm) {
        Manifest::for_wasm(file)
    } else if file == Path::new(DEFAULT_FILE) && !file.exists() {
        Err(Diagnostic::new(format!("cannot read {DEFAULT_FILE}: there is none in this folder"))
            .help("name a manifest or a component, or begin a project with `cotillion-host new`"))
    } else {
        reader.load(file)
    }
}

/// An empty system is valid, but is more often a file that was not saved.
pub fn warn_if_empty(manifest: &Manifest) {
    if manifest.components.is_empty() {
        tracing::warn!("the manifest has no components");
    }
}

/// A loader that shows its progress in `log`.
pub fn loader(cache: &CacheArgs, log: &Log) -> Loader {
    let log = log.clone();
    let loader = Loader::new().on_progress(move |progress| show(progress, &log));
    match &cache.cache_dir {
        Some(folder) => loader.cache_dir(folder),
        None => loader,
    }
}

pub fn show(progress: Progress<'_>, log: &Log) {
    match progress {
        Progress::Pulling { component, done, total } => {
            log.show_activity(
                component,
                Some(format!("pulling {component} ({} of {})", ByteSize(done), ByteSize(total))),
            );
            if done == total {
                info!(component, "pulled {}", ByteSize(total));
            }
        }
        Progress::Compiling { component } => {
            log.show_activity(component, Some(format!("compiling {component}")));
            debug!(component, "compiling");
        }
        Progress::Compiled { component, cached, duration } => {
            log.show_activity(component, None);
            let how = if cached { "loaded from the cache" } else { "compiled" };
            info!(component, "{how} in {}", text::duration(duration));
        }
        _ => {}
    }
}
