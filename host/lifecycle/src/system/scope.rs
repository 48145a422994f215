//! Running a component's code where it can be awaited, killed, and cannot take the engine with it.

use std::any::Any;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Error, ErrorKind};

/// The result of a call. The call goes on whether or not this is polled.
pub(crate) type Call<T> = Shared<BoxFuture<'static, Result<T, Error>>>;

/// Tasks that are awaited or killed together.
#[derive(Clone)]
pub(crate) struct Scope {
    runtime: Handle,
    tasks: TaskTracker,
    killed: CancellationToken,
}

impl Scope {
    pub fn new(runtime: &Handle) -> Self {
        Self { runtime: runtime.clone(), tasks: tracker(), killed: CancellationToken::new() }
    }

    /// Runs `work` in a task of its own, and gives `then` its result, unless it is killed. A panic becomes its error.
    pub fn spawn<T>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
        then: impl FnOnce(Result<T, Error>) + Send + 'static,
    ) {
        let work =
            AssertUnwindSafe(work).catch_unwind().map(|result| result.unwrap_or_else(|panic| Err(panicked(panic))));
        let (killed, token) = (self.killed.clone(), self.tasks.token());
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                () = killed.cancelled() => {}
                result = work => then(result),
            }
            drop(token);
        });
    }

    /// Runs `work` as [`spawn`](Self::spawn) does, for any number to wait for.
    pub fn call<T: Clone + Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Call<T> {
        let (sender, result) = oneshot::channel();
        self.spawn(work, |result| _ = sender.send(result));
        let killed = |_| Err(Error::new(ErrorKind::Abort, "The instance was killed"));
        result.map(move |result| result.unwrap_or_else(killed)).boxed().shared()
    }

    /// Resolves when no task is left.
    pub async fn idle(&self) {
        self.tasks.wait().await;
    }

    /// Drops every task. The future resolves when none is executing.
    pub fn kill(&self) -> impl Future<Output = ()> + use<> {
        self.killed.cancel();
        let tasks = self.tasks.clone();
        async move { tasks.wait().await }
    }
}

fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    let text = text.unwrap_or("no message");
    Error::new(ErrorKind::Trap, format!("The component panicked: {text}"))
}

/// A tracker whose `wait` resolves whenever it is empty.
pub(crate) fn tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

/// Tokio's timer rings up to two milliseconds late, so a thread sleeps the last of the time beside it.
pub(crate) async fn sleep_exactly(end: Instant) {
    const LATENESS: Duration = Duration::from_millis(2);
    let finer = async {
        sleep_until(end - LATENESS).await;
        let real_end = std::time::Instant::now() + end.saturating_duration_since(Instant::now()).min(LATENESS);
        _ = tokio::task::spawn_blocking(move || thread::sleep(real_end - std::time::Instant::now())).await;
        // The clock may be paused.
        if Instant::now() < end {
            pending().await
        }
    };
    tokio::select! {
        biased;
        () = sleep_until(end) => {}
        () = finer => {}
    }
}
