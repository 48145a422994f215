//! Reaching earlier components by name.

use cotillion_sdk::raw;

use crate::bindings::waits;
use crate::{CallError, Result};

/// The components that started before this one, and that it may see.
#[derive(Debug)]
pub struct Components(pub(crate) cotillion_sdk::Components);

impl Components {
    /// Their names, in start order.
    pub fn names(&self) -> Vec<String> {
        self.0.names()
    }

    /// A handle to one of them, or an error that says what to change in the manifest.
    pub fn get(&self, name: &str) -> Result<Handle> {
        self.0.get(name).map(Handle)
    }
}

/// An earlier component, plain or async. It stays good when that component restarts or reloads.
#[derive(Debug)]
pub struct Handle(cotillion_sdk::Handle);

impl Handle {
    /// The component's name.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// The value from its latest start.
    pub fn value(&self) -> Option<String> {
        self.0.value()
    }

    /// Calls its `callable` export. If this future is dropped, a call that was delivered still runs to its end.
    pub async fn call(&self, operation: &str, payload: impl Into<Vec<u8>>) -> Result<Vec<u8>, CallError> {
        waits::call(raw::handle(&self.0), operation.to_owned(), payload.into()).await.map_err(raw::call_error)
    }

    /// The plain handle, for code that cannot await, such as a destructor. Its `call` holds up the whole instance.
    pub fn as_plain(&self) -> &cotillion_sdk::Handle {
        &self.0
    }
}
