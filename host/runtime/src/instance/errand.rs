//! What belongs to one call into an instance.

use std::sync::Weak;

use crate::call::{ClaimId, Object};
use crate::trace::Trace;

/// It is moved several times in every call, so what few calls need is behind a box.
#[derive(Default)]
pub(crate) struct Errand {
    pub trace: Trace,
    /// The reservations that its callers hold.
    pub chain: Box<[ClaimId]>,
    /// It called `context.reserve`.
    pub reserved: bool,
    pub proxies: Option<Box<Proxies>>,
}

/// Proxies by their place in the table.
#[derive(Default)]
pub(crate) struct Proxies {
    /// Those that the call was given.
    pub acquired: Vec<(u32, Weak<Object>)>,
    /// Those that it used, and found to be of a dead instance.
    pub found_dead: Vec<(u32, Weak<Object>)>,
}

impl Errand {
    pub fn traced(trace: Trace) -> Self {
        Self { trace, ..Self::default() }
    }

    pub fn proxies(&mut self) -> &mut Proxies {
        self.proxies.get_or_insert_default()
    }
}
