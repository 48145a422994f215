//! Running a command at the times of its `schedule`. The timer belongs to the component's name, so no reload moves it.

mod clock;

use std::sync::{Arc, Weak};
use std::time::{Instant, SystemTime};

use cotillion_lifecycle::pool::{Kind, Refusal, VersionId};
use cotillion_lifecycle::{Error, ErrorKind, Event, EventKind, Traffic};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi::I32Exit;

use crate::component::{Target, Trigger, Unanswered, Version, enter};
use crate::instance::{CallContext, Deadline, Definition, Export, Guest, Template};
use crate::plan::RUN;
use crate::telemetry::{Span, SpanKind, Trace};

/// One version of a scheduled command.
pub(crate) struct Scheduled {
    version: VersionId,
    export: Export<(), (Result<(), ()>,)>,
    pub timetable: Arc<Timetable>,
    /// Tells a run that it has outlasted a drain.
    cut: Notify,
}

pub(crate) struct Timetable {
    /// Otherwise it runs only when it is asked to.
    is_followed: bool,
    /// A run has the one permit.
    turn: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The versions that have started, and have not begun to stop.
    open: Vec<(Arc<Definition>, Traffic)>,
    /// The one whose schedule is followed.
    current: Option<(Arc<Definition>, Traffic)>,
    next: Option<SystemTime>,
    timer: Option<AbortOnDropHandle<()>>,
}

impl Scheduled {
    /// `old` is the version before it.
    pub fn new(
        template: &Template,
        version: VersionId,
        old: Option<&Self>,
        is_followed: bool,
    ) -> wasmtime::Result<Option<Arc<Self>>> {
        let new = || Arc::new(Timetable { is_followed, turn: Semaphore::new(1).into(), state: Mutex::default() });
        let timetable = old.map_or_else(new, |old| old.timetable.clone());
        Ok(template.export(RUN, "run")?.map(|export| Arc::new(Self { version, export, timetable, cut: Notify::new() })))
    }
}

impl Trigger for Arc<Scheduled> {
    fn open(&self, version: &Version, traffic: &Traffic) -> Result<(), Error> {
        let state = &mut *self.timetable.state.lock();
        state.open.push((version.definition.clone(), traffic.clone()));
        if state.current.is_none() {
            self.timetable.follow(state, Some(self.version));
        }
        Ok(())
    }

    fn serve(&self) {
        let state = &mut *self.timetable.state.lock();
        let is_open = state.open.iter().any(|(it, _)| it.spec.id == self.version);
        if is_open && state.current.as_ref().is_some_and(|(it, _)| it.spec.id < self.version) {
            self.timetable.follow(state, Some(self.version));
        }
    }

    fn close(&self) -> Option<BoxFuture<'static, ()>> {
        let state = &mut *self.timetable.state.lock();
        state.open.retain(|(it, _)| it.spec.id != self.version);
        if state.current.as_ref().is_some_and(|(it, _)| it.spec.id == self.version) {
            self.timetable.follow(state, state.open.last().map(|(it, _)| it.spec.id));
        }
        None
    }

    fn cut(&self) {
        self.cut.notify_waiters();
    }
}

impl Timetable {
    pub fn next(&self) -> Option<SystemTime> {
        self.state.lock().next
    }

    fn follow(self: &Arc<Self>, state: &mut State, version: Option<VersionId>) {
        let schedule = |state: &State| state.current.as_ref().and_then(|(it, _)| it.settings().schedule.clone());
        let old = schedule(state);
        state.current = state.open.iter().find(|(it, _)| Some(it.spec.id) == version).cloned();
        let new = schedule(state).filter(|_| self.is_followed);
        if new != old {
            state.next = new.as_ref().and_then(|schedule| schedule.next_after(SystemTime::now()));
            let this = Arc::downgrade(self);
            let timer = new.map(async move |schedule| {
                clock::follow(&schedule, SystemTime::now, |next| Self::fall_due(&this, next)).await
            });
            state.timer = timer.map(|timer| AbortOnDropHandle::new(tokio::spawn(timer)));
        }
    }

    fn fall_due(this: &Weak<Self>, next: Option<SystemTime>) {
        let Some(this) = this.upgrade() else { return };
        let current = {
            let mut state = this.state.lock();
            state.next = next;
            state.current.clone()
        };
        match current {
            Some((_, traffic)) if this.turn.available_permits() == 0 => {
                traffic.emit(Event::new(traffic.name(), EventKind::ScheduleSkipped))
            }
            _ => drop(this.begin()),
        }
    }

    /// Begins a run, which goes on if the handle is dropped.
    pub fn begin(&self) -> Result<JoinHandle<Result<(), Error>>, &'static str> {
        let (definition, traffic) = self.state.lock().current.clone().ok_or("is not started")?;
        let in_flight = Some(traffic.begin_request()).filter(|it| !it.is_leaving()).ok_or("is draining")?;
        let turn = self.turn.clone().try_acquire_owned().map_err(|_| "is still running")?;
        Ok(tokio::spawn(async move {
            let (began, name) = (Instant::now(), traffic.name());
            let span = Span::begin(&definition.log, &Trace::default(), SpanKind::Internal, || format!("run {name}"));
            let outcome = run(&definition, span.trace()).await.inspect_err(|error| span.fail(error.message()));
            let (duration, error) = (began.elapsed(), outcome.clone().err());
            definition.log.counters.count_call(duration, error.is_none());
            drop(turn);
            traffic.emit(Event::new(name, EventKind::ScheduleFinished { ok: error.is_none(), duration, error }));
            drop(in_flight);
            outcome
        }))
    }
}

async fn run(definition: &Definition, trace: Trace) -> Result<(), Error> {
    let mut call = CallContext::new(Kind::Call, "its run", Deadline::None, trace);
    let lease = enter(Target::Component(definition), &mut call).await?;
    let definition = &lease.instance.definition;
    let scheduled: &Scheduled = definition.get().ok_or_else(|| Unanswered::refused(definition, Refusal::Gone))?;
    if definition.settings().limits.work.is_some() {
        (call.kind, call.deadline) = (Kind::Work, Deadline::Limit("its run"));
    }
    let export = scheduled.export;
    let job = Guest::job(move |guest| {
        Box::pin(async move {
            let (outcome,) = guest.call(export, ()).await?;
            guest.flush().await;
            Ok(outcome.map_err(|()| I32Exit(1))?)
        })
    });
    tokio::select! {
        outcome = lease.instance.execute(call, job) => outcome.or_else(|death| death.unless_exited()),
        () = scheduled.cut.notified() => {
            Err(Error::new(ErrorKind::Timeout, format!("The component {} was killed: its run outlasted the drain", definition.name())))
        }
    }
}
