//! Tasks and timers.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, select};
use wasip3::clocks::monotonic_clock;

use crate::Result;
use crate::anyhow::anyhow;

/// Runs `work` beside everything else in the instance. It goes on after the call that spawned it has returned.
///
/// The host does not wait for it. To hold up a drain, give it the value of `Context::begin_request`.
/// To hold up the stop, await the [`Task`] there.
pub fn spawn<T: 'static>(work: impl Future<Output = T> + 'static) -> Task<T> {
    let (sender, output) = oneshot::channel();
    // The send fails only if nobody kept the `Task`.
    wit_bindgen::spawn_local(async move { _ = sender.send(work.await) });
    Task(output)
}

/// The output of a [spawned](spawn) task, to await. Dropping it leaves the task running.
#[derive(Debug)]
pub struct Task<T>(oneshot::Receiver<T>);

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        Pin::new(&mut self.0).poll(context).map(|output| output.expect("the host never cancels a call"))
    }
}

/// Waits, while other tasks run. `std::thread::sleep` would hold them all up.
pub async fn sleep(duration: Duration) {
    monotonic_clock::wait_for(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)).await;
}

/// Runs `work` for at most `limit`. Then it is dropped, and the result is an error.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T> {
    unless(sleep(limit), work).await.map_err(|()| anyhow!("timed out after {limit:?}"))
}

/// The output of `work`, or that of `interruption` if it comes first.
pub(crate) async fn unless<T, E>(interruption: impl Future<Output = E>, work: impl Future<Output = T>) -> Result<T, E> {
    match select(pin!(work), pin!(interruption)).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right((cause, _)) => Err(cause),
    }
}
