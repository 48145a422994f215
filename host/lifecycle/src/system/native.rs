//! The driver behind a native component's closures.

use std::any::Any;
use std::sync::Arc;

use futures::future::{BoxFuture, ok};

use super::operation::downcast;
use super::{Context, Driver, Instance, Value};
use crate::{BoxError, Error};

type Erased<In, Out> = Arc<dyn Fn(In) -> BoxFuture<'static, Result<Out, Error>> + Send + Sync>;

pub(crate) struct Native {
    start: Erased<Context, Value>,
    stop: Erased<Value, ()>,
}

impl Default for Native {
    fn default() -> Self {
        Self { start: Arc::new(|_| Box::pin(ok(Arc::new(()) as Value))), stop: Arc::new(|_| Box::pin(ok(()))) }
    }
}

impl Native {
    pub fn set_start<T, F>(&mut self, start: impl Fn(Context) -> F + Send + Sync + 'static)
    where
        T: Any + Send + Sync,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        self.start = Arc::new(move |context| {
            let started = start(context);
            Box::pin(async { Ok(Arc::new(started.await?) as Value) })
        });
    }

    pub fn set_stop<T, F>(&mut self, stop: impl Fn(Arc<T>) -> F + Send + Sync + 'static)
    where
        T: Any + Send + Sync,
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.stop = Arc::new(move |value| {
            let stopped = downcast("the component", value).map(&stop);
            Box::pin(async { Ok(stopped?.await?) })
        });
    }
}

impl Driver for Native {
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn Instance>, Error>> {
        let (started, stop) = ((self.start)(context), self.stop.clone());
        Box::pin(async {
            let value = started.await?;
            Ok(Arc::new(Started { value, stop }) as Arc<dyn Instance>)
        })
    }
}

struct Started {
    value: Value,
    stop: Erased<Value, ()>,
}

impl Instance for Started {
    fn value(&self) -> Value {
        self.value.clone()
    }

    fn stop(&self) -> BoxFuture<'static, Result<(), Error>> {
        (self.stop)(self.value())
    }
}
