//! What the host says and counts about a component: its log, its figures and its spans.

mod budget;
mod journal;
mod secrets;
mod stats;
mod trace;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use parking_lot::Mutex;

use budget::Budget;
pub(crate) use journal::Journal;
pub(crate) use secrets::Secrets;
pub(crate) use stats::Counters;
pub use stats::{Busy, Latencies, Stats};
pub(crate) use trace::{Span, SpanKind, Trace};

/// The most that is kept of a guest's error text.
pub(crate) const MAX_TEXT: usize = 4 << 10;
/// The longest line of a guest's output.
pub(crate) const MAX_LINE: usize = 16 << 10;
/// What the log adds to each line, roughly. Without it, empty lines would be free.
const LINE_OVERHEAD: usize = 64;
/// Bytes of the host's warnings about one component, each second.
const WARNING_RATE: u64 = 16 << 10;
/// What the host may still say about a component each second once its output has used up its rate: a few lines.
const RESERVE_RATE: u64 = 512;
/// How often the log says that a component's output is being dropped.
const DROP_NOTICE_INTERVAL: Duration = Duration::from_secs(10);

/// The log of one version of a component.
pub(crate) struct Log {
    pub name: String,
    pub secrets: Arc<Secrets>,
    pub counters: Arc<Counters>,
    /// Whether its starts, stops and calls make spans.
    pub is_traced: bool,
    /// Only a member of a plugin set has one.
    pub journal: Option<Arc<Journal>>,
    rate: u64,
    /// With the earliest time of the next notice that output is being dropped.
    output: Mutex<(Budget, Instant)>,
    reserve: Mutex<Budget>,
    /// With the number that have been skipped since the last.
    warnings: Mutex<(Budget, u64)>,
}

impl Log {
    pub fn new(name: &str, rate: u64, secrets: Arc<Secrets>, counters: Arc<Counters>, is_traced: bool) -> Self {
        let now = Instant::now();
        let (output, warnings) = ((Budget::new(rate, now), now).into(), (Budget::new(WARNING_RATE, now), 0).into());
        let reserve = Budget::new(RESERVE_RATE.max(rate / 8), now).into();
        Self { name: name.to_owned(), secrets, counters, is_traced, journal: None, rate, output, reserve, warnings }
    }

    /// Keeps a line that has been logged, for a plugin's author.
    pub fn keep(&self, text: &str) {
        self.journal.iter().for_each(|journal| journal.add(text));
    }

    /// Makes a guest's text fit for an error or a report: without secrets, and of bounded length.
    pub fn clean(&self, text: &str) -> String {
        self.secrets.clip(text, MAX_TEXT)
    }

    /// Logs a warning about the component. Guests can cause these at will, so they have a rate of their own too.
    pub fn warn(&self, text: &str) {
        let (bytes, (budget, skipped)) = (text.len().min(MAX_TEXT), &mut *self.warnings.lock());
        if !(budget.spend(bytes + LINE_OVERHEAD, Instant::now()) && self.has_room_for_report(bytes)) {
            return *skipped += 1;
        }
        let (skipped, text) = (std::mem::take(skipped), self.clean(text));
        self.keep(&text);
        tracing::warn!(component = self.name, skipped = (skipped > 0).then_some(skipped), "{text}");
    }

    /// Whether `limits.log-rate` has room for this output. If not, it is counted as dropped.
    pub fn admit_output(&self, bytes: usize, lines: usize) -> bool {
        let is_admitted = self.output.lock().0.spend(bytes + lines * LINE_OVERHEAD, Instant::now());
        is_admitted || self.drop_lines(lines)
    }

    /// The same for a line of the host's own that the component can cause at will, such as that of a crash.
    pub fn admit_report(&self, bytes: usize) -> bool {
        self.has_room_for_report(bytes) || self.drop_lines(1)
    }

    fn has_room_for_report(&self, bytes: usize) -> bool {
        let (cost, now) = (bytes + LINE_OVERHEAD, Instant::now());
        self.output.lock().0.spend(cost, now) || self.reserve.lock().spend(cost, now)
    }

    /// Returns false.
    fn drop_lines(&self, lines: usize) -> bool {
        self.counters.dropped_lines.fetch_add(lines as u64, Relaxed);
        let (now, (_, next_notice)) = (Instant::now(), &mut *self.output.lock());
        if self.rate > 0 && now >= *next_notice {
            *next_notice = now + DROP_NOTICE_INTERVAL;
            let notice = format!("output over limits.log-rate ({} a second) is being dropped", ByteSize(self.rate));
            self.keep(&notice);
            tracing::warn!(component = self.name, "{notice}");
        }
        false
    }
}
