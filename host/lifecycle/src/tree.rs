//! A checked definition: the components, their order, and who sees whom.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::builder::Shape;
use crate::component::{Definition, Source};
use crate::engine::Common;
use crate::member::Member;
use crate::{Components, DefinitionError, Driver, Step, Traffic, Value};

/// A step, with each component as its index in declared order.
pub(crate) enum Node {
    One(usize),
    Sequence(Vec<Node>),
    Parallel(Vec<Node>),
}

impl Node {
    /// Its components, in declared order.
    pub fn leaves(&self) -> Vec<usize> {
        match self {
            Self::One(index) => vec![*index],
            Self::Sequence(nodes) | Self::Parallel(nodes) => nodes.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// Its components, with the branches of every group taken last to first.
    fn mirrored(&self) -> Vec<usize> {
        match self {
            Self::One(index) => vec![*index],
            Self::Sequence(steps) => steps.iter().flat_map(Self::mirrored).collect(),
            Self::Parallel(branches) => branches.iter().rev().flat_map(Self::mirrored).collect(),
        }
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::Sequence(Vec::new())
    }
}

/// What belongs to a component's name, whichever version is running.
pub(crate) struct Slot {
    pub traffic: Traffic,
    pub restarts: AtomicU64,
    current: Mutex<Weak<Member>>,
}

/// Who sees whom (rule 3). It keeps no version alive, so an old instance keeps no old code.
///
/// One component comes before another exactly when it does so both in declared order and with
/// every group mirrored. That makes a look-up constant in time, and the whole linear in space.
#[derive(Default)]
pub(crate) struct Layout {
    slots: IndexMap<String, (Arc<Slot>, Weak<Member>)>,
    mirrored_rank: Vec<usize>,
}

impl Layout {
    pub fn sees(&self, viewer: &str, name: &str) -> bool {
        let indexes = self.slots.get_index_of(viewer).zip(self.slots.get_index_of(name));
        indexes.is_some_and(|(viewer, index)| index < viewer && self.mirrored_rank[index] < self.mirrored_rank[viewer])
    }

    pub fn names_visible_to(&self, viewer: &str) -> Vec<String> {
        let earlier = self.slots.keys().take_while(|name| *name != viewer);
        earlier.filter(|name| self.sees(viewer, name)).cloned().collect()
    }

    /// The current version's value. Only the other new versions of a reload see a candidate's.
    pub fn value(&self, name: &str) -> Option<Value> {
        let (slot, own) = self.slots.get(name)?;
        let candidate = own.upgrade().filter(|member| member.is_candidate());
        candidate.or_else(|| slot.current.lock().upgrade())?.value()
    }
}

#[derive(Default)]
pub(crate) struct Tree {
    pub root: Node,
    /// In declared order.
    pub members: Vec<Arc<Member>>,
    pub layout: Arc<Layout>,
}

impl Tree {
    /// Checks `steps` (rule 1). Kept components, and the slots of changed ones, come from `old`.
    pub fn new(steps: Step, common: &Arc<Common>, old: Option<&Self>) -> Result<Self, DefinitionError> {
        let mut definitions = Vec::new();
        let root = number(steps, &mut definitions);
        let mut layout = Layout::default();
        let mut members = Vec::new();
        for definition in definitions {
            let previous = old.and_then(|old| old.get(&definition.name));
            let member = member(definition, common, previous)?;
            if layout.slots.insert(member.name.clone(), (member.slot.clone(), Arc::downgrade(&member))).is_some() {
                return Err(DefinitionError::RepeatedName(member.name.clone()));
            }
            members.push(member);
        }
        layout.mirrored_rank = vec![0; members.len()];
        for (rank, index) in root.mirrored().into_iter().enumerate() {
            layout.mirrored_rank[index] = rank;
        }
        Ok(Self { root, members, layout: Arc::new(layout) })
    }

    /// Makes its versions the ones that every instance sees.
    pub fn take_over(&self) {
        for member in &self.members {
            *member.slot.current.lock() = Arc::downgrade(member);
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.layout.slots.get_index_of(name)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Member>> {
        Some(&self.members[self.position(name)?])
    }

    /// Whether this very version is in the tree.
    pub fn holds(&self, member: &Arc<Member>) -> bool {
        self.get(&member.name).is_some_and(|held| Arc::ptr_eq(held, member))
    }

    /// The components that depend on `name`, directly or not, in declared order (rule 27).
    pub fn dependents(&self, name: &str) -> Vec<Arc<Member>> {
        let mut affected = HashSet::from([name]);
        let mut dependents = Vec::new();
        for member in &self.members {
            if member.dependencies().iter().any(|name| affected.contains(name.as_str()))
                && affected.insert(&member.name)
            {
                dependents.push(member.clone());
            }
        }
        dependents
    }

    pub fn values(&self) -> Components {
        let values = self.members.iter().filter_map(|member| Some((member.name.clone(), member.value()?)));
        Components(Arc::new(values.collect()))
    }
}

fn number(step: Step, definitions: &mut Vec<Definition>) -> Node {
    let mut all = |steps: Vec<Step>| steps.into_iter().map(|step| number(step, definitions)).collect();
    match step.0 {
        Shape::Sequence(steps) => Node::Sequence(all(steps)),
        Shape::Parallel(branches) => Node::Parallel(all(branches)),
        Shape::One(definition) => {
            definitions.push(*definition);
            Node::One(definitions.len() - 1)
        }
    }
}

fn member(
    definition: Definition,
    common: &Arc<Common>,
    previous: Option<&Arc<Member>>,
) -> Result<Arc<Member>, DefinitionError> {
    let Definition { name, source, options } = definition;
    if name.is_empty() {
        return Err(DefinitionError::EmptyName);
    }
    let others = [("number of instances", options.instances == 0)];
    DefinitionError::refuse_zero(&name, options.timeouts, &others)?;
    let driver: Arc<dyn Driver> = match (source, previous) {
        (Source::Native(native), _) => Arc::new(native),
        (Source::Driven(driver), _) => driver,
        (Source::Keep, Some(previous)) => return Ok(previous.clone()),
        (Source::Keep, None) => {
            let problem = "there is no running version to keep";
            return Err(DefinitionError::Malformed { name, problem });
        }
        (Source::Malformed(problem), _) => return Err(DefinitionError::Malformed { name, problem }),
    };
    let slot = match previous {
        Some(previous) => previous.slot.clone(),
        None => Arc::new(Slot {
            traffic: Traffic::new(&name, common.bus.clone()),
            restarts: AtomicU64::new(0),
            current: Mutex::default(),
        }),
    };
    Ok(Member::new(name, driver, options, slot, common.clone()))
}
