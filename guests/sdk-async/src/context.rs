use std::ops::Deref;

use crate::Signal;

/// One instance's link to the host. Clones are cheap.
///
/// Its signals and hooks are async. For the rest, such as `config`, `fail` and `unregister`,
/// it dereferences to the plain [`cotillion_sdk::Context`].
#[derive(Clone, Debug)]
pub struct Context(pub(crate) cotillion_sdk::Context);

impl Context {
    /// Fires when an [abortable](crate::Component::abortable) start should give up.
    pub fn abort_signal(&self) -> Signal {
        Signal(self.0.abort_signal())
    }

    /// Fires when the system begins to drain.
    pub fn drain_signal(&self) -> Signal {
        Signal(self.0.drain_signal())
    }

    /// Fires when it is this instance's turn to stop.
    pub fn stop_signal(&self) -> Signal {
        Signal(self.0.stop_signal())
    }
}

impl Deref for Context {
    type Target = cotillion_sdk::Context;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
