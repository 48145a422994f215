use std::time::Duration;

use wasip2::io::poll::Pollable;

use crate::bindings::types;
use crate::{Result, bail};

/// A notice from the host that fires once and stays fired.
#[derive(Debug)]
pub struct Signal(#[doc(hidden)] pub types::Signal);

impl Signal {
    /// The reason, once it has fired.
    pub fn reason(&self) -> Option<String> {
        self.0.reason()
    }

    /// An error with the reason once it has fired, so that a loop can give up with `?`.
    pub fn check(&self) -> Result<()> {
        match self.reason() {
            Some(reason) => bail!(reason),
            None => Ok(()),
        }
    }

    /// Sleeps until it fires or the time is up. True if it has fired.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.0.wait(millis(timeout))
    }

    /// Ready once it has fired, for polling beside sockets and timers.
    pub fn subscribe(&self) -> Pollable {
        self.0.subscribe()
    }
}

/// Rounds up, so that a short wait does not become none, and saturates at about 49 days.
pub fn millis(duration: Duration) -> u32 {
    u32::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u32::MAX)
}
