//! Calls and resources between components: by handle, by typed link, and to native providers.

mod handle;
mod holdings;
mod import;
mod object;
mod provider;
mod reservation;
mod typed;
mod wiring;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use tokio_util::task::AbortOnDropHandle;

pub use handle::Handle;
pub(crate) use handle::call_by_handle;
pub(crate) use import::define_interface;
pub(crate) use provider::AnyProvider;
pub use provider::Provider;
pub(crate) use wiring::{Directory, Wiring};

use crate::component::Unanswered;
use crate::instance::{CallContext, Definition};
use crate::telemetry::{Span, SpanKind};

/// The span and the figures of one call to a component.
struct Measure {
    span: Span,
    began: Instant,
}

impl Measure {
    /// Makes the call's span the parent of whatever the callee does.
    #[inline]
    fn begin(callee: &Definition, call: &mut CallContext, function: impl FnOnce() -> String) -> Self {
        let span =
            Span::begin(&callee.log, &call.trace, SpanKind::Internal, || format!("{} {}", callee.name(), function()));
        call.trace = span.trace();
        Self { span, began: call.began }
    }

    #[inline]
    fn finish<T>(self, callee: &Definition, outcome: &Result<T, Unanswered>) {
        let counters = &callee.log.counters;
        counters.calls.record(self.began.elapsed());
        if let Err(unanswered) = outcome {
            counters.unanswered_calls.fetch_add(1, Relaxed);
            self.span.fail(&unanswered.text);
        }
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
