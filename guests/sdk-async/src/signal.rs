use crate::bindings::waits;
use crate::task::unless;
use crate::{Error, Result};

/// A notice from the host that fires once and stays fired.
#[derive(Debug)]
pub struct Signal(pub(crate) cotillion_sdk::Signal);

impl Signal {
    /// The reason, once it has fired.
    pub fn reason(&self) -> Option<String> {
        self.0.reason()
    }

    /// Waits until it fires, and gives the reason.
    pub async fn fired(&self) -> String {
        waits::fired(&self.0.0).await
    }

    /// Runs `work` until the signal fires. Then `work` is dropped, and the error is the reason.
    /// If it has fired already, `work` is not begun.
    pub async fn interrupt<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.0.check()?;
        unless(self.fired(), work).await.map_err(Error::msg)
    }
}
