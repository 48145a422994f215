//! Calling `work`, from the end of an instance's start to its turn to stop.

use std::sync::Arc;
use std::time::Duration;

use crate::api::Next;
use crate::instance::{Door, Errand, Instance, Purpose};
use crate::manifest::OnFailure;
use crate::pool::Want;
use crate::program::Export;

/// The pause after an error that is ignored, so that a worker that always fails cannot flood the events.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub(super) async fn run(instance: Arc<Instance>, export: Export<(), (Result<Next, String>,)>) {
    let (version, stop) = (&instance.version, instance.context.stop_signal());
    loop {
        let turn = version.pool.enter(&Want { instance: Some(&instance), ..Want::default() });
        let Ok(Ok(lease)) = stop.unless_fired(turn).await else { return };
        let job = Door::job(move |door| Box::pin(door.call(export, ())));
        let Ok((answer,)) = instance.execute(&Purpose::Unlimited, Errand::default(), job).await else { return };
        let pause = match answer {
            Ok(Next::Now) => Duration::ZERO,
            Ok(Next::AfterMs(millis)) => Duration::from_millis(millis.into()),
            Ok(Next::Done) => return,
            Err(text) => {
                instance.context.fail(version.policy.clean(&text));
                if version.settings.on_failure != OnFailure::Ignore {
                    return;
                }
                PAUSE_AFTER_ERROR
            }
        };
        drop(lease);
        if pause.is_zero() {
            tokio::task::yield_now().await;
        } else if stop.unless_fired(tokio::time::sleep(pause)).await.is_err() {
            return;
        }
    }
}
