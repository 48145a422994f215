//! One version of a component: its code and keys, its instances, and whom it calls.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use crate::http::{Requests, SharedPort};
use crate::loader::Platform;
use crate::manifest::Settings;
use crate::pool::Pool;
use crate::program::Program;
use crate::sandbox::{Policy, Secrets, Trust};
use crate::stats::Counters;
use crate::{Kind, Link, Manifest};

/// All that makes one version differ from another.
pub(crate) struct Blueprint {
    pub name: String,
    pub kind: Kind,
    pub settings: Settings,
    pub program: Arc<Program>,
    pub trust: Trust,
}

pub(crate) struct Version {
    pub kind: Kind,
    pub settings: Arc<Settings>,
    pub program: Arc<Program>,
    pub policy: Arc<Policy>,
    pub pool: Arc<Pool>,
    pub slot: Arc<Slot>,
    pub port: Option<Arc<SharedPort>>,
    pub requests: Requests,
    pub traced: bool,
    /// The components whose resources it has held between its own calls. It is replaced when they are.
    pub keeps_resources_of: Mutex<BTreeSet<String>>,
    trust: Trust,
    value: Mutex<Option<String>>,
    wired: RwLock<Wired>,
}

/// What every version of one component shares.
pub(crate) struct Slot {
    pub counters: Arc<Counters>,
    name: String,
    current: RwLock<Weak<Version>>,
}

/// Whom a version calls under one plan.
pub(crate) struct Wiring {
    pub directory: Arc<Directory>,
    pub links: Vec<Link>,
    /// For each function that it imports.
    pub targets: Vec<Target>,
}

/// A plan's versions, in its manifest's order.
pub(crate) struct Directory {
    pub manifest: Arc<Manifest>,
    pub versions: Vec<Weak<Version>>,
}

#[derive(Clone)]
pub(crate) struct Target {
    pub provider: Arc<Version>,
    /// Its place in the provider's program.
    pub function: usize,
}

#[derive(Default)]
struct Wired {
    current: Option<Arc<Wiring>>,
    /// The targets before the last reload, which take the calls on their own resources until they stop.
    former: Vec<(Weak<Version>, usize)>,
}

/// Keeps a version's callers waiting, and its port open, for a successor.
pub(crate) struct Handover {
    from: Arc<Version>,
    port: Option<Arc<SharedPort>>,
}

impl Slot {
    pub fn current(&self) -> Option<Arc<Version>> {
        self.current.read().upgrade()
    }
}

impl Version {
    pub fn new(blueprint: Blueprint, platform: &Platform, secrets: &Arc<Secrets>, running: Option<&Self>) -> Arc<Self> {
        let Blueprint { name, kind, settings, program, trust } = blueprint;
        let settings = Arc::new(settings);
        let slot = match running {
            Some(running) => running.slot.clone(),
            None => Arc::new(Slot { counters: Arc::default(), name, current: RwLock::default() }),
        };
        let (admin_port, counters) = (platform.admin_port.clone(), slot.counters.clone());
        let inherited =
            running.filter(|running| running.settings.listen == settings.listen).and_then(|it| it.port.clone());
        Arc::new(Self {
            kind,
            policy: Policy::new(&slot.name, &settings, trust.clone(), secrets.clone(), admin_port, counters),
            pool: Pool::new(settings.limits.queue),
            port: inherited.or_else(|| settings.listen.map(SharedPort::new)),
            requests: Requests::default(),
            traced: platform.loader.traced,
            keeps_resources_of: Mutex::default(),
            value: Mutex::default(),
            wired: RwLock::default(),
            settings,
            program,
            slot,
            trust,
        })
    }

    pub fn name(&self) -> &str {
        &self.slot.name
    }

    pub fn is_built_from(&self, blueprint: &Blueprint) -> bool {
        self.program.sha256 == blueprint.program.sha256
            && *self.settings == blueprint.settings
            && self.trust == blueprint.trust
    }

    /// What its latest start returned.
    pub fn value(&self) -> Option<String> {
        self.value.lock().clone()
    }

    pub fn set_value(&self, value: Option<String>) {
        *self.value.lock() = value;
    }

    pub fn wiring(&self) -> Arc<Wiring> {
        self.wired.read().current.clone().expect("a plan wires every version")
    }

    pub fn target(&self, slot: usize) -> Target {
        self.wired.read().current.as_ref().expect("a plan wires every version").targets[slot].clone()
    }

    /// An import's place in a version of its provider, if a plan has checked the two against each other.
    pub fn function_in(&self, slot: usize, provider: &Arc<Self>) -> Option<usize> {
        let target = self.target(slot);
        let former =
            self.wired.read().former.get(slot).filter(|(it, _)| it.as_ptr() == Arc::as_ptr(provider)).map(|it| it.1);
        former.or(Arc::ptr_eq(&target.provider, provider).then_some(target.function))
    }

    pub fn wire_if_new(&self, wiring: &Arc<Wiring>) {
        self.wired.write().current.get_or_insert_with(|| wiring.clone());
    }

    /// Makes this the version that takes the component's calls and requests.
    pub fn take_over(self: &Arc<Self>, wiring: Arc<Wiring>) {
        let before = self.wiring();
        let former = before.targets.iter().map(|it| (Arc::downgrade(&it.provider), it.function)).collect();
        *self.wired.write() = Wired { current: Some(wiring), former };
        *self.slot.current.write() = Arc::downgrade(self);
    }

    pub fn hand_over_to(self: &Arc<Self>, successor: &Self) -> Handover {
        self.pool.set_handing_over(true);
        Handover { from: self.clone(), port: successor.port.clone().inspect(|port| port.hold()) }
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if self.from.slot.current().is_some_and(|current| !Arc::ptr_eq(&current, &self.from)) {
            self.from.pool.retire();
        }
        self.from.pool.set_handing_over(false);
        if let Some(port) = &self.port {
            port.let_go();
        }
    }
}
