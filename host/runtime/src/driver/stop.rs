//! Stopping one instance, once all that it is doing has finished (rule 33).

use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::Error;

use crate::Kind;
use crate::instance::{Door, Errand, Instance, Purpose};
use crate::pool::{Class, Lease, Want};
use crate::trace::Trace;

/// In a reload or restart, callers that are still running may be half-way through a transaction.
const LONGEST_LOAN: Duration = Duration::from_secs(5);

pub(super) async fn stop(instance: Arc<Instance>, trace: Trace) -> Result<(), Error> {
    if instance.version.kind == Kind::BackgroundCommand {
        instance.kill().await;
        return Ok(());
    }
    let mut killed_if_dropped = KillOnDrop(Some(&instance));
    let (pool, policy) = (&instance.version.pool, &instance.version.policy);
    pool.set_open(&instance, false);
    let _lease = wait_until_idle(&instance).await;

    instance.set_reporting(false)?;
    let outcome = match instance.program.known.lifecycle.filter(|_| instance.version.kind == Kind::Service) {
        Some(lifecycle) => {
            let job = Door::job(move |door| Box::pin(door.call(lifecycle.stop, ())));
            instance.execute(&Purpose::Unlimited, Errand::traced(trace), job).await.map(|(answer,)| answer.err())
        }
        None => Ok(None),
    };
    if let Some(refusal) = outcome.or_else(|death| death.unless_exited())? {
        // It stays up, for the next stop to try again (rule 9).
        killed_if_dropped.0 = None;
        instance.set_reporting(true)?;
        return Err(policy.clean(&refusal).into());
    }
    instance.finish().await;
    Ok(())
}

/// `None` if it has died.
async fn wait_until_idle(instance: &Instance) -> Option<Lease> {
    let turn =
        || instance.version.pool.enter(&Want { class: Class::Stop, instance: Some(instance), ..Want::default() });
    // A call in progress may yet hand out a resource.
    drop(turn().await.ok()?);
    _ = tokio::time::timeout(LONGEST_LOAN, instance.objects.loans_returned()).await;
    turn().await.ok()
}

struct KillOnDrop<'a>(Option<&'a Instance>);

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        drop(self.0.map(Instance::kill));
    }
}
