//! A manifest that has been compiled, checked and linked.

mod checks;
mod kind;
mod links;
mod steps;
mod types;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;
use serde::Serialize;

pub use kind::Kind;

use crate::loader::{Platform, Problems};
use crate::manifest::Settings;
use crate::program::Program;
use crate::reload::Previous;
use crate::sandbox::{Secrets, Trust};
use crate::unfit::Unfit;
use crate::version::{Blueprint, Directory, Target, Version, Wiring};
use crate::{Diagnostic, Manifest};
use links::{Linker, Resolved};

/// A system that is ready to start. Give it to a [`Host`](crate::Host), or take its [`steps`](Self::steps).
pub struct Plan {
    pub(crate) platform: Arc<Platform>,
    manifest: Arc<Manifest>,
    entries: IndexMap<String, Entry>,
    warnings: Vec<Diagnostic>,
}

struct Entry {
    planned: Planned,
    version: Arc<Version>,
    wiring: Arc<Wiring>,
}

/// How one component will run.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Planned {
    /// Its name in the manifest.
    pub name: String,
    /// What the host does with it.
    pub kind: Kind,
    /// The digest of its file.
    pub sha256: String,
    /// Whether it uses WASI 0.3 or async functions, and so takes many calls at once.
    pub is_async: bool,
    /// Where it serves HTTP.
    pub listen: Option<SocketAddr>,
    /// The interfaces that it takes from earlier components.
    pub links: Vec<Link>,
}

/// An import, and the component that provides it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// As the importer names it.
    pub interface: String,
    /// The component that exports it.
    pub provider: String,
}

impl Plan {
    /// `programs` are in the manifest's order. Versions that are unchanged since `previous` are kept.
    pub(crate) fn new(
        platform: Arc<Platform>,
        manifest: Manifest,
        programs: &[Arc<Program>],
        previous: Option<Previous<'_>>,
    ) -> Result<Self, Problems> {
        let manifest = Arc::new(manifest);
        let secrets = Arc::new(Secrets::new(manifest.secrets()));
        let mut linker = Linker::new(&manifest, programs);
        let mut problems = Problems::default();
        let mut drafts: Vec<(Arc<Version>, Resolved)> = Vec::new();

        for ((name, component), program) in manifest.components.iter().zip(programs) {
            let untouched = previous.and_then(|previous| previous.untouched(name));
            let settings = untouched.map_or(&component.settings, |version| &*version.settings);
            let resolved =
                linker.resolve(name, settings).map_err(|unfit| problems.add(name, unfit.at(&manifest, name)));
            let blueprint = blueprint(&platform, &manifest, name, settings, program)
                .map_err(|unfit| problems.add(name, unfit.at(&manifest, name)));
            let (Ok(resolved), Ok(blueprint), true) = (resolved, blueprint, problems.0.is_empty()) else { continue };

            let running = previous.and_then(|previous| previous.plan.entries.get(name));
            let is_replaced = |provider: &str| {
                let new = manifest.components.get_index_of(provider).and_then(|index| drafts.get(index));
                let old = previous.and_then(|previous| previous.plan.version(provider));
                !new.zip(old).is_some_and(|((new, _), old)| Arc::ptr_eq(new, old))
            };
            let unchanged = running.filter(|Entry { version, planned, .. }| {
                version.is_built_from(&blueprint)
                    && planned.links == resolved.links
                    && !version.keeps_resources_of.lock().iter().any(|provider| is_replaced(provider))
            });
            let version = match unchanged {
                Some(entry) => entry.version.clone(),
                None => Version::new(blueprint, &platform, &secrets, running.map(|entry| &*entry.version)),
            };
            drafts.push((version, resolved));
        }

        let drafts = problems.or(drafts)?;
        let entries = wire(&manifest, &drafts);
        let warnings = checks::warnings(&manifest, entries.values().map(|entry| (&entry.planned, &*entry.version)));
        if let Some(problem) = platform.engines.cache.problem().filter(|_| previous.is_none()) {
            tracing::warn!(
                "{problem}; every start will compile again, unless you name another folder with --cache-dir"
            );
        }
        if let Some(address) = manifest.admin.listen.filter(|address| address.port() != 0) {
            platform.admin_port.store(address.port(), Relaxed);
        }
        let plan = Self { platform, manifest, entries, warnings };
        if previous.is_none() {
            plan.take_over();
        }
        Ok(plan)
    }

    /// What it was made from.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The components, in the manifest's order.
    pub fn components(&self) -> impl ExactSizeIterator<Item = &Planned> {
        self.entries.values().map(|entry| &entry.planned)
    }

    /// What is allowed, but is probably a mistake.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    pub(crate) fn versions(&self) -> impl Iterator<Item = &Arc<Version>> {
        self.entries.values().map(|entry| &entry.version)
    }

    pub(crate) fn version(&self, name: &str) -> Option<&Arc<Version>> {
        self.entries.get(name).map(|entry| &entry.version)
    }

    /// Sends calls and requests to this plan's versions from now on.
    pub(crate) fn take_over(&self) {
        for Entry { version, wiring, .. } in self.entries.values() {
            version.take_over(wiring.clone());
        }
    }
}

fn blueprint(
    platform: &Platform,
    manifest: &Manifest,
    name: &str,
    settings: &Settings,
    program: &Arc<Program>,
) -> Result<Blueprint, Unfit> {
    let mut settings = settings.clone();
    if manifest.lone && program.known.handler.is_none() {
        settings.listen = None;
    }
    let kind = checks::kind(name, &settings, program)?;
    checks::folders(&settings.allow, &platform.loader.cache_dir)?;
    let trust = Trust::load(&settings.tls)?;
    Ok(Blueprint { name: name.to_owned(), kind, settings, program: program.clone(), trust })
}

/// Points each version at the others. One that is running already is left until the plan takes over.
fn wire(manifest: &Arc<Manifest>, drafts: &[(Arc<Version>, Resolved)]) -> IndexMap<String, Entry> {
    let versions = drafts.iter().map(|(version, _)| Arc::downgrade(version)).collect();
    let directory = Arc::new(Directory { manifest: manifest.clone(), versions });
    let entry = |(version, resolved): &(Arc<Version>, Resolved)| {
        let target = |&(provider, function): &(usize, usize)| Target { provider: drafts[provider].0.clone(), function };
        let targets = resolved.targets.iter().map(target).collect();
        let wiring = Arc::new(Wiring { directory: directory.clone(), links: resolved.links.clone(), targets });
        version.wire_if_new(&wiring);
        let planned = Planned {
            name: version.name().to_owned(),
            kind: version.kind,
            sha256: version.program.sha256.clone(),
            is_async: version.program.is_async,
            listen: version.settings.listen,
            links: resolved.links.clone(),
        };
        (planned.name.clone(), Entry { planned, version: version.clone(), wiring })
    };
    drafts.iter().map(entry).collect()
}
