//! Why a call gave no value.

use bytesize::ByteSize;
use cotillion_lifecycle::pool::Refusal;
use cotillion_lifecycle::{Error, ErrorKind};
use humantime::format_duration;

use crate::instance::{Death, DeathKind, Definition};
use crate::value::Failure;

/// Why [`Handle::call`](crate::Handle::call) gave no value: WIT's `call-error`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The component answered with this error.
    #[error("{0}")]
    Failed(String),
    /// The call was never delivered, so it is safe to repeat.
    #[error("{0}")]
    Unavailable(String),
    /// The component died during the call, which may have had effects.
    #[error("{0}")]
    Crashed(String),
    /// It did not answer within its `limits.call`, or before its caller's deadline. The call may have had effects.
    #[error("the call outlasted `limits.call`")]
    TimedOut,
    /// The payload or the answer is over `limits.message`.
    #[error("the payload or the answer is over `limits.message`")]
    TooLarge,
    /// The component takes no calls by handle.
    #[error("the component does not export `callable`")]
    NotCallable,
}

/// Why the host could get no answer to a call. The text names the callee, and holds nothing that the callee wrote,
/// unless it is the callee that says it has [failed](Self::failed).
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Unanswered {
    pub failure: Failure,
    pub text: String,
}

impl Unanswered {
    pub fn unavailable(text: String) -> Self {
        Self { failure: Failure::Unavailable, text }
    }

    pub fn failed(text: Box<str>) -> Self {
        Self { failure: Failure::Failed, text: text.into() }
    }

    pub fn refused(callee: &Definition, refusal: Refusal) -> Self {
        let (name, limits) = (callee.name(), callee.settings().limits);
        Self::unavailable(match refusal {
            Refusal::Down => format!("{name} is down"),
            Refusal::Gone => format!("the instance of {name} that made this resource has ended"),
            Refusal::Full => format!("{name} is overloaded: its queue is at `limits.queue`, {}", limits.queue),
            Refusal::Reserved => {
                format!("this call's own callers have reserved every instance of {name} that it could use")
            }
        })
    }

    pub fn late(callee: &Definition) -> Self {
        let limit = format_duration(callee.settings().limits.call);
        Self::unavailable(format!("{} had no free instance within `limits.call`, {limit}", callee.name()))
    }

    pub fn no_time(callee: &Definition) -> Self {
        Self::unavailable(format!("{} could not take the call before its caller's deadline", callee.name()))
    }

    /// `is_callers` says whose deadline it was.
    pub fn timed_out(callee: &Definition, is_callers: bool) -> Self {
        let (name, limit) = (callee.name(), format_duration(callee.settings().limits.call));
        let text = match is_callers {
            true => format!("{name} did not answer before its caller's deadline"),
            false => format!("{name} did not answer within `limits.call`, {limit}"),
        };
        Self { failure: Failure::TimedOut, text }
    }

    pub fn died(callee: &Definition, death: &Death) -> Self {
        match death.kind {
            DeathKind::Late => Self::timed_out(callee, false),
            _ => Self { failure: Failure::Crashed, text: format!("{} died during the call", callee.name()) },
        }
    }

    pub fn too_large(callee: &Definition, limit: u64) -> Self {
        let text = format!("a message to or from {} is over `limits.message`, {}", callee.name(), ByteSize(limit));
        Self { failure: Failure::TooLarge, text }
    }
}

impl From<Unanswered> for Error {
    fn from(unanswered: Unanswered) -> Self {
        Self::new(ErrorKind::Host, unanswered.text)
    }
}

impl CallError {
    /// Its text, for an error type that has no cases to tell these apart.
    pub(crate) fn explain(&self) -> String {
        match self {
            Self::Crashed(_) | Self::TimedOut => format!("{self}; it may have taken effect"),
            _ => self.to_string(),
        }
    }
}

impl From<CallError> for String {
    fn from(error: CallError) -> Self {
        error.to_string()
    }
}

impl From<Unanswered> for CallError {
    fn from(Unanswered { failure, text }: Unanswered) -> Self {
        match failure {
            Failure::Failed => Self::Failed(text),
            Failure::Unavailable => Self::Unavailable(text),
            Failure::Crashed => Self::Crashed(text),
            Failure::TimedOut => Self::TimedOut,
            Failure::TooLarge => Self::TooLarge,
            Failure::NotCallable => Self::NotCallable,
        }
    }
}
