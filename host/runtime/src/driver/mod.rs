//! A Wasm component as the lifecycle sees it.

mod start;
mod stop;
mod worker;

use std::sync::Arc;

use cotillion_lifecycle::{ComponentState, Context, Error, Traffic, Value};
use futures::future::BoxFuture;

use crate::instance::Instance;
use crate::trace::{Span, SpanKind, Trace};
use crate::version::Version;
use crate::{Handle, ticker};

pub(crate) struct Driver(pub Arc<Version>);

impl cotillion_lifecycle::Driver for Driver {
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn cotillion_lifecycle::Instance>, Error>> {
        let version = self.0.clone();
        Box::pin(async move {
            let started = traced(&version, "start", |trace| start::start(version.clone(), context, trace)).await?;
            Ok(Arc::new(started) as _)
        })
    }

    fn open(&self, traffic: Traffic) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.0.clone().open_port(traffic))
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.0.close_port())
    }

    fn cut(&self) {
        self.0.cut_requests();
    }

    fn preempt(&self) {
        ticker::advance();
    }

    fn state_changed(&self, state: ComponentState) {
        self.0.pool.set_state(state);
    }
}

/// Kills the instance when it is dropped.
struct Started(Arc<Instance>);

impl cotillion_lifecycle::Instance for Started {
    fn value(&self) -> Value {
        Arc::new(Handle::wasm(self.0.version.slot.clone()))
    }

    fn admit(&self) {
        let version = &self.0.version;
        version.pool.set_open(&self.0, true);
        if let Some(work) = version.program.known.worker.filter(|_| version.kind.takes_calls()) {
            tokio::spawn(worker::run(self.0.clone(), work));
        }
    }

    fn stop(&self) -> BoxFuture<'static, Result<(), Error>> {
        let instance = self.0.clone();
        Box::pin(async move { traced(&instance.version, "stop", |trace| stop::stop(instance.clone(), trace)).await })
    }

    fn kill(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.0.kill())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        drop(self.0.kill());
    }
}

async fn traced<T, F>(version: &Version, what: &str, step: impl FnOnce(Trace) -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let span = Span::begin(version, &Trace::default(), SpanKind::Internal, || format!("{what} {}", version.name()));
    step(span.trace()).await.inspect_err(|error| span.fail(error.message()))
}
