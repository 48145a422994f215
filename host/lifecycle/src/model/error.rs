//! The one error of starts, stops, hooks and failures.

use std::sync::Arc;
use std::{io, iter};

use serde::Serialize;

/// Any error. Native components return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Where an [`Error`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The component returned or reported it. The message is the component's own text.
    Component,
    /// The component trapped or panicked.
    Trap,
    /// A limit ran out.
    Timeout,
    /// A stop cut the operation short.
    Abort,
    /// The host could not do what was asked.
    Host,
    /// Several components failed: see [`Error::errors`].
    Aggregate,
}

/// Why something failed. It serializes as the `error` of an event.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Parts>);

/// They are in a box, since every call's result has room for an error, and is copied several times.
#[derive(Clone, Debug, Serialize)]
struct Parts {
    kind: ErrorKind,
    message: Arc<str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backtrace: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<Arc<str>>,
    #[serde(skip)]
    original: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error with exactly this message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (errors, backtrace, call, original) = Default::default();
        Self(Box::new(Parts { kind, message: message.into().into(), errors, backtrace, call, original }))
    }

    /// A component's own error, with its sources in the message. An `Error` is passed on as it is.
    pub fn component(error: impl Into<BoxError>) -> Self {
        let original = match error.into().downcast::<Self>() {
            Ok(error) => return *error,
            Err(other) => other,
        };
        let sources = iter::successors(original.source(), |error| error.source());
        let message = sources.fold(original.to_string(), |so_far, source| format!("{so_far}: {source}"));
        Self(Box::new(Parts { original: Some(original.into()), ..*Self::new(ErrorKind::Component, message).0 }))
    }

    pub(crate) fn aggregate(message: String, errors: Vec<Self>) -> Self {
        Self(Box::new(Parts { errors, ..*Self::new(ErrorKind::Aggregate, message).0 }))
    }

    /// Adds the backtrace of a trap.
    #[must_use]
    pub fn with_backtrace(mut self, backtrace: String) -> Self {
        self.0.backtrace = Some(backtrace.into());
        self
    }

    /// Says which call it ended.
    #[must_use]
    pub fn with_call(mut self, call: String) -> Self {
        self.0.call = Some(call.into());
        self
    }

    /// The call that it ended: a function and its caller, or a method and a path.
    pub fn call(&self) -> Option<&str> {
        self.0.call.as_deref()
    }

    /// Where it came from.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The message and the call that it ended, then the parts of an aggregate or the backtrace of a trap.
    pub fn details(&self) -> String {
        let parts = self.0.errors.iter().map(Self::details).chain(self.backtrace().map(str::to_owned));
        let call = self.call().map(|call| format!(" (in {call})")).unwrap_or_default();
        parts.fold(format!("{self}{call}"), |text, part| format!("{text}\n{part}"))
    }

    /// The parts of an aggregate, in declared order. Empty for every other kind.
    pub fn errors(&self) -> &[Self] {
        &self.0.errors
    }

    /// Where a trap happened.
    pub fn backtrace(&self) -> Option<&str> {
        self.0.backtrace.as_deref()
    }

    /// The error that a native component returned, if it was an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.original.as_ref()?.downcast_ref()
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        Self::component(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::component(error)
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(ErrorKind::Component, message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::new(ErrorKind::Component, message)
    }
}
