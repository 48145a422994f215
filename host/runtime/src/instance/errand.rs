//! What belongs to one call into an instance.

use std::sync::Weak;

use crate::call::{ClaimId, Object};
use crate::trace::Trace;

#[derive(Default)]
pub(crate) struct Errand {
    pub trace: Trace,
    /// The reservations that its callers hold.
    pub chain: Vec<ClaimId>,
    /// It called `context.reserve`.
    pub reserved: bool,
    /// The proxies that it was given, by their place in the table.
    pub acquired: Vec<(u32, Weak<Object>)>,
    /// Those that it used, and found to be of a dead instance.
    pub found_dead: Vec<(u32, Weak<Object>)>,
}

impl Errand {
    pub fn traced(trace: Trace) -> Self {
        Self { trace, ..Self::default() }
    }
}
