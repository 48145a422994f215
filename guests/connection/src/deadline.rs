use std::time::Duration;

use cotillion_sdk::wasip2::clocks::monotonic_clock::{self, Instant};
use cotillion_sdk::wasip2::io::poll::{self, Pollable};

use crate::Fault;

/// The time by which a whole exchange must be over.
#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        let nanoseconds = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Deadline(monotonic_clock::now().saturating_add(nanoseconds))
    }

    /// An even share of the time that is left, for the first of `attempts`.
    pub(crate) fn share(self, attempts: usize) -> Self {
        let now = monotonic_clock::now();
        Deadline(now + self.0.saturating_sub(now) / attempts as u64)
    }

    /// Sleeps until `event` is ready. The timer wins a tie, or an endless reply would never be late.
    pub(crate) fn wait(self, event: &Pollable) -> Result<(), Fault> {
        let timer = monotonic_clock::subscribe_instant(self.0);
        if poll::poll(&[event, &timer]).contains(&1) { Err(Fault::TimedOut) } else { Ok(()) }
    }
}
