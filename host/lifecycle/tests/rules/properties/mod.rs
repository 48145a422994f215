//! What holds for any tree, any behaviour and any interleaving of operations.
//!
//! That every operation ends is asserted by [`play`]. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.

mod plan;
mod play;

use std::collections::{HashMap, HashSet};

use cotillion_lifecycle::{EventKind, Reason};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::runtime::Builder;

use self::plan::{Freedom, Part, Plan, Shape, plans};
use self::play::{Entry, play};
use crate::notation::token;

#[test]
fn starts_and_stops_keep_their_order_and_account_for_everything() {
    check(1000, Freedom { supervised: false, hangs: true }, paused, |plan, journal| {
        nothing_starts_before_what_it_sees(plan, journal);
        nothing_stops_while_a_later_component_runs(plan, journal);
        whatever_started_is_stopped_once_or_reported(plan, journal);
        each_initiated_event_has_one_outcome(journal);
    });
}

#[test]
fn supervision_and_reloads_account_for_everything() {
    check(1000, Freedom { supervised: true, hangs: true }, paused, |plan, journal| {
        whatever_started_is_stopped_once_or_reported(plan, journal);
        each_initiated_event_has_one_outcome(journal);
    });
}

#[test]
fn so_they_do_on_several_threads() {
    let threads = || {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(4).enable_time();
        builder
    };
    check(25, Freedom { supervised: true, hangs: false }, threads, |plan, journal| {
        whatever_started_is_stopped_once_or_reported(plan, journal);
        each_initiated_event_has_one_outcome(journal);
    });
}

fn paused() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true);
    builder
}

fn check(cases: u32, freedom: Freedom, runtime: impl Fn() -> Builder, holds: impl Fn(&Plan, &[Entry])) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(proptest::test_runner::contextualize_config(config)).run(&plans(freedom), |plan| {
        fastrand::seed(1);
        holds(&plan, &runtime().build().unwrap().block_on(play(&plan)));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Each component, with those that come before it.
fn parts(plan: &Plan) -> Vec<(&Part, Vec<usize>)> {
    fn add<'a>(shape: &'a Shape, before: &[usize], parts: &mut Vec<(&'a Part, Vec<usize>)>) {
        let first = parts.len();
        match shape {
            Shape::One(part) => parts.push((part, before.to_vec())),
            Shape::Parallel(branches) => branches.iter().for_each(|branch| add(branch, before, parts)),
            Shape::Sequence(steps) => {
                for step in steps {
                    add(step, &Vec::from_iter(before.iter().copied().chain(first..parts.len())), parts);
                }
            }
        }
    }
    let mut parts = Vec::new();
    add(&plan.shape, &[], &mut parts);
    parts
}

fn nothing_starts_before_what_it_sees(plan: &Plan, journal: &[Entry]) {
    let (parts, mut up) = (parts(plan), HashSet::new());
    for entry in journal {
        match entry {
            Entry::Event(event) => match event.kind {
                EventKind::SystemStartInitiated => up.clear(),
                EventKind::ComponentStartSucceeded { .. }
                | EventKind::ComponentStartSkipped { reason: Reason::Missing } => {
                    up.insert(event.name.parse::<usize>().unwrap());
                }
                _ => {}
            },
            Entry::StartCalled { component, sees, .. } => {
                assert_eq!(*sees, parts[*component].1);
                let is_missed = |earlier: &usize| !up.contains(earlier) && parts[*earlier].0.critical;
                assert!(!sees.iter().any(is_missed), "{entry:?} in {}", story(journal));
            }
            _ => {}
        }
    }
}

fn nothing_stops_while_a_later_component_runs(plan: &Plan, journal: &[Entry]) {
    let (parts, mut alive) = (parts(plan), HashMap::new());
    for entry in journal {
        match entry {
            Entry::StartCalled { component, instance, .. } => drop(alive.insert(instance, *component)),
            Entry::Gone { instance } | Entry::Stopped { instance } => drop(alive.remove(instance)),
            // A pool that the system has gone on without may still fail to start, and then stops its other instances.
            Entry::StopCalled { component, .. } if parts[*component].0.critical => {
                let later = alive.values().find(|other| parts[**other].1.contains(component));
                assert_eq!(later, None, "{entry:?} in {}", story(journal));
            }
            _ => {}
        }
    }
}

fn whatever_started_is_stopped_once_or_reported(plan: &Plan, journal: &[Entry]) {
    let parts = parts(plan);
    for (at, entry) in journal.iter().enumerate() {
        let Entry::StartCalled { component, instance: own, .. } = entry else { continue };
        let (mut started, mut stopped, mut gone, mut reported) = (false, false, false, false);
        for later in &journal[at..] {
            match later {
                Entry::Started { instance } if instance == own => started = true,
                Entry::StopCalled { instance, .. } if instance == own => assert!(!stopped, "{}", story(journal)),
                Entry::Stopped { instance } if instance == own => stopped = true,
                Entry::Gone { instance } if instance == own => gone = true,
                Entry::Event(event) if event.name == component.to_string() => {
                    let bad = |token: String| ["fail", "abort", "timeout"].iter().any(|word| token.contains(word));
                    reported |= token(event).is_some_and(bad);
                }
                _ => {}
            }
        }
        assert!(gone, "instance {own} outlived the exit in {}", story(journal));
        let accounted = !started || stopped || reported || parts[*component].0.stops.is_empty();
        assert!(accounted, "instance {own} vanished in {}", story(journal));
    }
}

fn each_initiated_event_has_one_outcome(journal: &[Entry]) {
    let mut open = HashSet::new();
    for entry in journal {
        let Entry::Event(event) = entry else { continue };
        let Some(token) = token(event) else { continue };
        let Some((operation, step)) = token.split_once('.') else { continue };
        let key = |operation: &str| format!("{operation} {}", event.name);
        if step.starts_with("init") {
            assert!(open.insert(key(operation)), "{token} twice in {}", story(journal));
        } else if !step.starts_with("skip") && operation != "reload" {
            assert!(open.remove(&key(operation)), "{token} with no beginning in {}", story(journal));
        }
        // Rule 15: a start that a stop cuts short has no outcome.
        if operation == "STOP" && step != "init" {
            open.remove(&key("START"));
        }
    }
    assert!(open.is_empty(), "{open:?} with no outcome in {}", story(journal));
}

fn story(journal: &[Entry]) -> String {
    let told = journal.iter().filter_map(|entry| match entry {
        Entry::Event(event) => token(event),
        other => Some(format!("[{other:?}]")),
    });
    told.collect::<Vec<_>>().join(" ")
}
