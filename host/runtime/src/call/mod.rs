//! Calls from one component to another, by handle or by typed link.

mod error;
mod handle;
mod holdings;
mod import;
mod inline;
mod link;
mod object;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub use error::CallError;
pub(crate) use error::{Unanswered, Why};
pub use handle::Handle;
pub(crate) use holdings::Proxy;
pub(crate) use import::{define_function, define_resource, in_own_task};
pub(crate) use inline::Inline;
pub(crate) use object::{ClaimId, Object, Objects};

use crate::instance::Errand;
use crate::pool::{Lease, Refusal, Want};
use crate::trace::{Span, SpanKind, Trace};
use crate::version::Version;

/// What a call brings from its caller.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub trace: Trace,
    /// The reservations that it, and its own callers, hold.
    pub chain: Vec<ClaimId>,
    /// Its `limits.message`, if it has one.
    pub message_limit: Option<u64>,
}

impl Caller {
    fn message_limit(&self, callee: &Version) -> u64 {
        callee.settings.limits.message.min(self.message_limit.unwrap_or(u64::MAX))
    }

    /// Begins the callee's errand, and the measures of the call.
    fn begin(self, callee: &Version, function: &str) -> (Errand, Measure) {
        let span = Span::begin(callee, &self.trace, SpanKind::Internal, || format!("{} {function}", callee.name()));
        let errand = Errand { trace: span.trace(), chain: self.chain, ..Errand::default() };
        (errand, Measure { span, began: Instant::now() })
    }
}

struct Measure {
    span: Span,
    began: Instant,
}

impl Measure {
    fn finish<T>(self, callee: &Version, outcome: &Result<T, Unanswered>) {
        let counters = &callee.slot.counters;
        counters.calls.record(self.began.elapsed());
        if let Err(unanswered) = outcome {
            counters.unanswered_calls.fetch_add(1, Relaxed);
            self.span.fail(&unanswered.text);
        }
    }
}

/// Waits for any instance. If a reload retires `version` meanwhile, waits for one of its `successor`.
pub(crate) async fn any_instance(
    version: &Version,
    chain: &[ClaimId],
    successor: impl FnOnce() -> Option<Arc<Version>>,
) -> Result<Lease, Refusal> {
    let enter = |version: &Version| {
        version.pool.enter(&Want { is_caller: true, chain, ..Want::default() }).within(version.settings.limits.call)
    };
    match enter(version).await {
        Err(Refusal::Down) if let Some(next) = successor().filter(|next| !std::ptr::eq(&**next, version)) => {
            enter(&next).await
        }
        answer => answer,
    }
}
