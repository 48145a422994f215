//! What is counted for each component.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use http::StatusCode;

/// The upper bounds of the latency buckets, in microseconds.
const BOUNDS: [u64; 14] =
    [10, 100, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000, 30_000_000];

/// One component's figures. Counts carry on across its restarts and reloads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// The component.
    pub name: String,
    /// Calls to it, by handle or by link, with their time in the queue.
    pub calls: Latencies,
    /// Those of the calls that it could not answer.
    pub unanswered_calls: u64,
    /// Its HTTP requests, to the response head.
    pub requests: Latencies,
    /// The same requests by status, from 1xx to 5xx.
    pub responses: [u64; 5],
    /// Callers that are waiting for an instance now.
    pub queue_depth: u64,
    /// Bytes of memories and tables, over all its instances.
    pub memory: u64,
    /// Instances that the host ended in the middle of a call.
    pub kills: u64,
    /// Lines of output that were over `limits.log-rate`.
    pub dropped_lines: u64,
    /// The CPU time of all its instances, without that of the components that they call.
    pub cpu: Duration,
    /// What its instances are doing now, longest first.
    pub busy: Vec<Busy>,
    /// The digest of the version that is serving, and since when it has been.
    pub version: Option<(String, SystemTime)>,
}

/// A call or a reservation that an instance is taken up with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Busy {
    /// Which instance.
    pub instance: u32,
    /// A function, a method and a path, `work`, or `a reservation`.
    pub with: String,
    /// The component that it is for, if any.
    pub caller: Option<String>,
    /// For how long so far.
    pub elapsed: Duration,
    /// Whether it is a unit of work.
    pub is_work: bool,
}

/// A histogram of durations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Latencies {
    /// How many there were.
    pub count: u64,
    /// Their total.
    pub sum: Duration,
    /// Each upper bound, with the number above the bound before it. The rest are above the last.
    pub buckets: Vec<(Duration, u64)>,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub memory: AtomicU64,
    pub kills: AtomicU64,
    pub dropped_lines: AtomicU64,
    /// In nanoseconds.
    pub cpu: AtomicU64,
    calls: Histogram,
    unanswered_calls: AtomicU64,
    requests: Histogram,
    responses: [AtomicU64; 5],
}

impl Counters {
    pub fn count_request(&self, status: StatusCode, took: Duration) {
        self.requests.record(took);
        self.responses[usize::from(status.as_u16() / 100).min(5) - 1].fetch_add(1, Relaxed);
    }

    /// Adds the counts of `other`. They start again from zero if they are `moved`.
    pub fn add(&self, other: &Self, moved: bool) {
        for (total, part) in self.counts().zip(other.counts()) {
            total.fetch_add(if moved { part.swap(0, Relaxed) } else { part.load(Relaxed) }, Relaxed);
        }
        self.memory.fetch_add(if moved { 0 } else { other.memory.load(Relaxed) }, Relaxed);
    }

    fn counts(&self) -> impl Iterator<Item = &AtomicU64> {
        let histograms = [&self.calls, &self.requests].into_iter().flat_map(|it| it.buckets.iter().chain([&it.sum]));
        histograms.chain(&self.responses).chain([&self.unanswered_calls, &self.kills, &self.dropped_lines, &self.cpu])
    }

    pub fn count_call(&self, took: Duration, is_answered: bool) {
        self.calls.record(took);
        if !is_answered {
            self.unanswered_calls.fetch_add(1, Relaxed);
        }
    }

    pub fn read(
        &self,
        name: &str,
        queue_depth: usize,
        busy: Vec<Busy>,
        version: Option<(String, SystemTime)>,
    ) -> Stats {
        Stats {
            name: name.to_owned(),
            calls: self.calls.read(),
            unanswered_calls: self.unanswered_calls.load(Relaxed),
            requests: self.requests.read(),
            responses: self.responses.each_ref().map(|count| count.load(Relaxed)),
            queue_depth: queue_depth as u64,
            memory: self.memory.load(Relaxed),
            kills: self.kills.load(Relaxed),
            dropped_lines: self.dropped_lines.load(Relaxed),
            cpu: Duration::from_nanos(self.cpu.load(Relaxed)),
            busy,
            version,
        }
    }
}

#[derive(Default)]
struct Histogram {
    buckets: [AtomicU64; BOUNDS.len() + 1],
    /// Tenths of a microsecond: fine enough for one call, and coarse enough not to wrap.
    sum: AtomicU64,
}

impl Histogram {
    fn record(&self, took: Duration) {
        let tenths = took.as_secs() * 10_000_000 + u64::from(took.subsec_nanos() / 100);
        let bucket = BOUNDS.iter().take_while(|bound| **bound * 10 < tenths).count();
        self.buckets[bucket].fetch_add(1, Relaxed);
        self.sum.fetch_add(tenths, Relaxed);
    }

    fn read(&self) -> Latencies {
        let counts = self.buckets.each_ref().map(|count| count.load(Relaxed));
        Latencies {
            count: counts.iter().sum(),
            sum: Duration::from_micros(self.sum.load(Relaxed) / 10),
            buckets: BOUNDS.into_iter().map(Duration::from_micros).zip(counts).collect(),
        }
    }
}
