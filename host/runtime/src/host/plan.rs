//! A manifest that has been compiled, checked and linked.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use cotillion_lifecycle::pool::VersionId;
use indexmap::IndexMap;

use super::listeners::{Listeners, step_name};
use super::loader::{Platform, Problems};
use super::version::Placement;
use crate::component::Version;
use crate::instance::Definition;
use crate::link::{Directory, Wiring};
use crate::manifest::{Diagnostic, Manifest};
use crate::net::Access;
use crate::plan::{self, Blueprint, Code, Kind, Planned, Resolver};

/// A system that is ready to start. Give it to a [`Host`](crate::Host), or take its [`steps`](Self::steps).
pub struct Plan {
    pub(super) platform: Arc<Platform>,
    pub(super) entries: IndexMap<String, Version>,
    pub(super) listeners: Listeners,
    /// The versions of earlier plans that may still be making calls.
    superseded: Vec<Weak<Definition>>,
    directory: Arc<Directory>,
    warnings: Vec<Diagnostic>,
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
        Some(&self.plan.entries.get(name).filter(|_| self.only.is_some_and(|only| only != name))?.definition.blueprint)
    }
}

impl Plan {
    /// `codes` are in the manifest's order. Versions that are unchanged since `previous` are kept.
    pub(super) fn new(
        platform: Arc<Platform>,
        mut manifest: Manifest,
        codes: &[Code],
        previous: Option<Previous<'_>>,
    ) -> Result<Self, Problems> {
        manifest.guard(|index| codes[index].is_store());
        let provides = |interface: &str| platform.provides(interface);
        let (mut resolver, mut problems, mut blueprints) =
            (Resolver::new(&manifest, codes, &provides), Problems::default(), Vec::new());
        for ((name, component), code) in manifest.components.iter().zip(codes) {
            let settings = previous.and_then(|it| it.untouched(name)).map_or(&component.settings, |it| &it.settings);
            match resolver.plan(name, settings, code) {
                Ok(blueprint) => blueprints.push(blueprint),
                Err(errors) => errors.into_iter().for_each(|error| problems.add(&manifest, name, error)),
            }
        }
        let unsafe_writes = plan::unsafe_writes(&manifest, &blueprints, &platform.loader.cache_dir);
        for (name, error) in unsafe_writes
            .into_iter()
            .chain(plan::shared_sets(&blueprints))
            .chain(plan::exposed_files(&manifest, &blueprints))
        {
            problems.add(&manifest, name, error);
        }

        let running = previous.map(|previous| previous.plan);
        let mut earlier = running.map(Self::versions_that_may_call).unwrap_or_default();
        let misfits = resolver.misfits(earlier.iter().map(|it| (it.spec.id, &it.blueprint)));
        platform.secrets.add(manifest.secrets());
        let mut entries = IndexMap::<String, Version>::new();
        for blueprint in blueprints {
            let name = blueprint.planned.name.clone();
            let old = running.and_then(|plan| plan.entries.get(&name));
            let placement = Placement {
                component: old.map(|old| old.component.clone()).unwrap_or_default(),
                provider: &|name| Some(entries.get(name)?.component.clone()),
                excluded: misfits.get(&name).cloned().unwrap_or_default(),
                old: old.map(|old| &*old.definition),
                member: None,
            };
            let is_kept = |name: &String| entries.get(name).zip(running).is_some_and(|(it, plan)| plan.has(it));
            match platform.version(blueprint, placement) {
                Ok(new) => {
                    let kept = old.filter(|old| can_stand_for(&old.definition, &new.definition, is_kept));
                    entries.insert(name, kept.cloned().unwrap_or(new));
                }
                Err(error) => problems.add(&manifest, &name, error),
            }
        }
        problems.or(())?;
        let listeners = platform.listeners(&manifest, &entries, previous)?;

        let warnings = plan::warnings(&manifest, entries.values().map(|it| &it.definition.blueprint));
        if let Some(problem) = platform.toolchain.cache.problem().filter(|_| previous.is_none()) {
            tracing::warn!(
                "{problem}; every start will compile again, unless you name another folder with --cache-dir"
            );
        }
        if let Some(address) = manifest.admin.listen.filter(|address| address.port() != 0) {
            platform.admin_port.store(address.port(), Relaxed);
        }
        let known = |it: &Version| (it.component.clone(), Arc::downgrade(&it.definition));
        let components = entries.iter().map(|(name, version)| (name.clone(), known(version))).collect();
        let directory = Arc::new(Directory { manifest: Arc::new(manifest), components });
        earlier.retain(|old| entries.get(old.name()).is_none_or(|it| !Arc::ptr_eq(&it.definition, old)));
        let plan = Self {
            platform,
            entries,
            listeners,
            superseded: earlier.iter().map(Arc::downgrade).collect(),
            directory,
            warnings,
        };
        plan.wirings().for_each(|wiring| _ = wiring.directory.write().get_or_insert_with(|| plan.directory.clone()));
        Ok(plan)
    }

    /// What it was made from.
    pub fn manifest(&self) -> &Manifest {
        &self.directory.manifest
    }

    /// The components, in the manifest's order.
    pub fn components(&self) -> impl ExactSizeIterator<Item = &Planned> {
        self.entries.values().map(|it| &it.definition.blueprint.planned)
    }

    /// What is allowed, but is probably a mistake. One that is sure to fail a start is an error, not a warning.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Whether this very version is in the plan.
    pub(super) fn has(&self, version: &Version) -> bool {
        self.entries.get(version.definition.name()).is_some_and(|own| Arc::ptr_eq(&own.definition, &version.definition))
    }

    /// The name and version of each of its steps.
    pub(super) fn versions(&self) -> IndexMap<String, VersionId> {
        let components = self.entries.iter().map(|(name, version)| (name.clone(), version.definition.spec.id));
        components.chain(self.listeners.iter().map(|(name, it)| (step_name(name), it.spec.id))).collect()
    }

    /// Has the versions that were kept see the components of this plan.
    pub(super) fn take_over(&self) {
        self.wirings().for_each(|wiring| *wiring.directory.write() = Some(self.directory.clone()));
    }

    fn wirings(&self) -> impl Iterator<Item = &Wiring> {
        self.entries.values().filter_map(|version| version.definition.get())
    }

    fn versions_that_may_call(&self) -> Vec<Arc<Definition>> {
        let own = self.entries.values().map(|version| version.definition.clone());
        self.superseded.iter().filter_map(Weak::upgrade).chain(own).collect()
    }
}

/// Whether a reload can keep the `running` version in place of `new`. `is_kept` says so of the earlier components.
fn can_stand_for(running: &Definition, new: &Definition, is_kept: impl Fn(&String) -> bool) -> bool {
    new.blueprint.is_same(&running.blueprint)
        && !new.extensions.iter().zip(&running.extensions).any(|(new, old)| new.has_changed_since(old))
        && new.get::<Access>().map(|it| &it.trust) == running.get::<Access>().map(|it| &it.trust)
        && running.get::<Wiring>().is_none_or(|wiring| wiring.keeps.lock().iter().all(&is_kept))
        // The members of a set were checked against its providers, and may keep their resources.
        && (new.kind() != Kind::Set || new.blueprint.planned.links.iter().all(|link| is_kept(&link.provider)))
}
