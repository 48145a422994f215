//! Thousands of orders of calls, reservations, crashes, renewals, restarts, reloads and signals, in paused time.
//!
//! `REPLACEMENT_SEEDS=20000` widens the search, and a failure prints its seed and all that happened.

mod world;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use cotillion_lifecycle::pool::{Kind, Pool, Request, VersionId, VersionSpec};
use cotillion_lifecycle::{Backoff, Cause, Component, EventKind, OnFailure, Step, System, Timeouts};
use fastrand::Rng;
use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use self::world::{Part, Use, Version, Versioned, World};
use crate::rig::ms;

#[test]
fn with_no_crash_every_call_succeeds_and_no_operation_waits_for_a_timeout() {
    search(false);
}

#[test]
fn with_crashes_and_hangs_every_call_is_answered_once_and_the_exit_keeps_its_bound() {
    search(true);
}

fn search(is_hostile: bool) {
    for seed in 0..std::env::var("REPLACEMENT_SEEDS").map_or(2000, |count| count.parse().unwrap()) {
        fastrand::seed(seed);
        let world = random_world(Rng::with_seed(seed));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| runtime.block_on(play(&world, is_hostile)))) {
            println!("seed {seed}: {:?}\n{}", world.parts, world.journal.lock().join("\n"));
            resume_unwind(panic);
        }
    }
}

fn random_world(mut rng: Rng) -> Arc<World> {
    let mut part = |index: usize| {
        let ways = [Use::Calls, Use::Calls, Use::Borrows, Use::Reserves, Use::Keeps];
        let uses = (0..index).filter_map(|earlier| Some((earlier, *ways.get(rng.usize(..ways.len() + 3))?))).collect();
        Part { instances: rng.u32(1..3), capacity: [1, 1, 3][rng.usize(..3)], stops_first: rng.u8(..3) == 0, uses }
    };
    let count = 2 + fastrand::usize(..3);
    let (parts, pools) = ((0..count).map(&mut part).collect(), (0..count).map(|_| Pool::default()).collect());
    let (is_hostile, alive, ports, journal, history, current, ids) = Default::default();
    Arc::new(World { parts, pools, rng: Mutex::new(rng), is_hostile, alive, ports, journal, history, current, ids })
}

struct Player {
    world: Arc<World>,
    is_hostile: bool,
}

impl Player {
    fn pick(&self, below: usize) -> usize {
        self.world.rng.lock().usize(..below)
    }

    fn component(&self, part: usize, excluded: Vec<VersionId>, is_broken: bool) -> (VersionId, Step) {
        let Part { instances, stops_first, .. } = self.world.parts[part];
        let spec = VersionSpec { id: VersionId::new(), instances, queue_limit: 1000, excluded: excluded.into() };
        self.world.history.lock().insert(spec.id, (part, None));
        let driver = Versioned(Arc::new(Version {
            world: self.world.clone(),
            part,
            spec: spec.clone(),
            is_broken,
            is_down: true.into(),
        }));
        let policies = [OnFailure::Restart, OnFailure::RestartDependents, OnFailure::RestartSystem];
        let component = Component::driven(part.to_string(), &spec, Arc::new(driver))
            .stop_first(stops_first)
            .critical(self.pick(4) > 0)
            .on_failure(policies[self.pick(5) / 2])
            .timeouts(Timeouts::both(ms(if self.is_hostile { 300 } else { 100_000 })))
            .backoff(Backoff::new(ms(4), ms(16)));
        (spec.id, component.into())
    }

    /// Changes some components, and as the runtime does, those that keep their resources or no longer fit them.
    fn reload(&self, system: &System, number: usize) -> JoinHandle<Result<(), String>> {
        let (mut changed, mut retyped, mut steps, mut next) =
            (Vec::new(), Vec::new(), Vec::<Step>::new(), self.world.current.lock().clone());
        let broken = self.pick(self.world.parts.len() * 4);
        for (part, Part { uses, .. }) in self.world.parts.iter().enumerate() {
            let must = uses.iter().any(|(it, how)| retyped.contains(it) || *how == Use::Keeps && changed.contains(it));
            if !must && self.pick(2) == 0 {
                steps.push(Component::keep(part.to_string()).into());
                continue;
            }
            changed.push(part);
            retyped.extend((self.pick(4) == 0).then_some(part));
            let is_stranded = |id: &VersionId, caller: usize| match retyped.contains(&part) {
                true => self.world.parts[caller].uses.iter().any(|(it, _)| *it == part),
                false => self.world.excludes(part, *id),
            };
            let excluded =
                self.world.history.lock().iter().filter(|(id, it)| is_stranded(id, it.0)).map(|it| *it.0).collect();
            let (id, step) = self.component(part, excluded, part == broken);
            next[part] = id;
            steps.push(step);
        }
        self.world.note(format!("> reload {changed:?}, retyped {retyped:?}, broken {broken}"));
        let (world, may_fail) = (self.world.clone(), changed.contains(&broken));
        let reload = system.reload(Step::sequence(steps), move || {
            let old = std::mem::replace(&mut *world.current.lock(), next);
            changed.iter().for_each(|part| _ = world.history.lock().insert(old[*part], (*part, Some(number))));
        });
        tokio::spawn(reload.map(move |result| excuse(result, may_fail)))
    }

    fn request(&self, part: usize) -> Option<JoinHandle<Result<(), String>>> {
        let in_flight = self.world.ports.lock().get(&part).filter(|(owners, _)| *owners > 0)?.1.begin_request();
        let world = self.world.clone();
        world.note(format!("> request to {part}"));
        Some(tokio::spawn(async move {
            let (_in_flight, deliveries) = (in_flight, AtomicU32::new(0));
            let answer = world.call(part, Request::new(Kind::Call), &deliveries).await;
            assert!(deliveries.load(SeqCst) == 1 || answer.as_ref().is_err_and(|error| error.contains("refused")));
            answer
        }))
    }
}

impl World {
    /// Whether a version of this component that is alive cannot be called by `caller`.
    fn excludes(&self, part: usize, caller: VersionId) -> bool {
        self.alive.lock().values().any(|it| it.version.part == part && it.version.spec.excluded.contains(&caller))
    }
}

/// A signal may cut an operation short, and a restart does not wait for a failed reload to bring its providers back.
fn excuse(result: Result<(), cotillion_lifecycle::Error>, may_fail: bool) -> Result<(), String> {
    result.map_err(|error| error.to_string()).or_else(|error| match &*error {
        "The system is stopping" | "The system is not running" => Ok(()),
        text if text.ends_with("will start once those that it depends on have") => Ok(()),
        "it is broken" if may_fail => Ok(()),
        _ => Err(error),
    })
}

async fn play(world: &Arc<World>, is_hostile: bool) {
    let player = Player { world: world.clone(), is_hostile };
    let count = world.parts.len();
    let (versions, steps): (_, Vec<_>) = (0..count).map(|part| player.component(part, Vec::new(), false)).unzip();
    *world.current.lock() = versions;
    let (limit, window) = (ms(if is_hostile { 200 } else { 100_000 }), [0, 40][player.pick(2)]);
    let builder = System::builder().step(Step::sequence(steps)).flip_window(ms(window));
    let system = builder.drain_timeout(limit).hooks_timeout(ms(1)).build().unwrap();
    let (recorder, began) = (world.clone(), Instant::now());
    system.listen(move |event| {
        recorder.note(format!("{:?} {} {:?}", began.elapsed(), event.name, event.kind));
        let is_failure =
            matches!(event.kind, EventKind::ComponentFailed { .. } | EventKind::ComponentStopFailed { .. });
        recorder.journal.lock().extend(is_failure.then(|| "FAILURE".to_owned()));
    });
    system.start().await.unwrap();
    world.is_hostile.store(is_hostile, SeqCst);

    let (mut tasks, mut reload, mut exit) = (Vec::new(), None::<usize>, None);
    for number in 0..30 {
        sleep(ms([0, 1, 3, 10, 40][player.pick(5)])).await;
        let part = player.pick(count);
        let is_planning = reload.is_some_and(|task: usize| !JoinHandle::is_finished(&tasks[task]))
            && !world.history.lock().values().any(|(_, by)| *by == reload);
        match player.pick(22) {
            0..=2 if !is_planning => tasks.push(player.reload(&system, *reload.insert(tasks.len()))),
            3 | 4 => {
                world.note(format!("> restart {part}"));
                tasks.push(tokio::spawn(system.restart_component(&part.to_string()).map(|it| excuse(it, false))));
            }
            5..=7 if is_hostile => {
                let victim = world.alive.lock().values().cycle().nth(part * 2).cloned();
                victim
                    .inspect(|victim| victim.crash([Cause::Died, Cause::DiedInCall, Cause::Reported][player.pick(3)]));
            }
            9 | 10 => {
                let worn = world.alive.lock().values().cycle().nth(part * 2).cloned();
                world.note(format!("> renew {:?}", worn.as_ref().map(|it| it.version.part)));
                worn.inspect(|worn| worn.context.report("it is worn".into(), Cause::Worn));
            }
            8 if number > 10 && exit.is_none() => exit = Some(signal(&system)),
            _ => tasks.extend(player.request(part)),
        }
    }
    let (exited, took) =
        timeout(ms(10_000_000), exit.unwrap_or_else(|| signal(&system))).await.expect("stuck").unwrap();
    assert!(took <= system.shutdown_time().longest(), "the exit took {took:?}");
    assert!(world.alive.lock().is_empty(), "an instance outlived the exit");
    let answers = timeout(ms(1), join_all(tasks)).await.expect("a call or an operation has no answer");
    let errors: Vec<_> = answers.into_iter().filter_map(|answer| answer.unwrap().err()).chain(exited.err()).collect();
    assert!(!world.journal.lock().iter().any(|line| line.contains("panicked")));
    if !is_hostile {
        assert_eq!(errors, [""; 0]);
        assert!(!world.journal.lock().contains(&"FAILURE".to_owned()), "a start or a stop failed");
        assert!(began.elapsed() < limit, "something waited for a timeout");
    }
}

fn signal(system: &System) -> JoinHandle<(Result<(), String>, std::time::Duration)> {
    let began = Instant::now();
    tokio::spawn(system.exit("test").map(move |result| (result.map_err(|error| error.to_string()), began.elapsed())))
}
