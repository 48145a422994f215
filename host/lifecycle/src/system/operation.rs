//! What a caller gets back from a start, stop, restart or reload.

use std::any::{Any, type_name};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use futures::future::BoxFuture;
use indexmap::IndexMap;
use tokio::sync::{oneshot, watch};

use super::Value;
use crate::{Error, ErrorKind};

/// The result of an operation that has already begun. It goes on if this is dropped.
pub struct Operation<T>(BoxFuture<'static, Result<T, Error>>);

impl<T: Send + 'static> Operation<T> {
    pub(super) fn channel() -> (oneshot::Sender<Result<T, Error>>, Self) {
        let (sender, receiver) = oneshot::channel();
        (sender, Self(Box::pin(async { receiver.await.unwrap_or_else(|_| Err(aborted())) })))
    }

    pub(super) fn refused(error: Error) -> Self {
        Self(Box::pin(async { Err(error) }))
    }
}

impl<T> Future for Operation<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

/// A result that any number of [`Operation`]s wait for.
#[derive(Default)]
pub(super) struct Outcome(watch::Sender<Option<Result<(), Error>>>);

impl Outcome {
    /// Only the first result is kept.
    pub fn set(&self, result: Result<(), Error>) {
        self.0.send_modify(|kept| _ = kept.get_or_insert(result));
    }

    pub fn operation(&self) -> Operation<()> {
        let mut receiver = self.0.subscribe();
        Operation(Box::pin(async move {
            let result = receiver.wait_for(Option::is_some).await;
            result.ok().and_then(|result| result.clone()).unwrap_or_else(|| Err(aborted()))
        }))
    }
}

fn aborted() -> Error {
    Error::new(ErrorKind::Abort, "The operation was aborted")
}

/// What every component's start produced, by name and in declared order.
#[derive(Clone)]
pub struct Components(pub(crate) Arc<IndexMap<String, Value>>);

impl Components {
    /// The components' names.
    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// The value of `name`. An error if there is none, or it is not a `T`.
    pub fn get<T: Any + Send + Sync>(&self, name: &str) -> Result<Arc<T>, Error> {
        let missing = || Error::new(ErrorKind::Host, format!("There is no component {name}"));
        downcast(name, self.0.get(name).ok_or_else(missing)?.clone())
    }
}

impl fmt::Debug for Components {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(crate) fn downcast<T: Any + Send + Sync>(name: &str, value: Value) -> Result<Arc<T>, Error> {
    value.downcast().map_err(|_| {
        let message = format!("The value of {name} is not a {}", type_name::<T>());
        Error::new(ErrorKind::Host, message)
    })
}
