//! Replacing the definition of a running system.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::drain::Departure;
use super::walk::{Direction, Pass, Visit, walk};
use super::{Engine, Run};
use crate::member::{Member, NotStarted, Role, Terms};
use crate::tree::Tree;
use crate::{Error, ErrorKind, EventKind, Operation, Signal, Step};

const REASON: &str = "reload";

type Commit = Box<dyn FnOnce() + Send>;

impl Engine {
    pub fn reload(self: &Arc<Self>, steps: Step, commit: Commit) -> Operation<()> {
        self.perform(|engine, run| async move {
            let _floor = run.floor(&run.stopping).await?;
            let old = engine.tree();
            let new = Tree::new(steps, &engine.common, Some(&old));
            let new = Arc::new(new.map_err(|error| Error::new(ErrorKind::Host, error.to_string()))?);
            let (interrupt, began) = (run.stopping.child(), Instant::now());
            Reload { engine: &engine, run: &run, old, new, interrupt, began, failures: Mutex::default() }
                .run(commit)
                .await
        })
    }
}

struct Reload<'a> {
    engine: &'a Arc<Engine>,
    run: &'a Arc<Run>,
    old: Arc<Tree>,
    new: Arc<Tree>,
    /// Fired by a stop, or by a report from a new version.
    interrupt: Signal,
    began: Instant,
    /// The new versions that did not start.
    failures: Mutex<Vec<(Arc<Member>, Error)>>,
}

impl Reload<'_> {
    async fn run(self, commit: Commit) -> Result<(), Error> {
        let bus = &self.engine.common.bus;
        self.candidates().for_each(|member| member.edit().role = Role::Candidate(self.interrupt.clone()));
        let result = match walk(&self.new, bus, &self).await.failure {
            Some(failure) => {
                drop(commit);
                Err(self.interrupt.reason().unwrap_or(failure.error))
            }
            None => self.switch(commit),
        };
        let leaving = if result.is_ok() { &self.old } else { &self.new };
        walk(leaving, bus, &Retiring { reload: &self, switched: result.is_ok() }).await;
        // A version that was stopped first comes back, and so do those that waited for a broken one.
        self.engine.resume(self.run).await;
        self.announce(&result);
        result
    }

    fn candidates(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.new.members.iter().filter(|member| !self.old.holds(member))
    }

    /// Whether a new version has start and stop events. It has none while it runs beside an old one,
    /// since the component is up throughout.
    fn runs_alone(&self, candidate: &Member) -> bool {
        candidate.options.stop_first || self.old.get(&candidate.name).is_none()
    }

    fn switch(&self, commit: Commit) -> Result<(), Error> {
        let _switching = self.run.switching.lock();
        let mut state = self.engine.state.lock();
        if let Some(interruption) = self.interrupt.reason() {
            drop(state);
            return Err(interruption);
        }
        for member in self.candidates() {
            member.edit().role = Role::Current;
            member.slot.traffic.set_leaving(self.run.drain.has_fired());
        }
        for member in self.old.members.iter().filter(|member| !self.new.holds(member)) {
            member.edit().role = Role::Superseded;
        }
        self.new.take_over();
        state.tree = self.new.clone();
        drop(state);
        commit();
        Ok(())
    }

    fn announce(&self, result: &Result<(), Error>) {
        let duration = self.began.elapsed();
        let Err(error) = result else {
            let replaced = self.candidates().filter(|member| self.old.get(&member.name).is_some());
            return replaced.for_each(|member| member.emit(EventKind::ComponentReloaded { duration }));
        };
        let mut failures = std::mem::take(&mut *self.failures.lock());
        if failures.is_empty() {
            failures.extend(self.candidates().map(|member| (member.clone(), error.clone())));
        }
        for (member, error) in failures {
            member.emit(EventKind::ComponentReloadFailed { duration, error });
        }
    }
}

/// Starts the new versions.
impl Pass for Reload<'_> {
    const DIRECTION: Direction = Direction::Start;

    async fn visit(&self, member: &Arc<Member>) -> Visit {
        let Self { engine, run, interrupt, .. } = self;
        if self.old.holds(member) {
            return Visit::Done;
        }
        if let Some(previous) = self.old.get(&member.name).filter(|_| member.options.stop_first) {
            engine.suspend(previous, run, REASON).await;
        }
        let turn = engine.change(|_| (!self.interrupted()).then(|| member.begin_start(run, self.runs_alone(member))));
        let Some(turn) = turn else { return Visit::Unreached };
        match member.start(turn, &Terms { run, layout: &self.new.layout, interrupt, late: true }).await {
            Ok(()) | Err(NotStarted::Aborted) => Visit::Done,
            Err(NotStarted::Failed(error)) => {
                self.failures.lock().push((member.clone(), error.clone()));
                Visit::Failed(error)
            }
        }
    }

    fn interrupted(&self) -> bool {
        self.interrupt.has_fired()
    }

    fn carries_on(&self) -> bool {
        false
    }
}

/// Stops the versions that lost: the old ones after the switch, and the new ones without it.
struct Retiring<'a> {
    reload: &'a Reload<'a>,
    switched: bool,
}

impl Pass for Retiring<'_> {
    const DIRECTION: Direction = Direction::Stop;

    async fn visit(&self, member: &Arc<Member>) -> Visit {
        let Reload { engine, run, old, new, .. } = self.reload;
        let (departure, announce) = match self.switched {
            _ if old.holds(member) && new.holds(member) => return Visit::Done,
            true if new.get(&member.name).is_some() => (Departure::Replaced, false),
            true => (Departure::Removed, true),
            false => (Departure::Undone, self.reload.runs_alone(member)),
        };
        engine.retire(member, run, departure, REASON, announce).await;
        member.reset();
        Visit::Done
    }

    fn interrupted(&self) -> bool {
        false
    }

    fn carries_on(&self) -> bool {
        true
    }
}
