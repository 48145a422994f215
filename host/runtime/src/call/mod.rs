//! Calls from one component to another, by handle or by typed link.

mod error;
mod handle;
mod holdings;
mod import;
mod inline;
mod link;
mod object;

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures::future::Either;

pub use error::CallError;
pub(crate) use error::Unanswered;
pub use handle::Handle;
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
    pub chain: Box<[ClaimId]>,
    /// Its `limits.message`, if it has one.
    pub message_limit: Option<u64>,
}

impl Caller {
    fn message_limit(&self, callee: &Version) -> u64 {
        callee.settings.limits.message.min(self.message_limit.unwrap_or(u64::MAX))
    }

    /// Begins the callee's errand, and the measures of the call.
    fn begin<'a>(self, callee: &Version, function: impl FnOnce() -> &'a str) -> (Errand, Measure) {
        let span = Span::begin(callee, &self.trace, SpanKind::Internal, || format!("{} {}", callee.name(), function()));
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
pub(crate) fn any_instance(
    version: &Version,
    chain: &[ClaimId],
    successor: impl FnOnce() -> Option<Arc<Version>>,
) -> impl Future<Output = Result<Lease, Refusal>> {
    let enter = |version: &Version| version.pool.enter(&Want { is_caller: true, chain, ..Want::default() });
    // A call that need not wait does not carry the state of one that does.
    match enter(version).lease() {
        Ok(lease) => Either::Left(ready(Ok(lease))),
        Err(ticket) => Either::Right(Box::pin(async move {
            match ticket.within(version.settings.limits.call).await {
                Err(Refusal::Down) if let Some(next) = successor().filter(|next| !std::ptr::eq(&**next, version)) => {
                    enter(&next).within(next.settings.limits.call).await
                }
                answer => answer,
            }
        })),
    }
}
