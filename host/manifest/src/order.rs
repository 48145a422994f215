//! The tree of sequences and parallel groups.

use std::collections::HashMap;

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
/// numbers answer rule 3 for any pair.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    written: usize,
    mirrored: usize,
}

impl Position {
    pub(super) fn is_before(self, other: Self) -> bool {
        self.written < other.written && self.mirrored < other.mirrored
    }
}

impl Order {
    /// Each component as written, with its position.
    pub(super) fn positions(&self) -> Vec<(&str, Position)> {
        let (mut as_written, mut mirror) = (Vec::new(), Vec::new());
        self.walk(false, &mut as_written);
        self.walk(true, &mut mirror);
        let mirror: HashMap<_, _> = mirror.into_iter().zip(0..).collect();
        let place = |(name, written)| (name, Position { written, mirrored: mirror[name] });
        as_written.into_iter().zip(0..).map(place).collect()
    }

    fn walk<'a>(&'a self, mirrored: bool, names: &mut Vec<&'a str>) {
        match self {
            Self::Component(name) => names.push(name),
            Self::Parallel(steps) if mirrored => steps.iter().rev().for_each(|step| step.walk(mirrored, names)),
            Self::Parallel(steps) | Self::Sequence(steps) => steps.iter().for_each(|step| step.walk(mirrored, names)),
        }
    }
}
