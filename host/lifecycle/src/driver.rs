//! The seam between the lifecycle and whatever runs a component.
//!
//! Native components never see it: [`Component`](crate::Component)'s closures are a driver already.

use std::any::Any;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{ComponentState, Context, Error, Traffic};

/// What a start produced, for later components to read.
pub type Value = Arc<dyn Any + Send + Sync>;

/// Makes the instances of one version of a component, and owns what outlives them.
pub trait Driver: Send + Sync + 'static {
    /// Starts one instance. Dropping the future kills it.
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn Instance>, Error>>;

    /// Opens listeners, as the last part of the component's start. An error fails that start.
    ///
    /// Listeners outlive instances, so a restart of the component calls this again with no
    /// [`close`](Self::close) between.
    fn open(&self, _traffic: Traffic) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// Closes listeners and idle connections, and resolves when the last connection has ended.
    fn close(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Cuts the requests that outlasted the drain.
    fn cut(&self) {}

    /// Says that a start's future is about to be dropped, which must wait for it to yield if it is computing.
    fn preempt(&self) {}

    /// Tells whether callers that find no instance should wait for one. Must not call back.
    fn state_changed(&self, _state: ComponentState) {}
}

/// One started instance of a component.
pub trait Instance: Send + Sync + 'static {
    /// What its start produced.
    fn value(&self) -> Value;

    /// Lets calls in: as soon as a first start ends, and after the warm-up of a replacement.
    fn admit(&self) {}

    /// Stops it, once its stop signal has fired. Called again if it failed and is retried.
    /// Dropping the future kills it.
    fn stop(&self) -> BoxFuture<'static, Result<(), Error>>;

    /// Ends it without a stop. Resolves once none of its code is executing.
    fn kill(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}
