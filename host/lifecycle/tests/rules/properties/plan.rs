//! Random systems, and random things to do to them.

use cotillion_lifecycle::{Cause, OnFailure};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{option, prop_oneof};

/// What one call does. Times are in ms.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Succeed(u64),
    Fail(u64),
    /// Gives up on the abort signal, or succeeds.
    Watch(u64),
    Hang,
}

#[derive(Clone, Debug)]
pub struct Part {
    /// Successive calls take these in turn. With none, it has no such function.
    pub starts: Vec<Act>,
    pub stops: Vec<Act>,
    pub abortable: bool,
    pub limits: (Option<u64>, Option<u64>),
    pub instances: u32,
    pub policy: OnFailure,
    pub restarts: Option<u32>,
    pub critical: bool,
    pub stop_first: bool,
    pub depends: bool,
}

#[derive(Clone, Debug)]
pub enum Shape {
    One(Part),
    Sequence(Vec<Shape>),
    Parallel(Vec<Shape>),
}

/// Numbers pick a component or an instance, modulo how many there are.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    Start,
    Stop,
    Restart,
    Drain,
    Report(usize, Cause),
    RestartOne(usize),
    /// Bit N says whether component N changes.
    Reload(u32),
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub shape: Shape,
    pub limits: (Option<u64>, Option<u64>),
    /// Each after a pause. An exit follows the last.
    pub moves: Vec<(u64, Move)>,
}

#[derive(Clone, Copy)]
pub struct Freedom {
    /// Failure policies, restarts of one component, and reloads.
    pub supervised: bool,
    pub hangs: bool,
}

pub fn plans(Freedom { supervised, hangs }: Freedom) -> impl Strategy<Value = Plan> {
    let limits = |chance| (option::weighted(chance, 1..40_u64), option::weighted(chance, 1..40_u64));
    let act = prop_oneof![
        8 => Just(Act::Succeed(0)),
        8 => (1..8_u64).prop_map(Act::Succeed),
        1 => (0..8_u64).prop_map(Act::Fail),
        2 => (1..20_u64).prop_map(Act::Watch),
        1 => Just(if hangs { Act::Hang } else { Act::Succeed(10) }),
    ];
    use OnFailure::*;
    let policies = if supervised {
        vec![Restart, Restart, RestartDependents, RestartDependents, RestartSystem, Exit, Ignore]
    } else {
        vec![Ignore]
    };
    let calls = (vec(act.clone(), 0..6), vec(act, 0..6));
    let part = (calls, limits(0.2), 1..3_u32, select(policies), option::weighted(0.3, 0..3_u32), any::<[bool; 4]>());
    let part = part.prop_map(|((starts, stops), limits, instances, policy, restarts, flags)| {
        let [abortable, critical, stop_first, depends] = flags;
        Shape::One(Part {
            starts,
            stops,
            abortable,
            limits,
            instances,
            policy,
            restarts,
            critical,
            stop_first,
            depends,
        })
    });
    let step = part.prop_recursive(3, 6, 3, |inner| {
        prop_oneof![vec(inner.clone(), 0..4).prop_map(Shape::Sequence), vec(inner, 0..4).prop_map(Shape::Parallel)]
    });

    let mut causes = vec![Cause::Reported, Cause::Died, Cause::DiedInCall, Cause::Contained];
    causes.extend(supervised.then_some(Cause::Stale));
    let when_supervised = move |it| if supervised { it } else { Move::Start };
    let moves = prop_oneof![
        3 => Just(Move::Start),
        3 => select(vec![Move::Stop, Move::Restart, Move::Restart, Move::Drain]),
        4 => (0..20_usize, select(causes)).prop_map(|(which, cause)| Move::Report(which, cause)),
        1 => (0..20_usize).prop_map(move |which| when_supervised(Move::RestartOne(which))),
        2 => any::<u32>().prop_map(move |changed| when_supervised(Move::Reload(changed))),
    ];
    let pause = prop_oneof![Just(0), 1..10_u64, 10..30_u64];
    (vec(step, 1..4), limits(0.3), vec((pause, moves), 0..14)).prop_map(|(steps, limits, moves)| Plan {
        shape: Shape::Sequence(steps),
        limits,
        moves,
    })
}
