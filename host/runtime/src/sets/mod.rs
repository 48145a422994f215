//! Plugin sets: components that come and go while the system runs.
//!
//! To the system, a set is one component with no store. Each member that has an instance is alone in a
//! [`System`](cotillion_lifecycle::System) of its own, so it is supervised and replaced by the same machine as any
//! component, and nothing that it does can hold up another.

mod apply;
mod change;
mod enter;
mod folder;
mod install;
mod member;
mod run;
mod trigger;
mod view;
mod watch;

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cotillion_lifecycle::{Context, Error, Event, EventKind};
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

pub use self::change::{Accepted, Change, PluginError};
pub(crate) use self::enter::enter;
use self::folder::{Entry, Folder};
pub use self::member::PluginState;
use self::member::{Member, Record};
pub(crate) use self::trigger::SetTrigger;
pub use self::view::{Plugin, Usage};
use crate::component::Component;
use crate::error::LoadError;
use crate::instance::{Definition, Membership};
use crate::manifest::{self, Settings};
use crate::program::{Program, Source, compile_slots};
use crate::telemetry::{Counters, Journal};

/// How many members are read and started at once when no call is waiting for them.
const BACKGROUND: u32 = 8;

/// What a set needs of its host.
pub(crate) trait MemberFactory: Send + Sync {
    /// `limits` are the time that it may take, and the slots of which it needs one.
    fn compile<'a>(
        &'a self,
        name: &'a str,
        source: Arc<Source>,
        limits: (Duration, &'a Semaphore),
    ) -> BoxFuture<'a, Result<Arc<Program>, LoadError>>;

    /// Checks a member against a version of its set, and links it.
    fn make(self: Arc<Self>, set: &Definition, draft: Draft) -> Result<cotillion_lifecycle::Component, LoadError>;

    /// Deletes the buckets of a member that has been removed.
    fn purge<'a>(&self, set: &'a Definition, member: &Membership) -> BoxFuture<'a, Result<(), Error>>;

    /// Takes code that no member needs out of the cache.
    fn forget(&self, set: &Definition, sha256: &str);
}

/// A version of a member that has yet to be checked.
pub(crate) struct Draft {
    /// With its set's.
    pub name: String,
    pub program: Arc<Program>,
    pub settings: manifest::Member,
    pub component: Arc<Component>,
    /// `None` if it is only to be checked.
    pub place: Option<(Membership, Arc<Journal>)>,
}

/// A plugin set, from [`Host::plugins`](crate::Host::plugins). It stays good across reloads that keep its folder.
#[derive(Clone)]
pub struct PluginSet(Arc<Set>);

struct Set {
    name: String,
    folder: Folder,
    factory: Arc<dyn MemberFactory>,
    /// Of the calls that named no member, and of members that have left.
    counters: Arc<Counters>,
    table: RwLock<MemberTable>,
    generation: Arc<AtomicU64>,
    /// `None` while the set is down.
    policy: tokio::sync::watch::Sender<Option<Arc<Policy>>>,
    /// Those of the latest policy.
    latest: Mutex<(Arc<Settings>, Option<Context>)>,
    watcher: Mutex<Option<AbortOnDropHandle<()>>>,
    compile_slots: Semaphore,
    background: Arc<Semaphore>,
    /// The room for guests' uploads that are not yet installed.
    uploads: Arc<Semaphore>,
    began: Instant,
}

/// One instance of one version of a set, which its members run under.
struct Policy {
    definition: Arc<Definition>,
    context: Context,
}

#[derive(Default)]
struct MemberTable {
    members: foldhash::HashMap<String, Arc<Member>>,
    /// Their names in lower case.
    folded: HashSet<String>,
}

impl PluginSet {
    /// The set for a new version, which is that of the `old` one unless its folder has changed.
    pub(crate) fn after(old: Option<&Self>, definition: &Definition, factory: Arc<dyn MemberFactory>) -> Self {
        let folder = &keys(definition.settings()).folder;
        old.filter(|old| old.0.folder.0 == *folder).cloned().unwrap_or_else(|| {
            Self(Arc::new(Set {
                name: definition.name().to_owned(),
                folder: Folder(folder.clone()),
                factory,
                counters: definition.log.counters.clone(),
                table: RwLock::default(),
                // It must not go back when a reload changes the folder.
                generation: old.map(|old| old.0.generation.clone()).unwrap_or_default(),
                policy: Default::default(),
                latest: Mutex::new((definition.blueprint.settings.clone(), None)),
                watcher: Mutex::default(),
                compile_slots: Semaphore::new(compile_slots()),
                background: Arc::new(Semaphore::new(BACKGROUND as usize)),
                uploads: Arc::new(Semaphore::new(change::UPLOAD_ROOM as usize)),
                began: Instant::now(),
            }))
        })
    }

    #[inline]
    pub(crate) fn of(definition: &Definition) -> &Self {
        definition.get().expect("every version of a set has it")
    }
}

/// Each member's file in a set's folder, read as the iterator advances.
pub(crate) fn sources(set: &manifest::Set) -> impl Iterator<Item = (String, io::Result<Source>)> {
    let names = Folder(set.folder.clone()).scan().into_iter().flat_map(HashMap::into_keys);
    names.map(|name| {
        let file = format!("{name}.wasm");
        (
            name,
            crate::program::read_file(&set.folder.join(&file), set.limits.size).map(|bytes| Source::new(file, bytes)),
        )
    })
}

fn keys(settings: &Settings) -> &manifest::Set {
    settings.set().expect("these are the settings of a set")
}

impl Set {
    fn settings(&self) -> Arc<Settings> {
        self.latest.lock().0.clone()
    }

    fn policy(&self) -> Option<Arc<Policy>> {
        self.policy.borrow().clone()
    }

    fn is_under(&self, policy: &Arc<Policy>) -> bool {
        self.policy().is_some_and(|current| Arc::ptr_eq(&current, policy))
    }

    #[inline]
    fn member(&self, name: &str) -> Option<Arc<Member>> {
        self.table.read().members.get(name).cloned()
    }

    fn members(&self) -> Vec<Arc<Member>> {
        self.table.read().members.values().cloned().collect()
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    fn emit(&self, name: &str, kind: EventKind) {
        let context = self.latest.lock().1.clone();
        context.inspect(|context| context.emit(Event::new(self.full_name(name), kind)));
    }

    fn announce(&self, member: &Member) {
        if !std::mem::replace(&mut member.record().is_announced, true) {
            self.emit(&member.name, EventKind::PluginAdded);
        }
    }

    /// Does something with a member's files, off the async threads. Only one who `writes` leaves a trace in the folder.
    async fn with_files<T: Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        writes: bool,
        act: impl FnOnce(&Entry<'_>, &manifest::Set) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (set, name) = (self.clone(), name.to_owned());
        let entry = move || {
            let entry = if writes { set.folder.create(&name) } else { set.folder.open(&name) };
            act(&entry?, keys(&set.settings()))
        };
        tokio::task::spawn_blocking(entry).await?
    }

    /// Whether there could be a new member of this name.
    fn check_new(&self, table: &mut MemberTable, name: &str) -> Result<(), String> {
        let limit = keys(&self.settings()).limits.members as usize;
        manifest::Member::check_name(name)?;
        let is_clash = |table: &MemberTable| table.folded.contains(&name.to_ascii_lowercase());
        if table.members.len() >= limit || is_clash(table) {
            // These are uploads that never started, which are only listed so that their errors can be read.
            let is_dispensable = |member: &Member| {
                let record = member.record();
                !record.stamp.has_wasm() && record.changes.is_empty()
            };
            table.members.retain(|name, it| !is_dispensable(it) || !table.folded.remove(&name.to_ascii_lowercase()));
        }
        match table.members.len() >= limit {
            true => Err(format!("{} has as many members as `limits.members`, {limit}", self.name)),
            false if is_clash(table) => {
                Err(format!("{} has a member whose name differs from {name} only in case", self.name))
            }
            false => Ok(()),
        }
    }

    fn add(&self, table: &mut MemberTable, name: &str, record: Record) -> Result<Arc<Member>, String> {
        self.check_new(table, name)?;
        let member = Member::new(name, record, &self.generation);
        table.folded.insert(name.to_ascii_lowercase());
        table.members.insert(name.to_owned(), member.clone());
        self.generation.fetch_add(1, SeqCst);
        Ok(member)
    }
}
