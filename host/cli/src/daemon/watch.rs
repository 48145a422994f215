//! `--watch`: noticing that the manifest, or a file that it names, has changed.
//!
//! It polls. Notifications are lost when a build removes the folder or a mount swaps a link, and
//! do not cross every container's or network's file system.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cotillion_runtime::manifest::{Manifest, Wasm};
use parking_lot::Mutex;
use walkdir::{DirEntry, WalkDir};

const INTERVAL: Duration = Duration::from_millis(200);

/// Below a watched folder, what a build writes is no change to its sources.
const OUTPUT_FOLDERS: [&str; 4] = ["target", "build", "node_modules", "__pycache__"];

/// Inode, size and time of change; `None` while the file is absent.
type Stamp = Option<(u64, u64, SystemTime)>;

#[derive(Default)]
pub struct Watcher {
    files: Mutex<HashMap<PathBuf, Stamp>>,
    sources: Mutex<Vec<Snapshot>>,
}

/// Some files and folders, and the state of every source in them.
#[derive(Clone, PartialEq)]
pub struct Snapshot {
    roots: Vec<PathBuf>,
    stamps: HashMap<PathBuf, Stamp>,
}

impl Snapshot {
    pub fn of(roots: &[PathBuf]) -> Self {
        let is_source = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_output = entry.file_type().is_dir() && OUTPUT_FOLDERS.contains(&&*name) || name.ends_with(".wasm");
            entry.depth() == 0 || !(is_output || name.starts_with(['.', '#']) || name.ends_with('~'))
        };
        let walk = |root: &PathBuf| {
            // `*.py` is each such file in its folder, or below.
            let suffix = root.file_name().and_then(|name| Some(name.to_str()?.strip_prefix('*')?.to_owned()));
            let root = root.parent().filter(|_| suffix.is_some()).unwrap_or(root);
            let entries = WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_source).flatten();
            entries.filter(move |it| suffix.as_ref().is_none_or(|end| it.file_name().to_string_lossy().ends_with(end)))
        };
        let files = roots.iter().flat_map(walk).filter(|entry| entry.file_type().is_file());
        Self { roots: roots.to_vec(), stamps: files.map(|it| (it.path().to_owned(), stamp(it.path()))).collect() }
    }
}

impl Watcher {
    /// Also watches the files of this manifest, from their present state.
    pub fn add(&self, manifest: &Manifest) {
        let authorities = manifest.components.values().filter_map(|it| it.settings.tls.ca.as_ref());
        self.add_files(manifest.path.iter().chain(code(manifest)).chain(authorities).chain(&manifest.inputs.files));
    }

    pub fn add_files<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) {
        let mut stamps = self.files.lock();
        for path in paths {
            stamps.entry(path.clone()).or_insert_with(|| stamp(path));
        }
    }

    pub fn set_sources(&self, sources: Vec<Snapshot>) {
        *self.sources.lock() = sources;
    }

    /// Takes the present state of the components' files as seen.
    pub fn accept_code(&self, manifest: &Manifest) {
        self.files.lock().extend(code(manifest).map(|path| (path.clone(), stamp(path))));
    }

    /// Resolves once something has changed and then held still, so that a file is not read half written.
    pub async fn changed(&self) {
        let mut has_changed = false;
        loop {
            tokio::time::sleep(INTERVAL).await;
            match self.refresh() {
                true => has_changed = true,
                false if has_changed => return,
                false => {}
            }
        }
    }

    fn refresh(&self) -> bool {
        let mut has_changed = false;
        for (path, seen) in self.files.lock().iter_mut() {
            let now = stamp(path);
            has_changed |= std::mem::replace(seen, now) != now;
        }
        for seen in self.sources.lock().iter_mut() {
            let now = Snapshot::of(&seen.roots);
            has_changed |= *seen != now;
            *seen = now;
        }
        has_changed
    }
}

fn code(manifest: &Manifest) -> impl Iterator<Item = &PathBuf> {
    manifest
        .components
        .values()
        .filter_map(|it| if let Wasm::File(path) = &it.settings.wasm { Some(path) } else { None })
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.modified().ok()?))
}
