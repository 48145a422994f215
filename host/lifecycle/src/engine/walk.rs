//! Visiting a tree's components in the order of a start or of a stop (rules 22 to 24).

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};

use crate::Error;
use crate::listeners::Bus;
use crate::member::Member;
use crate::tree::{Node, Tree};
use crate::wording::list;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Start,
    Stop,
}

/// What a walk does at each component.
pub(super) trait Pass: Sync {
    const DIRECTION: Direction;

    fn visit(&self, member: &Arc<Member>) -> impl Future<Output = Visit> + Send;

    /// Halts every sequence at its next step. What is left comes back as unreached.
    fn interrupted(&self) -> bool;

    /// Whether a sequence goes on after a failure.
    fn carries_on(&self) -> bool;

    /// Called for each component that a failure in its sequence leaves out.
    fn skip(&self, _member: &Member) {}
}

pub(super) enum Visit {
    Done,
    Failed(Error),
    Unreached,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub names: Vec<String>,
    pub error: Error,
}

impl Failure {
    /// One failure as it is, and several as an aggregate.
    pub fn combine(mut failures: Vec<Self>, direction: Direction) -> Option<Self> {
        if failures.len() < 2 {
            return failures.pop();
        }
        let (names, errors): (Vec<_>, _) = failures.into_iter().map(|failure| (failure.names, failure.error)).unzip();
        let (names, verb) = (names.concat(), if direction == Direction::Start { "start" } else { "stop" });
        let error = Error::aggregate(format!("The components {} failed to {verb}", list(&names)), errors);
        Some(Self { names, error })
    }
}

#[derive(Default)]
pub(super) struct Walked {
    pub failure: Option<Failure>,
    pub unreached: Vec<Arc<Member>>,
}

/// Listeners see all that came before a step, and may interrupt, before that step begins.
pub(super) async fn walk<P: Pass>(tree: &Tree, bus: &Bus, pass: &P) -> Walked {
    bus.delivered().await;
    Walk { tree, bus, pass }.node(&tree.root).await
}

struct Walk<'a, P> {
    tree: &'a Tree,
    bus: &'a Bus,
    pass: &'a P,
}

impl<P: Pass> Walk<'_, P> {
    fn node<'a>(&'a self, node: &'a Node) -> BoxFuture<'a, Walked> {
        match node {
            Node::One(index) => Box::pin(self.one(&self.tree.members[*index])),
            Node::Sequence(steps) => Box::pin(self.sequence(steps)),
            Node::Parallel(branches) => Box::pin(self.parallel(branches)),
        }
    }

    async fn one(&self, member: &Arc<Member>) -> Walked {
        match self.pass.visit(member).await {
            Visit::Done => Walked::default(),
            Visit::Failed(error) => {
                Walked { failure: Some(Failure { names: vec![member.name.clone()], error }), unreached: Vec::new() }
            }
            Visit::Unreached => Walked { failure: None, unreached: vec![member.clone()] },
        }
    }

    async fn sequence(&self, steps: &[Node]) -> Walked {
        let mut steps: Vec<_> = steps.iter().collect();
        if P::DIRECTION == Direction::Stop {
            steps.reverse();
        }
        let (mut failures, mut unreached) = (Vec::new(), Vec::new());
        for step in steps {
            if self.pass.interrupted() {
                unreached.extend(self.left_out(step));
            } else if !failures.is_empty() && !self.pass.carries_on() {
                self.left_out(step).iter().for_each(|member| self.pass.skip(member));
            } else {
                let walked = self.node(step).await;
                failures.extend(walked.failure);
                unreached.extend(walked.unreached);
                self.bus.delivered().await;
            }
        }
        if P::DIRECTION == Direction::Stop {
            failures.reverse();
        }
        Walked { failure: Failure::combine(failures, P::DIRECTION), unreached }
    }

    async fn parallel(&self, branches: &[Node]) -> Walked {
        let (mut failures, mut unreached) = (Vec::new(), Vec::new());
        for walked in join_all(branches.iter().map(|branch| self.node(branch))).await {
            failures.extend(walked.failure);
            unreached.extend(walked.unreached);
        }
        Walked { failure: Failure::combine(failures, P::DIRECTION), unreached }
    }

    /// The components of a step that is not taken. A group is one step, so they are in declared order.
    fn left_out(&self, step: &Node) -> Vec<Arc<Member>> {
        match step {
            Node::Sequence(steps) if P::DIRECTION == Direction::Stop => {
                steps.iter().rev().flat_map(|step| self.left_out(step)).collect()
            }
            _ => step.leaves().into_iter().map(|index| self.tree.members[index].clone()).collect(),
        }
    }
}
