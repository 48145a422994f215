//! The order of a system's components, and which of them sees which.

mod walk;

use std::time::Duration;

use indexmap::IndexSet;

pub(crate) use walk::{Direction, Failure, Next, Walk};

/// A step, with each component as its position in declared order.
pub(crate) enum Node {
    One(usize),
    Sequence(Vec<Node>),
    Parallel(Vec<Node>),
}

impl Node {
    /// Lists its components, with the branches of every group taken last to first.
    fn mirrored(&self) -> Vec<usize> {
        match self {
            Self::One(position) => vec![*position],
            Self::Sequence(steps) => steps.iter().flat_map(Self::mirrored).collect(),
            Self::Parallel(branches) => branches.iter().rev().flat_map(Self::mirrored).collect(),
        }
    }

    /// Returns the time of the slowest path, given the time of each component.
    pub fn slowest_path(&self, time: &impl Fn(usize) -> Duration) -> Duration {
        match self {
            Self::One(position) => time(*position),
            Self::Sequence(steps) => steps.iter().map(|step| step.slowest_path(time)).sum(),
            Self::Parallel(branches) => branches.iter().map(|it| it.slowest_path(time)).max().unwrap_or_default(),
        }
    }
}

/// A component sees those that start before it or before its group, and never a sibling branch.
///
/// That is so exactly when the other comes first both in declared order and with every group
/// mirrored, which makes a look-up constant in time and the whole linear in space.
pub(crate) struct Order {
    pub root: Node,
    /// In declared order.
    pub names: IndexSet<String>,
    mirrored_rank: Vec<usize>,
}

impl Order {
    pub fn new(root: Node, names: IndexSet<String>) -> Self {
        let mut mirrored_rank = vec![0; names.len()];
        for (rank, position) in root.mirrored().into_iter().enumerate() {
            mirrored_rank[position] = rank;
        }
        Self { root, names, mirrored_rank }
    }

    pub fn sees(&self, viewer: &str, name: &str) -> bool {
        let positions = self.names.get_index_of(viewer).zip(self.names.get_index_of(name));
        positions.is_some_and(|(viewer, it)| it < viewer && self.mirrored_rank[it] < self.mirrored_rank[viewer])
    }

    pub fn names_visible_to(&self, viewer: &str) -> Vec<String> {
        let earlier = self.names.iter().take_while(|name| *name != viewer);
        earlier.filter(|name| self.sees(viewer, name)).cloned().collect()
    }
}
