//! Whom one version of a component calls.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use cotillion_lifecycle::{Dependency, Error};
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};

use super::dispatch::Dispatch;
use super::handle::Callable;
use super::provider::Maintenance;
use crate::component::{Component, Trigger, Unanswered};
use crate::instance::{Definition, Instance, Membership, Template};
use crate::manifest::Manifest;
use crate::plan::{CALLABLE, Kind, Link};
use crate::program::Name;
use crate::telemetry::Trace;

const STORE: &str = "wasi:keyvalue/store";

pub(crate) struct Wiring {
    /// The export that takes calls by handle.
    pub(super) callable: Option<Callable>,
    /// In the order of the plan's links.
    pub(super) imports: Vec<Import>,
    /// The components whose resources it has held between its own calls. A reload replaces it along with them.
    pub keeps: Mutex<BTreeSet<String>>,
    /// That of the latest plan that it was part of.
    pub directory: RwLock<Option<Arc<Directory>>>,
    /// In a member of a set: the functions that have been dispatched to it, and where it has each.
    pub(super) dispatched: Mutex<Vec<(u64, Option<usize>)>>,
    /// The last of those that it has: one more than its number, and in the low 20 bits its place.
    pub(super) last_dispatched: AtomicU64,
}

/// The components of one plan by name, each with its version in that plan.
pub(crate) struct Directory {
    pub manifest: Arc<Manifest>,
    pub components: HashMap<String, Listing>,
}

pub(crate) type Listing = (Arc<Component>, Weak<Definition>);

impl Directory {
    /// The new versions of a reload see each other before they serve, and an old one sees those that have taken over.
    pub fn version((component, planned): &Listing) -> Option<Arc<Definition>> {
        planned.upgrade().filter(|planned| !component.has_passed(planned)).or_else(|| component.serving())
    }

    /// The version of a plugin set that the components of this plan see.
    pub fn set(&self, name: &str) -> Option<Arc<Definition>> {
        Self::version(self.components.get(name)?).filter(|it| it.kind() == Kind::Set)
    }
}

/// An interface that is linked to a component, and not to any one version of it.
pub(super) struct Import {
    pub interface: Name,
    provider: (String, Arc<Component>),
    /// A replacement is planned before it begins, so it must know already of those that may come to borrow a resource.
    dependency: Dependency,
    /// Each function's name, and where it was last found: a template's id, and below that its place in the template.
    pub functions: Vec<(String, AtomicU64)>,
    /// If the provider is a set.
    pub dispatch: Option<Dispatch>,
    /// For a member of a set: the function that opens a `wasi:keyvalue` bucket, and what goes before each name.
    pub bucket_prefix: Option<(usize, String)>,
}

impl Wiring {
    /// `template` is `None` for a set. `provider` finds an earlier component; one that is missing has an error of its own.
    pub fn new(
        definition: &Definition,
        template: Option<&Template>,
        provider: &dyn Fn(&str) -> Option<Arc<Component>>,
    ) -> wasmtime::Result<Self> {
        let import = |link: &Link| {
            let interface = definition.blueprint.import(link)?;
            let open = interface.functions.get_index_of("open").filter(|_| interface.name.base() == STORE);
            Some(Import {
                interface: interface.name.clone(),
                provider: (link.provider.clone(), provider(&link.provider)?),
                dependency: if interface.resources.is_empty() { Dependency::Calls } else { Dependency::Borrows },
                functions: interface.functions.keys().map(|name| (name.clone(), AtomicU64::new(0))).collect(),
                dispatch: link.export.as_ref().map(|export| Dispatch::new(interface, export)),
                bucket_prefix: open.zip(definition.membership.as_ref().map(Membership::bucket_prefix)),
            })
        };
        let callable = template.map(|template| template.export(CALLABLE, "call")).transpose()?.flatten();
        Ok(Self {
            callable: callable.filter(|_| definition.kind().takes_calls()),
            imports: definition.blueprint.planned.links.iter().filter_map(import).collect(),
            keeps: Mutex::default(),
            directory: None.into(),
            dispatched: Mutex::default(),
            last_dispatched: AtomicU64::new(0),
        })
    }

    #[inline]
    pub fn of(definition: &Definition) -> &Self {
        definition.get().expect("every version that has a store has its wiring")
    }

    /// A member of a set has none, since it sees no component.
    pub fn directory(&self) -> Option<Arc<Directory>> {
        self.directory.read().clone()
    }

    /// Deletes what a member of this set has in its key-value store.
    pub async fn purge(&self, prefix: String) -> Result<(), Error> {
        let Some(store) = self.imports.iter().find(|it| it.interface.base() == STORE) else { return Ok(()) };
        Maintenance::purge(&*store.provider()?, prefix).await
    }

    /// Whether any other component could call it by handle.
    pub fn is_callable(&self) -> bool {
        self.callable.is_some()
    }
}

/// Tells the lifecycle of its links, before the guest can use them.
impl Trigger for Arc<Wiring> {
    fn start<'a>(&'a self, instance: &'a Instance, _: Trace) -> BoxFuture<'a, Result<(), Error>> {
        self.imports.iter().for_each(|import| instance.outer_context().tie_to(&import.provider.0, import.dependency));
        Box::pin(async { Ok(()) })
    }
}

impl Import {
    /// The provider's version that is serving. The call may well be taken by another.
    #[inline]
    pub fn provider(&self) -> Result<Arc<Definition>, Unanswered> {
        self.provider.1.serving().ok_or_else(|| Unanswered::unavailable(format!("{} is down", self.provider.0)))
    }

    /// The place of a function in a version of the provider. The pool offers only versions whose types fit.
    #[inline]
    pub fn find(&self, function: usize, template: &Template) -> Option<usize> {
        let (name, last) = &self.functions[function];
        let found = last.load(Relaxed);
        if found >> 32 == u64::from(template.id) {
            return Some(found as u32 as usize);
        }
        let interface = self.interface.best_match(&template.program.exports)?;
        let place = template.functions.iter().position(|it| it.interface == interface && it.name == *name)?;
        last.store(u64::from(template.id) << 32 | place as u64, Relaxed);
        Some(place)
    }
}
