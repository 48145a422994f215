//! Turning a call that got no answer into the function's own error.

use wasmtime::component::Type;
use wasmtime::component::types::ComponentFunc;

use super::Message;

const ERR: u64 = 1;
const CALL_ERROR: [&str; 6] = ["failed", "unavailable", "crashed", "timed-out", "too-large", "not-callable"];

/// Why a call got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)] // For speed, as with `pool::Kind`.
pub(crate) enum Failure {
    /// The callee raised an exception that the function's type cannot express.
    Failed,
    /// The call was never delivered, so it is safe to repeat.
    Unavailable,
    Crashed,
    TimedOut,
    TooLarge,
    /// A member of a plugin set lacks the function.
    NotCallable,
}

/// How a function's error type can express a [`Failure`]: as a `string`, as `call-error`, or as a variant with
/// one case for a call that was never delivered and one for the rest.
#[derive(Clone, Copy)]
pub(crate) enum Fallback {
    Text,
    CallError,
    Cases { unavailable: u64, other: u64 },
}

impl Fallback {
    pub fn of(function: &ComponentFunc) -> Option<Self> {
        let Type::Result(result) = function.results().next()? else { return None };
        let variant = match result.err()? {
            Type::String => return Some(Self::Text),
            Type::Variant(variant) => variant,
            _ => return None,
        };
        let cases = || variant.cases().map(|case| (case.name, case.ty));
        if cases().eq(CALL_ERROR.into_iter().zip(0..).map(|(name, case)| (name, (case < 3).then_some(Type::String)))) {
            return Some(Self::CallError);
        }
        let find = |name| cases().position(|case| case == (name, Some(Type::String))).map(|case| case as u64);
        let (unavailable, other) = (find("unavailable"), find("other"));
        Some(Self::Cases { unavailable: unavailable.or(other)?, other: other.or(unavailable)? })
    }

    pub fn answer<H>(self, failure: Failure, text: &str) -> Message<H> {
        let (case, has_text) = match (self, failure) {
            (Self::Text, _) => (None, true),
            (Self::CallError, Failure::Failed) => (Some(0), true),
            (Self::CallError, Failure::Unavailable) => (Some(1), true),
            (Self::CallError, Failure::Crashed) => (Some(2), true),
            (Self::CallError, Failure::TimedOut) => (Some(3), false),
            (Self::CallError, Failure::TooLarge) => (Some(4), false),
            (Self::CallError, Failure::NotCallable) => (Some(5), false),
            (Self::Cases { unavailable, .. }, Failure::Unavailable) => (Some(unavailable), true),
            (Self::Cases { other, .. }, _) => (Some(other), true),
        };
        let mut message = Message::default();
        [ERR].into_iter().chain(case).for_each(|word| message.push_word(word));
        if matches!(
            (self, failure),
            (Self::Cases { .. }, Failure::Failed | Failure::Crashed | Failure::TimedOut | Failure::TooLarge)
        ) {
            message.push_text(&format!("{text}; it may have taken effect"));
        } else if has_text {
            message.push_text(text);
        }
        message
    }
}
