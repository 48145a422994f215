//! Running a call in its caller's task, without making the callee's life depend on the caller's.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;

/// A future that moves to a task of its own if it is dropped before it has finished.
pub(crate) struct Inline<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Inline<T> {
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Some(Box::pin(future)))
    }
}

impl<T: Send + 'static> Future for Inline<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let output = ready!(self.0.as_mut().expect("polled after it finished").as_mut().poll(cx));
        self.0 = None;
        Poll::Ready(output)
    }
}

impl<T: Send + 'static> Drop for Inline<T> {
    fn drop(&mut self) {
        if let Some(unfinished) = self.0.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(unfinished);
        }
    }
}
