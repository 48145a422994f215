//! Running a component's code where it can be awaited, killed, and cannot take the engine with it.

use std::any::Any;
use std::future::pending;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};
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

    /// Runs `work` in a task of its own. A panic becomes its error.
    pub fn spawn<T: Clone + Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Call<T> {
        let killed = self.killed.clone();
        let work = self.tasks.spawn_on(
            async move {
                tokio::select! {
                    biased;
                    () = killed.cancelled() => Err(was_killed()),
                    result = work => result,
                }
            },
            &self.runtime,
        );
        let result = work.map(|joined| {
            joined.unwrap_or_else(|error| Err(error.try_into_panic().map_or_else(|_| was_killed(), panicked)))
        });
        result.boxed().shared()
    }

    /// Resolves when no task is left.
    pub async fn idle(&self) {
        self.tasks.wait().await;
    }

    /// Drops every task, and resolves when none is executing.
    pub async fn kill(&self) {
        self.killed.cancel();
        self.idle().await;
    }
}

fn was_killed() -> Error {
    Error::new(ErrorKind::Abort, "The instance was killed")
}

pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Error {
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

/// Resolves with the limit once it has run out. With no limit, never.
pub(crate) async fn expiry(limit: Option<Duration>) -> Duration {
    let Some(limit) = limit else {
        return pending().await;
    };
    sleep(limit).await;
    limit
}

/// Tokio's timer rings up to two milliseconds late, so a thread sleeps the last of the time beside it.
pub(crate) async fn sleep_exactly(duration: Duration) {
    const LATENESS: Duration = Duration::from_millis(2);
    let timer = sleep(duration);
    let end = timer.deadline();
    let finer = async {
        sleep(duration.saturating_sub(LATENESS)).await;
        let real_end = std::time::Instant::now() + end.saturating_duration_since(Instant::now()).min(LATENESS);
        _ = tokio::task::spawn_blocking(move || thread::sleep(real_end - std::time::Instant::now())).await;
        // The clock may be paused.
        if Instant::now() < end {
            pending().await
        }
    };
    tokio::select! {
        biased;
        () = timer => {}
        () = finer => {}
    }
}

/// Runs `work` to its end, with `watch` beside it for no longer than that.
pub(crate) async fn watched<T>(work: impl Future<Output = T>, watch: impl Future<Output = ()>) -> T {
    tokio::select! {
        biased;
        output = work => output,
        never = watch.then(|()| pending()) => never,
    }
}
