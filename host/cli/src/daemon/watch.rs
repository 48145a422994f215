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

const INTERVAL: Duration = Duration::from_millis(200);

/// Inode, size and time of change; `None` while the file is absent.
type Stamp = Option<(u64, u64, SystemTime)>;

#[derive(Default)]
pub struct Watcher(Mutex<HashMap<PathBuf, Stamp>>);

impl Watcher {
    /// Also watches the files of this manifest, from their present state.
    pub fn add(&self, manifest: &Manifest) {
        let settings = || manifest.components.values().map(|component| &component.settings);
        let code = settings().filter_map(|settings| match &settings.wasm {
            Wasm::File(path) => Some(path),
            _ => None,
        });
        let authorities = settings().filter_map(|settings| settings.tls.ca.as_ref());
        let mut stamps = self.0.lock();
        for path in manifest.path.iter().chain(code).chain(authorities).chain(&manifest.inputs.files) {
            stamps.entry(path.clone()).or_insert_with(|| stamp(path));
        }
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
        for (path, seen) in self.0.lock().iter_mut() {
            let now = stamp(path);
            has_changed |= std::mem::replace(seen, now) != now;
        }
        has_changed
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), file.modified().ok()?))
}
