//! Counting a component's failures, to back off and to give up.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::{Machine, Time};
use crate::Backoff;
use crate::pool::VersionId;

pub(super) struct Failures {
    backoff: Backoff,
    /// Failures in a row, by instance: a pool that loses its server backs off as one instance would.
    rows: HashMap<u32, u32>,
    /// The restarts that count towards the limit.
    restarts: VecDeque<Time>,
}

impl Failures {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, rows: HashMap::new(), restarts: VecDeque::new() }
    }

    pub fn forget(&mut self) {
        *self = Self::new(self.backoff);
    }
}

impl Machine {
    /// Counts a failure of an instance that had been up for `uptime`. Returns the wait before its
    /// restart, or nothing if the limit is spent.
    pub(super) fn count_failure(&mut self, version: VersionId, index: u32, uptime: Duration) -> Option<Duration> {
        let (now, jitter) = (self.now, self.jitter.f64());
        let Failures { backoff, rows, restarts } = &mut self.edit(version).failures;
        if let Some(limit) = backoff.limit {
            while restarts.pop_front_if(|at| backoff.within.is_some_and(|within| now - *at > within)).is_some() {}
            if restarts.len() >= limit as usize {
                return None;
            }
            restarts.push_back(now);
        }
        let row = rows.entry(index).or_default();
        let earlier = if uptime >= backoff.max { 0 } else { *row };
        *row = earlier.saturating_add(1);
        let full = backoff.initial.saturating_mul(2_u32.saturating_pow(earlier)).min(backoff.max);
        Some(full - full.mul_f64(jitter / 2.0))
    }
}
