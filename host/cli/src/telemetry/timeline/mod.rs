//! `--timeline`: the latest start and stop, gathered from events.

mod chart;

use std::collections::BTreeMap;
use std::fs::File;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cotillion_lifecycle::{Event, EventKind, HookKind};
use cotillion_runtime::Diagnostic;
use parking_lot::Mutex;

use super::event_log::phase_name;

/// A hook or a phase has an event only at its end, so its beginning is known no better than this.
const SLACK: Duration = Duration::from_micros(500);

pub struct Timeline {
    path: PathBuf,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    start: Panel,
    stop: Panel,
    /// The stop before this one, which is the one to draw if this one finds nothing to do.
    earlier_stop: Panel,
}

/// A start or a stop of the system.
#[derive(Default)]
struct Panel {
    /// Restarts and reloads come while it is closed, and are left out.
    is_open: bool,
    began: Option<SystemTime>,
    /// In the order that they ended.
    bars: Vec<Bar>,
    unfinished: BTreeMap<String, SystemTime>,
}

struct Bar {
    label: String,
    /// From the beginning of its panel.
    begin: Duration,
    end: Duration,
    outcome: Outcome,
}

enum Outcome {
    Component,
    /// A drain phase or a warm-up step.
    Phase,
    Failed {
        word: &'static str,
        why: String,
    },
}

impl Timeline {
    /// Makes sure now that the file can be written at the end.
    pub fn create(path: &Path) -> Result<Self, Diagnostic> {
        (File::options().append(true).create(true).open(path))
            .map_err(|error| Diagnostic::new(format!("cannot write the timeline to {}: {error}", path.display())))?;
        Ok(Self { path: path.to_owned(), record: Mutex::default() })
    }

    pub fn on_event(&self, event: &Event) {
        use EventKind::*;
        let Record { start, stop, earlier_stop } = &mut *self.record.lock();
        let failed = |word, why: &dyn ToString| Outcome::Failed { word, why: why.to_string() };
        match &event.kind {
            SystemStartInitiated => *start = Panel::open(event.time),
            SystemStopInitiated | SystemDraining { .. } if !stop.is_open => {
                let last = mem::replace(stop, Panel::open(event.time));
                if !last.bars.is_empty() {
                    *earlier_stop = last;
                }
            }
            SystemReady => start.is_open = false,
            SystemStopSucceeded { .. } | SystemStopFailed { .. } => (start.is_open, stop.is_open) = (false, false),

            ComponentStartInitiated => start.begin(event),
            ComponentStartSucceeded { .. } => start.end(event, Outcome::Component),
            ComponentStartFailed { error, .. } => start.end(event, failed("failed", error)),
            ComponentStartAborted { reason, .. } => start.end(event, failed("aborted", &reason.as_str())),
            ComponentStopInitiated => stop.begin(event),
            ComponentStopSucceeded { .. } => stop.end(event, Outcome::Component),
            ComponentStopFailed { error, .. } => stop.end(event, failed("failed", error)),

            HookFinished { kind: HookKind::Warmup, hook, ok, duration, error, .. } => {
                let why = error.as_ref().map_or("timed out", |error| error.message());
                let outcome = if *ok { Outcome::Phase } else { failed("failed", &why) };
                start.add(format!("{}: warm-up {hook}", event.name), event.time - *duration, event.time, outcome);
            }
            DrainPhaseFinished { phase, duration, timed_out } => {
                let outcome = if *timed_out { failed("timed out", &"its limit ran out") } else { Outcome::Phase };
                stop.add(phase_name(*phase).to_owned(), event.time - *duration, event.time, outcome);
            }
            _ => {}
        }
    }

    pub fn save(&self, system: &str) {
        let Record { start, stop, earlier_stop } = mem::take(&mut *self.record.lock());
        let (start, stop) = (start.into_bars(), stop.into_bars());
        let stop = if stop.is_empty() { earlier_stop.into_bars() } else { stop };
        if let Err(error) = svg::save(&self.path, &chart::draw(system, &[("Start", start), ("Shutdown", stop)])) {
            tracing::warn!("cannot write the timeline to {}: {error}", self.path.display());
        }
    }
}

impl Panel {
    fn open(time: SystemTime) -> Self {
        Self { is_open: true, began: Some(time), ..Self::default() }
    }

    fn begin(&mut self, event: &Event) {
        if self.is_open {
            self.unfinished.insert(event.name.clone(), event.time);
        }
    }

    fn end(&mut self, event: &Event, outcome: Outcome) {
        if let Some(begin) = self.unfinished.remove(&event.name) {
            self.add(event.name.clone(), begin, event.time, outcome);
        }
    }

    fn add(&mut self, label: String, begin: SystemTime, end: SystemTime, outcome: Outcome) {
        if let (true, Some(began)) = (self.is_open, self.began) {
            let since = |time: SystemTime| time.duration_since(began).unwrap_or_default();
            self.bars.push(Bar { label, begin: since(begin), end: since(end).max(since(begin)), outcome });
        }
    }

    fn into_bars(mut self) -> Vec<Bar> {
        for (name, begin) in mem::take(&mut self.unfinished) {
            let outcome = Outcome::Failed { word: "unfinished", why: "the exit was forced".to_owned() };
            self.add(name, begin, SystemTime::now(), outcome);
        }
        self.bars
    }
}

/// Marks the chain that decided the total: the last bar to end, the one whose end let that begin, and so on.
fn critical_path(bars: &[Bar]) -> Vec<bool> {
    let mut next_began = Duration::MAX;
    let mut marks = vec![false; bars.len()];
    for (bar, mark) in bars.iter().zip(&mut marks).rev() {
        if bar.end <= next_began {
            *mark = true;
            next_began = bar.begin + if matches!(bar.outcome, Outcome::Phase) { SLACK } else { Duration::ZERO };
        }
    }
    marks
}
