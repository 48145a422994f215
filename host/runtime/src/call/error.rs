//! Why a call gave no value.

use bytesize::ByteSize;
use humantime::format_duration;
use wasmtime::component::{ComponentType, Lower};

use crate::instance::{Death, Fate};
use crate::pool::Refusal;
use crate::value::Failure;
use crate::version::Version;

/// Why [`Handle::call`](crate::Handle::call) gave no value: WIT's `call-error`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, ComponentType, Lower)]
#[component(variant)]
#[non_exhaustive]
pub enum CallError {
    /// The component answered with this error.
    #[error("{0}")]
    #[component(name = "failed")]
    Failed(String),
    /// The call was never delivered, so it is safe to repeat.
    #[error("{0}")]
    #[component(name = "unavailable")]
    Unavailable(String),
    /// The component died during the call, which may have had effects.
    #[error("{0}")]
    #[component(name = "crashed")]
    Crashed(String),
    /// It did not answer within `limits.call`. The call may have had effects.
    #[error("the call outlasted `limits.call`")]
    #[component(name = "timed-out")]
    TimedOut,
    /// The payload or the answer is over `limits.message`.
    #[error("the payload or the answer is over `limits.message`")]
    #[component(name = "too-large")]
    TooLarge,
    /// The component takes no calls by handle.
    #[error("the component does not export `callable`")]
    #[component(name = "not-callable")]
    NotCallable,
}

/// The host's reason why a call has no answer. The text names the callee, and holds nothing that the callee wrote.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Unanswered {
    pub why: Failure,
    pub text: String,
}

impl Unanswered {
    pub(super) fn unavailable(text: String) -> Self {
        Self { why: Failure::Unavailable, text }
    }

    pub fn refused(callee: &Version, refusal: Refusal) -> Self {
        let (name, limits) = (callee.name(), callee.settings.limits);
        Self::unavailable(match refusal {
            Refusal::Down => format!("{name} is down"),
            Refusal::Dead => format!("the instance of {name} that made this resource has ended"),
            Refusal::Full => format!("{name} is overloaded: its queue is at `limits.queue`, {}", limits.queue),
            Refusal::Late => {
                format!("{name} had no free instance within `limits.call`, {}", format_duration(limits.call))
            }
            Refusal::Reserved => {
                format!("this call's own callers have reserved every instance of {name} that it could use")
            }
        })
    }

    pub(super) fn died(callee: &Version, death: &Death) -> Self {
        let (name, limit) = (callee.name(), format_duration(callee.settings.limits.call));
        match death.fate {
            Fate::Late => {
                Self { why: Failure::TimedOut, text: format!("{name} did not answer within `limits.call`, {limit}") }
            }
            _ => Self { why: Failure::Crashed, text: format!("{name} died during the call") },
        }
    }

    pub(super) fn too_large(callee: &Version, limit: u64) -> Self {
        let text = format!("a message to or from {} is over `limits.message`, {}", callee.name(), ByteSize(limit));
        Self { why: Failure::TooLarge, text }
    }
}

impl From<Unanswered> for CallError {
    fn from(Unanswered { why, text }: Unanswered) -> Self {
        match why {
            Failure::Unavailable => Self::Unavailable(text),
            Failure::Crashed => Self::Crashed(text),
            Failure::TimedOut => Self::TimedOut,
            Failure::TooLarge => Self::TooLarge,
        }
    }
}
