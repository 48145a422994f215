//! `system.order`: a tree of sequences and parallel groups, which names every component once.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use toml::de::DeValue;

use crate::diagnostic::{Diagnostic, Result, nearest};
use crate::parse::{Node, Value};
use crate::shape::Shape;

const MAX_DEPTH: usize = 32;

/// A step of `system.order`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// One component.
    Component(String),
    /// Steps that start one after another.
    Sequence(Vec<Order>),
    /// Steps that start side by side.
    Parallel(Vec<Order>),
}

/// A component's index in two walks of the tree: as written, and with every parallel group reversed.
///
/// Two components swap places between the walks exactly when they are in sibling branches, so two
/// numbers say of any pair whether one has started before the other starts.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    written: usize,
    mirrored: usize,
}

impl Position {
    pub fn is_before(self, other: Self) -> bool {
        self.written < other.written && self.mirrored < other.mirrored
    }
}

impl Order {
    /// Each component as written, with its position.
    pub(crate) fn positions(&self) -> Vec<(&str, Position)> {
        let (mut as_written, mut mirror) = (Vec::new(), Vec::new());
        self.walk(false, &mut as_written);
        self.walk(true, &mut mirror);
        let mirror: HashMap<_, _> = mirror.into_iter().zip(0..).collect();
        let place = |(name, written)| (name, Position { written, mirrored: mirror[name] });
        as_written.into_iter().zip(0..).map(place).collect()
    }

    /// Returns whether anything is left.
    pub(crate) fn retain(&mut self, is_kept: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Component(name) => is_kept(name),
            Self::Sequence(steps) | Self::Parallel(steps) => {
                steps.retain_mut(|step| step.retain(is_kept));
                !steps.is_empty()
            }
        }
    }

    /// Adds a step as soon after all of `earlier` as the order allows, with no change to how the others stand.
    pub fn insert_after(&mut self, earlier: &HashSet<&str>, name: String) {
        let has_any = |step: &Self| step.positions().iter().any(|(name, _)| earlier.contains(name));
        if let Self::Sequence(steps) | Self::Parallel(steps) = self
            && let [only] = &mut steps.iter_mut().filter(|step| has_any(step)).collect::<Vec<_>>()[..]
            && !matches!(only, Self::Component(_))
        {
            return only.insert_after(earlier, name);
        }
        match self {
            Self::Sequence(steps) => {
                steps.insert(steps.iter().rposition(has_any).map_or(0, |last| last + 1), Self::Component(name))
            }
            Self::Parallel(steps) => {
                let first = steps.iter().position(has_any).unwrap_or(0);
                let awaited = Self::Parallel(steps.extract_if(.., |step| has_any(step)).collect());
                steps.insert(first, Self::Sequence(vec![awaited, Self::Component(name)]));
            }
            Self::Component(_) => *self = Self::Sequence(vec![self.clone(), Self::Component(name)]),
        }
    }

    fn walk<'a>(&'a self, mirrored: bool, names: &mut Vec<&'a str>) {
        match self {
            Self::Component(name) => names.push(name),
            Self::Parallel(steps) if mirrored => steps.iter().rev().for_each(|step| step.walk(mirrored, names)),
            Self::Parallel(steps) | Self::Sequence(steps) => steps.iter().for_each(|step| step.walk(mirrored, names)),
        }
    }
}

/// The declared components, and whether each has had its place.
type Placed<'a> = IndexMap<&'a str, bool>;

impl Value for Order {
    const SHAPE: Shape = Shape::Order;

    fn read(node: &Node<'_>) -> Result<Self> {
        if !node.value().is_some_and(DeValue::is_array) {
            return Err(node.expected(r#"an array, such as ["db", ["mail", "sms"], "api"]"#));
        }
        let mut placed = super::tables(&Node::root(node.cx)).iter().map(|table| (table.key, false)).collect();
        let errors_before = node.cx.errors.borrow().len();
        let order = group(node, 0, &mut placed)?;
        // A misspelt name leaves its component out too, and one error is enough for that.
        if node.cx.errors.borrow().len() == errors_before {
            for (name, _) in placed.iter().filter(|(_, has_place)| !**has_place).take_while(|_| !node.cx.is_full()) {
                let error = node.key_error(format!("`order` leaves out the component `{name}`"));
                node.cx.report(error.help("add it where it should start, or remove its table"));
            }
        }
        Ok(order)
    }
}

fn group(node: &Node<'_>, depth: usize, placed: &mut Placed<'_>) -> Result<Order> {
    let steps = node.list(|item| match item.value() {
        Some(DeValue::String(_)) => place(item, placed),
        Some(DeValue::Array(_)) if depth + 1 < MAX_DEPTH => group(item, depth + 1, placed),
        Some(DeValue::Array(_)) => Err(item.error(format!("`order` may be at most {MAX_DEPTH} arrays deep"))),
        _ => Err(item.expected("names of components, and arrays of them")),
    })?;
    Ok(if depth.is_multiple_of(2) { Order::Sequence(steps) } else { Order::Parallel(steps) })
}

fn place(item: &Node<'_>, placed: &mut Placed<'_>) -> Result<Order> {
    let name = item.text()?;
    match placed.get_mut(name.as_str()).map(|has_place| std::mem::replace(has_place, true)) {
        Some(false) => Ok(Order::Component(name)),
        Some(true) => {
            Err(item.error(format!("`order` names `{name}` twice")).help("a component starts once: remove one"))
        }
        None => Err(no_such_component(item, &name, placed.keys().copied())),
    }
}

pub fn no_such_component<'a>(node: &Node<'_>, name: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
    let error = node.error(format!("there is no component named `{name}`"));
    match nearest(name, known) {
        Some(near) => error.help(format!("the nearest name is `{near}`")),
        None => error.help(format!("add a `[components.{name}]` table")),
    }
}
