//! A notice that fires once and stays fired.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::Error;

/// A notice that fires once, with a reason, and stays fired.
#[derive(Clone, Debug)]
pub struct Signal(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    token: CancellationToken,
    reason: OnceLock<Error>,
    parent: Option<Signal>,
}

impl Signal {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// A signal that fires with this one, and can also be fired alone.
    pub(crate) fn child(&self) -> Self {
        Self(Arc::new(Inner { token: self.0.token.child_token(), reason: OnceLock::new(), parent: Some(self.clone()) }))
    }

    /// Only the first reason is kept.
    pub(crate) fn fire(&self, reason: Error) {
        if !self.has_fired() {
            self.0.reason.get_or_init(|| reason);
            self.0.token.cancel();
        }
    }

    /// Whether it has fired.
    pub fn has_fired(&self) -> bool {
        self.0.reason.get().is_some() || self.0.parent.as_ref().is_some_and(Self::has_fired)
    }

    /// The reason, once it has fired.
    pub fn reason(&self) -> Option<Error> {
        let own = self.0.reason.get().cloned();
        own.or_else(|| self.0.parent.as_ref()?.reason())
    }

    /// Waits for it to fire, and gives the reason.
    pub async fn fired(&self) -> Error {
        self.0.token.cancelled().await;
        self.reason().expect("a reason is set before the token")
    }

    /// Runs `work` until it ends, or drops it once the signal has fired.
    pub async fn unless_fired<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            reason = self.fired() => Err(reason),
            output = work => Ok(output),
        }
    }
}
