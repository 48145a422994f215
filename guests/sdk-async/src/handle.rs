//! Reaching earlier components by name.

use std::ops::Deref;

use crate::bindings::waits;
use crate::{CallError, Result};

/// The components that started before this one, and that it may see.
pub type Components = cotillion_sdk::Components<Handle>;

/// An earlier component, plain or async. For `name` and `value` it dereferences to [`cotillion_sdk::Handle`].
#[derive(Debug)]
pub struct Handle(cotillion_sdk::Handle);

impl Handle {
    /// Calls its `callable` export. If this future is dropped, a call that was delivered still runs to its end.
    pub async fn call(&self, operation: &str, payload: impl Into<Vec<u8>>) -> Result<Vec<u8>, CallError> {
        Ok(waits::call(&self.0.0, operation.to_owned(), payload.into()).await?)
    }

    /// The plain handle, for code that cannot await, such as a destructor. Its `call` blocks the whole instance.
    pub fn as_plain(&self) -> &cotillion_sdk::Handle {
        &self.0
    }
}

impl From<cotillion_sdk::Handle> for Handle {
    fn from(plain: cotillion_sdk::Handle) -> Self {
        Handle(plain)
    }
}

impl Deref for Handle {
    type Target = cotillion_sdk::Handle;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
