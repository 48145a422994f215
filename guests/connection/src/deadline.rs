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

    /// Sleeps until `event` is ready.
    pub(crate) fn wait(self, event: &Pollable) -> Result<(), Fault> {
        Alarm::default().wait(event, self)
    }
}

/// One timer for many waits. It is left to ring early, which spares each of them two calls to the host.
#[derive(Default)]
pub(crate) struct Alarm(Option<(Instant, Pollable)>);

impl Alarm {
    /// The timer wins a tie, or an endless reply would never be late.
    pub fn wait(&mut self, event: &Pollable, Deadline(deadline): Deadline) -> Result<(), Fault> {
        self.0.take_if(|(rings, _)| *rings > deadline);
        loop {
            let (rings, timer) = self.0.get_or_insert_with(|| (deadline, monotonic_clock::subscribe_instant(deadline)));
            if !poll::poll(&[event, timer]).contains(&1) {
                return Ok(());
            } else if *rings == deadline {
                return Err(Fault::TimedOut);
            }
            self.0 = None;
        }
    }
}
