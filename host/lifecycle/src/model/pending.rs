//! What the system is waiting for at this moment.

use std::fmt;
use std::time::Duration;

use crate::HookKind;

/// Something that a start, stop, drain, restart or reload is waiting for.
///
/// It displays as the end of a sentence that begins "waiting for".
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pending {
    /// The component or, for the flip window, the system.
    pub name: String,
    /// What it is doing.
    pub activity: Activity,
    /// For how long.
    pub elapsed: Duration,
}

/// What a [`Pending`] is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Starting.
    Start,
    /// Stopping.
    Stop,
    /// Running the hook of this kind and name.
    Hook(HookKind, String),
    /// Serving until the flip window ends.
    FlipWindow,
    /// Finishing its requests.
    Requests,
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.activity {
            Activity::Start => write!(f, "{name} to start"),
            Activity::Stop => write!(f, "{name} to stop"),
            Activity::Hook(kind, hook) => write!(f, "the {} hook {hook} of {name}", kind.as_str()),
            Activity::FlipWindow => f.write_str("the flip window"),
            Activity::Requests => write!(f, "requests to {name}"),
        }
    }
}
