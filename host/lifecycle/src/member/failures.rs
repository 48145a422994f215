//! Counting a component's failures, to back off and to give up (rule 27).

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::Backoff;

pub(crate) struct Failures {
    backoff: Backoff,
    /// Failures in a row, by instance: a pool that loses its server backs off as one instance would.
    rows: HashMap<u32, u32>,
    /// The restarts that count towards the limit.
    restarts: VecDeque<Instant>,
}

impl Failures {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, rows: HashMap::new(), restarts: VecDeque::new() }
    }

    /// Counts a failure of an instance that had been up for `uptime`. Gives the wait before its
    /// restart, or nothing if the limit is spent.
    pub fn count(&mut self, instance: u32, uptime: Duration) -> Option<Duration> {
        if let Some(limit) = self.backoff.limit {
            if let Some(within) = self.backoff.within {
                while self.restarts.pop_front_if(|restart| restart.elapsed() > within).is_some() {}
            }
            if self.restarts.len() >= limit as usize {
                return None;
            }
            self.restarts.push_back(Instant::now());
        }
        let row = self.rows.entry(instance).or_default();
        let earlier = if uptime >= self.backoff.max { 0 } else { *row };
        *row = earlier.saturating_add(1);
        Some(self.backoff.delay(earlier))
    }

    pub fn forget(&mut self) {
        *self = Self::new(self.backoff);
    }
}
