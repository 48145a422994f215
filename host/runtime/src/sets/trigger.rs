//! A set's own start and stop, which put its members under the policy of the version that is serving.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cotillion_lifecycle::{Error, ErrorKind};
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{BACKGROUND, Member, PluginSet, PluginState, Policy, Set};
use crate::component::Trigger;
use crate::instance::Instance;
use crate::telemetry::Trace;

/// How long a set's start waits for its members. The system waits a little longer for a component that is not critical.
const START_TIMEOUT: Duration = Duration::from_millis(1500);

pub(crate) struct SetTrigger {
    set: Arc<Set>,
    /// That of its instance, which holds it.
    policy: Mutex<std::sync::Weak<Policy>>,
}

impl SetTrigger {
    pub fn new(set: PluginSet) -> Self {
        Self { set: set.0, policy: Mutex::default() }
    }
}

impl Trigger for SetTrigger {
    fn start<'a>(&'a self, instance: &'a Instance, _: Trace) -> BoxFuture<'a, Result<(), Error>> {
        let policy = Arc::new(Policy { definition: instance.definition.clone(), context: instance.context.clone() });
        *self.policy.lock() = Arc::downgrade(&policy);
        let (set, own) = (self.set.clone(), policy.clone());
        instance.on_death(async move { set.kill(&own).await });
        Box::pin(async move {
            let set = &self.set;
            // Otherwise an older version is serving, until the reload that this one is part of has switched.
            if set.policy().is_none() {
                *set.latest.lock() = (policy.definition.blueprint.settings.clone(), Some(policy.context.clone()));
                let unreadable = |error| format!("cannot read the folder {}: {error}", set.folder.0.display());
                set.load().await.map_err(|error| Error::new(ErrorKind::Host, unreadable(error)))?;
                set.open(policy);
                let started = async {
                    set.start_wanted().await;
                    drop(set.background.acquire_many(BACKGROUND).await);
                };
                _ = timeout(START_TIMEOUT, started).await;
            }
            Ok(())
        })
    }

    fn serve(&self) {
        let own = self.policy.lock().upgrade();
        let is_newer =
            |own: &Arc<Policy>| self.set.policy().is_some_and(|it| it.definition.spec.id < own.definition.spec.id);
        own.filter(is_newer).into_iter().for_each(|own| self.set.open(own));
    }

    fn stop<'a>(&'a self, instance: &'a Instance, _: Trace) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let Some(own) = ({ self.policy.lock().upgrade() }) else { return Ok(()) };
            let is_closed = self.set.close(&own);
            let followed = join_all(self.set.members_under(&own).into_iter().map(|member| self.set.follow(member)));
            // A member that is slow to start under a newer version is no failure of this one.
            let limit = instance.definition.settings().timeouts.stop.filter(|_| !is_closed);
            _ = timeout(limit.map_or(Duration::MAX, |limit| limit / 2), followed).await;
            Ok(())
        })
    }
}

impl Set {
    fn open(self: &Arc<Self>, policy: Arc<Policy>) {
        *self.latest.lock() = (policy.definition.blueprint.settings.clone(), Some(policy.context.clone()));
        let old = self.policy.send_replace(Some(policy));
        self.generation.fetch_add(1, SeqCst);
        // What the old policy refused, this one may accept.
        for member in self.members().iter().filter(|member| member.record().error.is_some()) {
            member.update(|record| (record.failures, record.retry) = (0, Some(Instant::now())));
        }
        old.iter().flat_map(|old| self.members_under(old)).for_each(|member| drop(self.follow(member)));
        *self.watcher.lock() = Some(AbortOnDropHandle::new(tokio::spawn(self.clone().watch())));
    }

    /// Returns whether the set is down, which it is not if a newer version has taken over.
    fn close(&self, policy: &Arc<Policy>) -> bool {
        if self.is_under(policy) {
            self.policy.send_replace(None);
            *self.watcher.lock() = None;
            for member in self.members() {
                // A start that is in progress holds the member's turn, and gives up only if it is told to.
                let starting = { member.record().running.clone() }.filter(|_| !member.is_open());
                drop(starting.map(|it| it.system.exit("stop")));
                member.changed.notify_waiters();
            }
        }
        self.policy().is_none()
    }

    fn members_under(&self, policy: &Arc<Policy>) -> Vec<Arc<Member>> {
        let is_under =
            |member: &Arc<Member>| member.record().running.as_ref().is_some_and(|it| Arc::ptr_eq(&it.policy, policy));
        self.members().into_iter().filter(is_under).collect()
    }

    fn follow(self: &Arc<Self>, member: Arc<Member>) -> tokio::task::JoinHandle<()> {
        let set = self.clone();
        tokio::spawn(async move {
            let _turn = member.turn.lock().await;
            set.follow_policy(&member).await;
        })
    }

    /// The set's instance has ended, so those of its members that have not stopped are killed.
    async fn kill(self: &Arc<Self>, policy: &Arc<Policy>) {
        if self.close(policy) {
            let mut killed = Vec::new();
            for member in self.members_under(policy) {
                member.shift(PluginState::Running, PluginState::Idle);
                drop({ member.record().running.clone() }.map(|it| it.system.exit("stop")));
                killed.extend(member.component.pool.instances().iter().map(|instance| instance.kill()));
                self.follow(member);
            }
            join_all(killed).await;
        }
    }
}
