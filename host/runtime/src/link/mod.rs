//! Calls and resources between components: by handle, by typed link, to the members of a set, and to native providers.

mod dispatch;
mod handle;
mod holdings;
mod import;
mod native;
mod object;
mod provider;
mod reservation;
mod typed;
mod wiring;

use std::time::Instant;

use tokio_util::task::AbortOnDropHandle;

pub use handle::Handle;
pub(crate) use handle::{call_by_handle, call_member_by_handle};
pub(crate) use import::define_interface;
pub(crate) use native::{Call, Opened};
pub(crate) use provider::AnyProvider;
pub use provider::Provider;
pub(crate) use wiring::{Directory, Listing, Wiring};

use crate::component::Unanswered;
use crate::instance::{CallContext, Definition};
use crate::telemetry::{Counters, Span, SpanKind};
use crate::value::Failure;

/// The span and the figures of one call to a component.
struct CallSpan {
    span: Span,
    began: Instant,
}

impl CallSpan {
    /// Makes the call's span the parent of whatever the callee does.
    #[inline]
    fn begin(callee: &Definition, call: &mut CallContext, function: impl FnOnce() -> String) -> Self {
        let span =
            Span::begin(&callee.log, &call.trace, SpanKind::Internal, || format!("{} {}", callee.name(), function()));
        call.trace = span.trace();
        Self { span, began: call.began }
    }

    #[inline]
    fn finish<T>(self, counters: &Counters, outcome: &Result<T, Unanswered>) {
        let unanswered = outcome.as_ref().err().filter(|it| it.failure != Failure::NotCallable);
        counters.count_call(self.began.elapsed(), unanswered.is_none());
        unanswered.inspect(|it| self.span.fail(&it.text));
    }
}

/// The lower of the two sides' `limits.message`.
fn message_limit(callee: &Definition, call: &CallContext) -> u64 {
    let callers = call.caller.as_ref().map_or(u64::MAX, |it| it.instance.definition.settings().limits.message);
    callee.settings().limits.message.min(callers)
}

/// An async store polls nothing while its guest runs or blocks, so a callee polled there could stall until its limit.
pub(crate) async fn in_own_task<T: Send + 'static>(
    call: impl Future<Output = T> + Send + 'static,
) -> wasmtime::Result<T> {
    Ok(AbortOnDropHandle::new(tokio::spawn(call)).await?)
}
