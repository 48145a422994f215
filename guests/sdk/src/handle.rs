//! Reaching earlier components by name.

use std::fmt;
use std::marker::PhantomData;

use anyhow::anyhow;

use crate::Result;
use crate::bindings::types;

/// The components that started before this one, and that it may see. `H` is the plain or the async handle.
#[derive(Debug)]
pub struct Components<H = Handle>(types::Components, PhantomData<H>);

impl<H: From<Handle>> Components<H> {
    #[doc(hidden)]
    pub fn new(components: types::Components) -> Self {
        Components(components, PhantomData)
    }

    /// Their names, in start order.
    pub fn names(&self) -> Vec<String> {
        self.0.names()
    }

    /// A handle to one of them, or an error that says what to change in the manifest.
    pub fn get(&self, name: &str) -> Result<H> {
        self.0.get(name).map(|handle| Handle(handle).into()).ok_or_else(|| {
            anyhow!(
                "there is no component {name} in sight: it must start before this one, and may need naming in `uses`"
            )
        })
    }
}

/// An earlier component. The handle stays valid when that component restarts or reloads.
#[derive(Debug)]
pub struct Handle(#[doc(hidden)] pub types::Handle);

impl Handle {
    /// The component's name.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// The [value](crate::Component::value) from its latest start.
    pub fn value(&self) -> Option<String> {
        self.0.value()
    }

    /// Calls its [`Callable`](crate::Callable) export, on any free instance.
    pub fn call(&self, operation: &str, payload: impl AsRef<[u8]>) -> Result<Vec<u8>, CallError> {
        self.0.call(operation, payload.as_ref()).map_err(CallError::from)
    }
}

/// Why a call to another component gave no value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallError {
    /// It answered with this error.
    Failed(String),
    /// The call was never delivered, so it is safe to repeat: the component is down or overloaded.
    Unavailable(String),
    /// It died during the call, which may have had effects.
    Crashed(String),
    /// It did not answer within its `limits.call`. The call may have had effects.
    TimedOut,
    /// The payload or the answer is over `limits.message`.
    TooLarge,
    /// It does not export `callable`.
    NotCallable,
}

#[doc(hidden)]
impl From<types::CallError> for CallError {
    fn from(error: types::CallError) -> Self {
        match error {
            types::CallError::Failed(message) => CallError::Failed(message),
            types::CallError::Unavailable(message) => CallError::Unavailable(message),
            types::CallError::Crashed(message) => CallError::Crashed(message),
            types::CallError::TimedOut => CallError::TimedOut,
            types::CallError::TooLarge => CallError::TooLarge,
            types::CallError::NotCallable => CallError::NotCallable,
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed(message) | Self::Unavailable(message) | Self::Crashed(message) => message,
            Self::TimedOut => "the component did not answer within its limits.call",
            Self::TooLarge => "the payload or the answer is over limits.message",
            Self::NotCallable => "the component does not export callable",
        })
    }
}

impl std::error::Error for CallError {}
