//! What every command that reads a system shares: finding its manifest, and showing progress.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use cotillion_runtime::manifest::Reader;
use cotillion_runtime::{Diagnostic, Loader, Manifest, Progress};
use tracing::{debug, info};

use crate::output::log::Log;
use crate::output::text;

/// The manifest that a command reads if it is given none.
pub const DEFAULT_FILE: &str = "system.toml";

/// Makes this program the child process in which a host compiles.
pub const COMPILER_ARGUMENT: &str = "--compile-for-parent";

#[derive(clap::Args)]
pub struct SystemArgs {
    /// A manifest, its folder, or a lone component
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    #[command(flatten)]
    pub variables: VariableArgs,
    #[command(flatten)]
    pub cache: CacheArgs,
}

#[derive(clap::Args)]
pub struct VariableArgs {
    /// Take the variables that are not set from this file of NAME=value lines
    #[arg(long, global = true, value_name = "FILE")]
    pub env_file: Vec<PathBuf>,
}

impl VariableArgs {
    pub fn reader(&self) -> Result<Reader, Diagnostic> {
        self.env_file.iter().try_fold(Reader::new(), Reader::env_file)
    }
}

#[derive(clap::Args)]
pub struct CacheArgs {
    /// Where compiled and pulled components are kept [default: cotillion-host in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "COTILLION_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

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
    // On Linux this is the same program even after an upgrade has replaced its file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() };
    let loader = Loader::new().compiler(program, [COMPILER_ARGUMENT]);
    let loader = loader.on_progress(move |progress| show_progress(progress, &log));
    match &cache.cache_dir {
        Some(folder) => loader.cache_dir(folder),
        None => loader,
    }
}

pub fn show_progress(progress: Progress<'_>, log: &Log) {
    match progress {
        Progress::Pulling { component, done, total } => {
            let activity = format!("pulling {component} ({} of {})", ByteSize(done), ByteSize(total));
            log.show_activity(component, Some(activity));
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
