//! A manifest that has been compiled, checked and linked.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;

use super::loader::{Platform, Problems};
use super::version::Surroundings;
use crate::component::Version;
use crate::instance::Definition;
use crate::link::{Directory, Wiring};
use crate::manifest::{Diagnostic, Manifest};
use crate::plan::{self, Blueprint, Code, Planned, Resolver};
use crate::telemetry::Secrets;

/// A system that is ready to start. Give it to a [`Host`](crate::Host), or take its [`steps`](Self::steps).
pub struct Plan {
    pub(super) platform: Arc<Platform>,
    pub(super) entries: IndexMap<String, Entry>,
    /// The versions of earlier plans that may still be making calls.
    superseded: Vec<(Arc<Blueprint>, Weak<Definition>)>,
    directory: Arc<Directory>,
    warnings: Vec<Diagnostic>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub blueprint: Arc<Blueprint>,
    pub version: Version,
}

/// The running plan, to a plan that is to follow it.
#[derive(Clone, Copy)]
pub(super) struct Previous<'a> {
    pub plan: &'a Plan,
    /// The changes to every other component are left for another reload.
    pub only: Option<&'a str>,
}

impl<'a> Previous<'a> {
    pub fn untouched(self, name: &str) -> Option<&'a Blueprint> {
        Some(&self.plan.entries.get(name).filter(|_| self.only.is_some_and(|only| only != name))?.blueprint)
    }
}

impl Plan {
    /// `codes` are in the manifest's order. Versions that are unchanged since `previous` are kept.
    pub(super) fn new(
        platform: Arc<Platform>,
        manifest: Manifest,
        codes: &[Code],
        previous: Option<Previous<'_>>,
    ) -> Result<Self, Problems> {
        let provides = |interface: &str| platform.provides(interface);
        let (mut resolver, mut problems, mut blueprints) =
            (Resolver::new(&manifest, codes, &provides), Problems::default(), Vec::new());
        for ((name, component), code) in manifest.components.iter().zip(codes) {
            let settings = previous.and_then(|it| it.untouched(name)).map_or(&component.settings, |it| &it.settings);
            match resolver.plan(name, settings, code) {
                Ok(blueprint) => blueprints.push(Arc::new(blueprint)),
                Err(errors) => errors.into_iter().for_each(|error| problems.add(&manifest, name, error)),
            }
        }

        let running = previous.map(|previous| previous.plan);
        let mut earlier = running.map(Self::versions_that_may_call).unwrap_or_default();
        let misfits = resolver
            .misfits(earlier.iter().filter_map(|(it, definition)| Some((definition.upgrade()?.terms.id, &**it))));
        let (secrets, mut entries) = (Arc::new(Secrets::new(manifest.secrets())), IndexMap::<String, Entry>::new());
        for blueprint in blueprints {
            let (name, running_one) =
                (&blueprint.planned.name, running.and_then(|plan| plan.entries.get(&blueprint.planned.name)));
            // A provider that is missing here has an error of its own.
            let links = blueprint
                .planned
                .links
                .iter()
                .map(|link| Some((link, entries.get(&link.provider)?.version.component.clone())));
            let surroundings = Surroundings {
                component: running_one.map(|entry| entry.version.component.clone()).unwrap_or_default(),
                links: links.flatten().collect(),
                excluded: misfits.get(name).cloned().unwrap_or_default(),
                secrets: secrets.clone(),
            };
            match platform.version(&blueprint, surroundings) {
                Ok(version) => {
                    let is_kept = |name: &String| {
                        entries.get(name).is_some_and(|it| running.is_some_and(|plan| plan.has(name, it)))
                    };
                    let entry = Entry { blueprint: blueprint.clone(), version };
                    let entry =
                        running_one.filter(|running| running.can_stand_for(&entry, is_kept)).cloned().unwrap_or(entry);
                    entries.insert(name.clone(), entry);
                }
                Err(error) => problems.add(&manifest, name, error),
            }
        }
        problems.or(())?;

        let warnings = plan::warnings(&manifest, entries.values().map(|entry| &*entry.blueprint));
        if let Some(problem) = platform.engines.cache.problem().filter(|_| previous.is_none()) {
            tracing::warn!(
                "{problem}; every start will compile again, unless you name another folder with --cache-dir"
            );
        }
        if let Some(address) = manifest.admin.listen.filter(|address| address.port() != 0) {
            platform.admin_port.store(address.port(), Relaxed);
        }
        let known = |(name, Entry { version, .. }): (&String, _)| {
            (name.clone(), (version.component, Arc::downgrade(&version.definition)))
        };
        let components = entries.iter().map(|(name, entry)| known((name, entry.clone()))).collect();
        let directory = Arc::new(Directory { manifest: Arc::new(manifest), components });
        earlier.retain(|(it, _)| entries.get(&it.planned.name).is_none_or(|entry| !Arc::ptr_eq(&entry.blueprint, it)));
        let plan = Self { platform, entries, superseded: earlier, directory, warnings };
        plan.wirings().for_each(|wiring| _ = wiring.directory.write().get_or_insert_with(|| plan.directory.clone()));
        Ok(plan)
    }

    /// What it was made from.
    pub fn manifest(&self) -> &Manifest {
        &self.directory.manifest
    }

    /// The components, in the manifest's order.
    pub fn components(&self) -> impl ExactSizeIterator<Item = &Planned> {
        self.entries.values().map(|entry| &entry.blueprint.planned)
    }

    /// What is allowed, but is probably a mistake.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Whether this very version is in the plan.
    pub(super) fn has(&self, name: &str, entry: &Entry) -> bool {
        self.entries.get(name).is_some_and(|own| Arc::ptr_eq(&own.blueprint, &entry.blueprint))
    }

    /// Has the versions that were kept see the components of this plan.
    pub(super) fn take_over(&self) {
        self.wirings().for_each(|wiring| *wiring.directory.write() = Some(self.directory.clone()));
    }

    fn wirings(&self) -> impl Iterator<Item = &Wiring> {
        self.entries.values().filter_map(|entry| entry.version.definition.get())
    }

    fn versions_that_may_call(&self) -> Vec<(Arc<Blueprint>, Weak<Definition>)> {
        let own = self.entries.values().map(|it| (it.blueprint.clone(), Arc::downgrade(&it.version.definition)));
        self.superseded.iter().filter(|(_, definition)| definition.strong_count() > 0).cloned().chain(own).collect()
    }
}

impl Entry {
    /// Whether a reload can keep this running version in place of `new`. `is_kept` says so of the earlier components.
    fn can_stand_for(&self, new: &Self, is_kept: impl Fn(&String) -> bool) -> bool {
        let (running, definition) = (&self.version.definition, &new.version.definition);
        new.blueprint.is_same(&self.blueprint)
            && !definition.extensions.iter().zip(&running.extensions).any(|(new, old)| new.has_changed_since(old))
            && running.get::<Wiring>().is_none_or(|wiring| wiring.keeps.lock().iter().all(is_kept))
    }
}
