//! The seam between the lifecycle and whatever runs a component.
//!
//! Native components never see it: [`Component`](crate::Component)'s closures are a driver already.

use std::any::Any;
use std::future::pending;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Context, Traffic};
use crate::Error;
use crate::pool::Route;

/// What a start produced, for later components to read.
pub type Value = Arc<dyn Any + Send + Sync>;

/// Makes the instances of one version of a component, and owns what outlives them.
///
/// A driver whose instances take calls keeps them in a [`Pool`](crate::pool::Pool), and passes
/// [`route`](Self::route), [`idle`](Self::idle) and [`wanted`](Self::wanted) on to it.
pub trait Driver: Send + Sync + 'static {
    /// Starts one instance. Dropping the future kills it.
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn Instance>, Error>>;

    /// Opens listeners, as the last part of the component's start. An error fails that start.
    ///
    /// Listeners outlive instances, so they stay open through a restart.
    fn open(&self, _traffic: Traffic) -> Result<(), Error> {
        Ok(())
    }

    /// Closes listeners and idle connections. The future resolves when the last connection has
    /// ended, and dropping it cuts those that are left.
    fn close(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Says whom this version takes from now on.
    fn route(&self, _route: Route) {}

    /// Resolves when no call, loan or reservation needs this version.
    fn idle(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Resolves while a caller is waiting for the component.
    fn wanted(&self) -> BoxFuture<'static, ()> {
        Box::pin(pending())
    }

    /// Ends the requests and loans of this version that have outlasted its drain.
    fn cut(&self) {}

    /// Says that a start's future is about to be dropped, which must wait for it to yield if it is computing.
    fn preempt(&self) {}
}

/// One started instance of a component.
pub trait Instance: Send + Sync + 'static {
    /// What its start produced.
    fn value(&self) -> Value;

    /// Lets calls in: as soon as a first start ends, and after the warm-up of a replacement.
    fn admit(&self) {}

    /// Takes no more callers, since its successor is serving.
    fn close(&self) {}

    /// Resolves when the callers that it has are done.
    fn idle(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Stops it, once its stop signal has fired. Called again if it failed and is retried.
    /// Dropping the future kills it.
    fn stop(&self) -> BoxFuture<'static, Result<(), Error>>;

    /// Whether a stop that has failed could be tried again.
    fn is_alive(&self) -> bool {
        true
    }

    /// Ends it without a stop. Resolves once none of its code is executing.
    fn kill(&self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}
