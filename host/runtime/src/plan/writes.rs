//! Keeps `allow.write` away from the files that decide what the host runs, and with which grants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Blueprint;
use crate::error::LoadError;
use crate::manifest::{Manifest, Wasm};

const CACHE: &str = "the compile cache";
const SET: &str = "the folder of a plugin set";

/// An error for each writable folder that covers such a file, with the name of its component.
///
/// It takes the settings from `blueprints`, since a reload of one component leaves the others with those that they had.
pub(crate) fn unsafe_writes<'a>(
    manifest: &Manifest,
    blueprints: &'a [Blueprint],
    cache_dir: &Path,
) -> Vec<(&'a str, LoadError)> {
    let grants: Vec<_> = (blueprints.iter())
        .flat_map(|it| it.settings.allow.write.iter().map(move |folder| (&*it.planned.name, folder.shared_part())))
        .collect();
    if grants.is_empty() {
        return Vec::new();
    }
    let cache = std::path::absolute(cache_dir).unwrap_or_else(|_| cache_dir.to_owned());
    let files = trusted_files(manifest, blueprints, &cache);
    // A link on the way to a file could be turned to point elsewhere, so each step of its path counts.
    let mut steps = BTreeMap::new();
    for file @ (_, path) in &files {
        path.ancestors().for_each(|step| _ = steps.entry(resolved(step)).or_insert(file));
    }
    let refusal = |(name, folder): (&'a str, &Path)| {
        let real = resolved(folder);
        let below = steps.range(real.clone()..).next().filter(|(step, _)| step.starts_with(&real));
        let (what, path) = below.map(|(_, file)| *file).or_else(|| {
            files.iter().find(|(what, path)| [CACHE, SET].contains(what) && real.starts_with(resolved(path)))
        })?;
        let message = format!("`allow.write` on {} covers {what}, {}", folder.display(), path.display());
        let help = "a guest that can change that can change what the host runs; grant a folder that holds only data";
        Some((name, LoadError::new(message).key("allow.write").help(help)))
    };
    grants.into_iter().filter_map(refusal).collect()
}

/// An error for each set whose members could read the files of a set's members, where their secrets are,
/// or whose own folder is another's too.
pub(crate) fn shared_sets(blueprints: &[Blueprint]) -> Vec<(&str, LoadError)> {
    let sets: Vec<_> = blueprints.iter().filter_map(|it| Some((it, resolved(&it.settings.set()?.folder)))).collect();
    let mut errors = Vec::new();
    for (index, (Blueprint { planned, settings, .. }, own)) in sets.iter().enumerate() {
        if let Some((other, _)) = sets[..index].iter().find(|(_, folder)| folder == own) {
            let message = format!("the sets {} and {} have the same folder", other.planned.name, planned.name);
            errors.push((&*planned.name, LoadError::new(message).key("folder")));
        }
        for granted in settings.allow.read.iter().map(|folder| resolved(folder.shared_part())) {
            if let Some((_, folder)) = sets.iter().find(|(_, it)| it.starts_with(&granted) || granted.starts_with(it)) {
                let message = format!("`allow.read` on {} covers {SET}, {}", granted.display(), folder.display());
                let help = "each member could read the others' secrets there; grant a folder that holds only data";
                errors.push((&*planned.name, LoadError::new(message).key("allow.read").help(help)));
            }
        }
    }
    errors
}

/// An error for each grant that lets a guest change a key-value store's file or a listener's key, or lets a member read one.
pub(crate) fn exposed_files<'a>(manifest: &Manifest, blueprints: &'a [Blueprint]) -> Vec<(&'a str, LoadError)> {
    let keys = manifest.listeners.values().filter_map(|it| Some(("the private key", resolved(&it.tls.as_ref()?.key))));
    let stores = blueprints.iter().filter_map(|it| Some(("the store", resolved(it.settings.store_file()?))));
    let files: Vec<_> = stores.chain(keys).collect();
    let mut errors = Vec::new();
    for Blueprint { planned, settings, .. } in blueprints.iter().filter(|_| !files.is_empty()) {
        let read = settings.allow.read.iter().filter(|_| settings.set().is_some()).map(|it| ("allow.read", it));
        for (key, folder) in settings.allow.write.iter().map(|it| ("allow.write", it)).chain(read) {
            if let Some((what, file)) = files.iter().find(|(_, file)| file.starts_with(resolved(&folder.host))) {
                let message = format!("`{key}` on {} covers {what} {}", folder.host.display(), file.display());
                let help = "grant another folder, or move that file, which for a store is its `config.path`";
                errors.push((&*planned.name, LoadError::new(message).key(key).help(help)));
            }
        }
    }
    errors
}

fn trusted_files(manifest: &Manifest, blueprints: &[Blueprint], cache: &Path) -> Vec<(&'static str, PathBuf)> {
    let mut files = vec![(CACHE, cache.to_owned())];
    files.extend(manifest.path.clone().map(|path| ("the manifest", path)));
    files.extend(std::env::current_exe().map(|path| ("the host's binary", path)));
    files.extend(manifest.inputs.files.iter().map(|path| ("the file of a secret", path.clone())));
    files.extend(manifest.admin.control.clone().map(|path| ("the control socket", path)));
    for settings in blueprints.iter().map(|blueprint| &blueprint.settings) {
        if let Wasm::File(path) = &settings.wasm {
            files.push(("a component", path.clone()));
        }
        files.extend(settings.set().map(|set| (SET, set.folder.clone())));
        files.extend(settings.tls.ca.clone().map(|path| ("a `tls.ca`", path)));
    }
    files
}

/// `path` with no symbolic links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}
