//! A cursor over an order, which says what to start or stop next and gathers the failures.

use std::collections::{HashMap, VecDeque};

use super::Node;
use crate::Error;
use crate::model::wording::list;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Start,
    /// Sequences run backwards. The branches of a group still begin in declared order.
    Stop,
}

/// What to do about the component at a position.
pub(crate) enum Next {
    /// Start or stop it, and then call [`Walk::finish`] or [`Walk::leave_out`].
    Visit(usize),
    /// A failure earlier in its sequence has left it out.
    Skip(usize),
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub names: Vec<String>,
    pub error: Error,
    /// Whether the rest of its sequence is skipped, unless the walk is told to carry on.
    pub halts: bool,
}

impl Failure {
    /// Returns one failure as it is, and several as an aggregate.
    pub fn combine(mut failures: Vec<Self>, direction: Direction) -> Option<Self> {
        if failures.len() < 2 {
            return failures.pop();
        }
        let halts = failures.iter().any(|failure| failure.halts);
        let (names, errors): (Vec<_>, _) = failures.into_iter().map(|failure| (failure.names, failure.error)).unzip();
        let (names, verb) = (names.concat(), if direction == Direction::Start { "start" } else { "stop" });
        let error = Error::aggregate(format!("The components {} failed to {verb}", list(&names)), errors);
        Some(Self { names, error, halts })
    }
}

/// Each call takes constant time on average, however long or wide the order is.
pub(crate) struct Walk {
    direction: Direction,
    /// Parents come before their children, and the steps of a sequence are in the order of the walk.
    frames: Vec<Frame>,
    /// The frames that can move, with the next to move last.
    runnable: Vec<usize>,
    /// The frame of each position that is being visited.
    visiting: HashMap<usize, usize>,
    skipped: VecDeque<usize>,
    is_done: bool,
}

#[derive(Default)]
struct Frame {
    parent: Option<usize>,
    position: Option<usize>,
    is_parallel: bool,
    children: Vec<usize>,
    begun: usize,
    ended: usize,
    is_halted: bool,
    failure: Option<Failure>,
    unreached: Vec<usize>,
}

impl Walk {
    pub fn new(root: &Node, direction: Direction) -> Self {
        let (visiting, skipped) = Default::default();
        let mut walk = Self { direction, frames: Vec::new(), runnable: vec![0], visiting, skipped, is_done: false };
        walk.add(root, None);
        walk
    }

    fn add(&mut self, node: &Node, parent: Option<usize>) -> usize {
        let index = self.frames.len();
        self.frames.push(Frame { parent, is_parallel: matches!(node, Node::Parallel(_)), ..Frame::default() });
        match node {
            Node::One(position) => self.frames[index].position = Some(*position),
            Node::Sequence(nodes) | Node::Parallel(nodes) => {
                self.frames[index].children = nodes.iter().map(|node| self.add(node, Some(index))).collect();
            }
        }
        if self.is_backwards(index) {
            self.frames[index].children.reverse();
        }
        index
    }

    fn is_backwards(&self, frame: usize) -> bool {
        self.direction == Direction::Stop && !self.frames[frame].is_parallel
    }

    /// Returns `None` until a visit ends. Once `interrupted`, every sequence leaves the rest of its steps unreached.
    pub fn next(&mut self, interrupted: bool, carry_on: bool) -> Option<Next> {
        loop {
            if let Some(position) = self.skipped.pop_front() {
                return Some(Next::Skip(position));
            }
            let index = self.runnable.pop()?;
            let frame = &mut self.frames[index];
            if let Some(position) = frame.position {
                self.visiting.insert(position, index);
                return Some(Next::Visit(position));
            } else if frame.ended == frame.children.len() {
                self.end(index);
            } else if frame.is_parallel {
                self.runnable.extend(frame.children.iter().rev());
            } else {
                let (step, is_halted) = (frame.children[frame.begun], frame.is_halted && !carry_on);
                frame.begun += 1;
                if interrupted {
                    self.frames[step].unreached = self.positions(step, self.is_backwards(step));
                } else if is_halted {
                    self.skipped = self.positions(step, self.is_backwards(step)).into();
                } else {
                    self.runnable.push(step);
                    continue;
                }
                self.end(step);
            }
        }
    }

    /// Lists the components of a step that is not taken. A group is one step, so its own are in declared order.
    fn positions(&self, frame: usize, backwards: bool) -> Vec<usize> {
        let Frame { position, children, .. } = &self.frames[frame];
        let inner = children.iter().flat_map(|child| self.positions(*child, backwards && self.is_backwards(*child)));
        let mut positions: Vec<_> = inner.chain(*position).collect();
        if !backwards {
            positions.sort_unstable();
        }
        positions
    }

    pub fn finish(&mut self, position: usize, failure: Option<Failure>) {
        if let Some(frame) = self.visiting.remove(&position) {
            self.frames[frame].failure = failure;
            self.end(frame);
        }
    }

    /// Ends a visit that an interruption kept from beginning.
    pub fn leave_out(&mut self, position: usize) {
        if let Some(frame) = self.visiting.remove(&position) {
            self.frames[frame].unreached.push(position);
            self.end(frame);
        }
    }

    fn end(&mut self, index: usize) {
        let mut failures = Vec::new();
        for child in std::mem::take(&mut self.frames[index].children) {
            let child = std::mem::take(&mut self.frames[child]);
            failures.extend(child.failure);
            self.frames[index].unreached.extend(child.unreached);
        }
        if self.is_backwards(index) {
            failures.reverse();
        }
        let frame = &mut self.frames[index];
        frame.failure = frame.failure.take().or(Failure::combine(failures, self.direction));
        let halts = frame.failure.as_ref().is_some_and(|failure| failure.halts);
        let Some(index) = frame.parent else { return self.is_done = true };
        let parent = &mut self.frames[index];
        parent.ended += 1;
        parent.is_halted |= halts;
        if !parent.is_parallel || parent.ended == parent.children.len() {
            self.runnable.push(index);
        }
    }

    /// Once the walk is over: its failures as one, and the positions that an interruption left unreached.
    pub fn outcome(&mut self) -> Option<(Option<Failure>, Vec<usize>)> {
        let root = &mut self.frames[0];
        self.is_done.then(|| (root.failure.take(), std::mem::take(&mut root.unreached)))
    }
}
