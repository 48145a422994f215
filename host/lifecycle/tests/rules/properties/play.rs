//! Carries out a plan, and writes down all that happened.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use cotillion_lifecycle::{Backoff, BoxError, Component, Context, Event, Step, System, Timeouts};
use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::plan::{Act, Move, Part, Plan, Shape};
use crate::rig::ms;

/// Components go by their place in declared order, and instances by a number of their own.
#[derive(Debug)]
pub enum Entry {
    Event(Event),
    StartCalled {
        component: usize,
        instance: usize,
        sees: Vec<usize>,
    },
    Started {
        instance: usize,
    },
    StopCalled {
        component: usize,
        instance: usize,
    },
    Stopped {
        instance: usize,
    },
    /// Its start ended with no value, or its value was dropped.
    Gone {
        instance: usize,
    },
}

#[derive(Default)]
struct Stage {
    journal: Mutex<Vec<Entry>>,
    contexts: Mutex<Vec<Context>>,
}

/// An instance's value, made as its start begins.
struct Life(usize, Arc<Stage>);

impl Drop for Life {
    fn drop(&mut self) {
        self.1.journal.lock().push(Entry::Gone { instance: self.0 });
    }
}

pub async fn play(plan: &Plan) -> Vec<Entry> {
    let stage = Arc::<Stage>::default();
    let mut count = 0;
    let steps = step(&plan.shape, &stage, &mut count, u32::MAX);
    let system = System::builder().step(steps).timeouts(timeouts(plan.limits)).flip_window(ms(2)).build().unwrap();
    let recorder = stage.clone();
    system.listen(move |event| recorder.journal.lock().push(Entry::Event(event.clone())));

    // Each is awaited at once, since a start's result keeps every value alive.
    let mut operations = vec![tokio::spawn(system.start().map(drop))];
    for (pause, next) in &plan.moves {
        wait(*pause).await;
        operations.push(match *next {
            Move::Start => tokio::spawn(system.start().map(drop)),
            Move::Stop => tokio::spawn(system.stop().map(drop)),
            Move::Restart => tokio::spawn(system.restart().map(drop)),
            Move::Drain => tokio::spawn(system.drain("test").map(drop)),
            Move::RestartOne(which) => {
                tokio::spawn(system.restart_component(&(which % count.max(1)).to_string()).map(drop))
            }
            Move::Reload(changed) => {
                tokio::spawn(system.reload(step(&plan.shape, &stage, &mut 0, changed), || {}).map(drop))
            }
            Move::Report(which, cause) => {
                let recent = stage.contexts.lock().iter().rev().take(count * 2).cycle().nth(which).cloned();
                recent.inspect(|context| context.report("reported".into(), cause));
                continue;
            }
        });
        operations.push(tokio::spawn(system.warmed().map(drop)));
    }
    wait(plan.moves.len() as u64).await;
    operations.push(tokio::spawn(system.exit("test").map(drop)));
    let ended = timeout(ms(1_000_000), join_all(operations)).await;
    let journal = std::mem::take(&mut *stage.journal.lock());
    assert!(ended.is_ok(), "an operation never ended, waiting for {:?}", system.waiting_for());
    stage.contexts.lock().clear();
    journal
}

async fn wait(count: u64) {
    if count > 0 {
        sleep(ms(count)).await;
    }
}

fn timeouts((start, stop): (Option<u64>, Option<u64>)) -> Timeouts {
    Timeouts { start: start.map(ms), stop: stop.map(ms) }
}

fn step(shape: &Shape, stage: &Arc<Stage>, count: &mut usize, changed: u32) -> Step {
    match shape {
        Shape::Sequence(steps) => Step::sequence(steps.iter().map(|shape| step(shape, stage, count, changed))),
        Shape::Parallel(steps) => Step::parallel(steps.iter().map(|shape| step(shape, stage, count, changed))),
        Shape::One(part) => {
            let index = std::mem::replace(count, *count + 1);
            let keep = changed >> (index % 32) & 1 == 0;
            if keep { Component::keep(index.to_string()).into() } else { component(index, part, stage.clone()) }
        }
    }
}

fn component(component: usize, part: &Part, stage: Arc<Stage>) -> Step {
    let backoff = Backoff::new(ms(4), ms(16));
    let bare = Component::new(component.to_string())
        .abortable(part.abortable)
        .abort_grace(ms(3))
        .timeouts(timeouts(part.limits))
        .instances(part.instances)
        .on_failure(part.policy)
        .backoff(part.restarts.map_or(backoff, |limit| backoff.limit(limit, None)))
        .critical(part.critical)
        .stop_first(part.stop_first);
    if part.starts.is_empty() {
        return bare.into();
    }

    let (next, depends) = (in_turn(part.starts.clone()), part.depends);
    let started = bare.start(move |context| {
        let mut contexts = stage.contexts.lock();
        let (instance, act, names) = (contexts.len(), next(), context.names());
        contexts.push(context.clone());
        names.iter().filter(|_| depends).for_each(|name| context.depend_on(name));
        let sees = names.iter().map(|name| name.parse().unwrap()).collect();
        stage.journal.lock().push(Entry::StartCalled { component, instance, sees });
        let life = Life(instance, stage.clone());
        async move {
            perform(act, Some(context)).await?;
            life.1.journal.lock().push(Entry::Started { instance });
            Ok(life)
        }
    });
    if part.stops.is_empty() {
        return started.into();
    }

    let next = in_turn(part.stops.clone());
    let stop = move |life: Arc<Life>| {
        let (act, instance) = (next(), life.0);
        async move {
            life.1.journal.lock().push(Entry::StopCalled { component, instance });
            perform(act, None).await?;
            life.1.journal.lock().push(Entry::Stopped { instance });
            Ok(())
        }
    };
    started.stop(stop).into()
}

fn in_turn(acts: Vec<Act>) -> impl Fn() -> Act {
    let calls = AtomicUsize::new(0);
    move || acts[calls.fetch_add(1, SeqCst) % acts.len()]
}

async fn perform(act: Act, context: Option<Context>) -> Result<(), BoxError> {
    match (act, context) {
        (Act::Watch(time), Some(context)) => context.abort_signal().unless_fired(wait(time)).await?,
        (Act::Succeed(time) | Act::Watch(time), _) => wait(time).await,
        (Act::Fail(time), _) => {
            wait(time).await;
            return Err("broke".into());
        }
        (Act::Hang, _) => pending().await,
    }
    Ok(())
}
