//! A version as the lifecycle sees it.

use std::sync::Arc;

use cotillion_lifecycle::pool::{Kind, Pooled, Route};
use cotillion_lifecycle::{Context, Driver, Error, Traffic, Value};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

use super::{Target, Version, enter};
use crate::instance::{CallContext, DeathKind, Instance};
use crate::program::ticker;
use crate::telemetry::{Span, SpanKind, Trace};

impl Driver for Version {
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn cotillion_lifecycle::Instance>, Error>> {
        let version = self.clone();
        self.traced("start", |trace| async move {
            let lease = Instance::create(version.definition.clone(), context).await?;
            let started = Started { version, instance: lease.instance.clone() };
            for trigger in &*started.version.triggers {
                trigger.start(&lease.instance, trace.clone()).await?;
            }
            // A command's death is the outcome of its run.
            let kind = started.version.definition.kind();
            if !kind.is_command() && kind != crate::plan::Kind::ScheduledCommand {
                lease.instance.set_reporting(true)?;
            }
            Ok(Arc::new(started) as _)
        })
    }

    fn open(&self, traffic: Traffic) -> Result<(), Error> {
        self.component.traffic.get_or_init(|| traffic.clone());
        self.triggers.iter().try_for_each(|trigger| trigger.open(self, &traffic))
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        join_all(self.triggers.iter().filter_map(|trigger| trigger.close())).map(drop).boxed()
    }

    fn route(&self, route: Route) {
        if route == Route::Open || self.component.serving().is_none() {
            self.component.serve(&self.definition);
        }
        self.component.pool.route(&self.definition.spec, route);
        self.triggers.iter().filter(|_| route == Route::Open).for_each(|trigger| trigger.serve());
    }

    fn idle(&self) -> BoxFuture<'static, ()> {
        let definition = self.definition.clone();
        Box::pin(async move { definition.pool.idle(definition.spec.id).await })
    }

    fn wanted(&self) -> BoxFuture<'static, ()> {
        let pool = self.component.pool.clone();
        Box::pin(async move { pool.wanted().await })
    }

    fn cut(&self) {
        self.component.pool.forget_loans(self.definition.spec.id);
        self.triggers.iter().for_each(|trigger| trigger.cut());
    }

    fn preempt(&self) {
        ticker::advance();
    }
}

impl Version {
    fn traced<T, F>(&self, what: &str, step: impl FnOnce(Trace) -> F) -> BoxFuture<'static, Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let log = &self.definition.log;
        let span = Span::begin(log, &Trace::default(), SpanKind::Internal, || format!("{what} {}", log.name));
        step(span.trace()).map(move |result| result.inspect_err(|error| span.fail(error.message()))).boxed()
    }
}

/// Kills the instance when it is dropped.
struct Started {
    version: Version,
    instance: Arc<Instance>,
}

impl cotillion_lifecycle::Instance for Started {
    fn value(&self) -> Value {
        self.version.value.clone()
    }

    fn admit(&self) {
        self.instance.pool().open(&self.instance);
        self.version.triggers.iter().for_each(|trigger| trigger.admit(&self.instance));
        if self.version.definition.kind() != crate::plan::Kind::Set {
            self.instance.count_age();
        }
    }

    fn close(&self) {
        self.instance.pool().close(&self.instance);
    }

    fn idle(&self) -> BoxFuture<'static, ()> {
        let instance = self.instance.clone();
        Box::pin(async move { instance.pool().instance_idle(&instance).await })
    }

    fn stop(&self) -> BoxFuture<'static, Result<(), Error>> {
        let (instance, triggers) = (self.instance.clone(), self.version.triggers.clone());
        self.version.traced("stop", |trace| async move {
            instance.pool().close(&instance);
            let _lease =
                enter(Target::Instance(&instance, None), &mut CallContext::unlimited(Kind::Exclusive, "`stop`")).await;
            match instance.set_reporting(false) {
                Err(death)
                    if matches!(death.kind, DeathKind::Trapped | DeathKind::Late)
                        && !instance.definition.kind().is_command() =>
                {
                    return Err(death.into());
                }
                Err(_) => {}
                Ok(()) => {
                    for trigger in &*triggers {
                        // It stays up after an error, for the next stop to try again.
                        trigger
                            .stop(&instance, trace.clone())
                            .await
                            .inspect_err(|_| _ = instance.set_reporting(true))?;
                    }
                }
            }
            instance.finish().await;
            Ok(())
        })
    }

    fn is_alive(&self) -> bool {
        !self.instance.is_dead()
    }

    fn kill(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.instance.kill())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        drop(self.instance.kill());
    }
}
