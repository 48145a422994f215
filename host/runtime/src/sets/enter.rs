//! The way from a set's name to an instance of one of its members.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use cotillion_lifecycle::pool::Refusal;
use tokio::time::timeout_at;

use super::{Member, PluginSet, PluginState, Set};
use crate::component::{self, Target, Unanswered};
use crate::instance::{CallContext, Caller, Definition, Lease};
use crate::telemetry::Counters;

/// Returns a lease on the set, which keeps its drain waiting, a version of the member, and a lease on one of its instances.
/// An error comes with the counters of whichever of the two it belongs to.
#[inline]
pub(crate) async fn enter(
    set: &Definition,
    name: &str,
    call: &mut CallContext,
) -> Result<(Lease, Arc<Definition>, Lease), (Arc<Counters>, Unanswered)> {
    let outer = component::enter(Target::Component(set), call).await.map_err(|why| (set.log.counters.clone(), why))?;
    let set = &PluginSet::of(&outer.instance.definition).0;
    loop {
        let Some(version) = set.touch(name, call.began) else {
            Box::pin(set.start_for(name, call)).await?;
            continue;
        };
        match component::enter(Target::Component(&version), call).await {
            Ok(lease) => return Ok((outer, version, lease)),
            Err(why) if set.touch(name, call.began).is_some_and(|it| Arc::ptr_eq(&it, &version)) => {
                return Err((version.log.counters.clone(), why));
            }
            // It was stopped for being idle just as this call came.
            Err(_) => {}
        }
    }
}

impl PluginSet {
    /// Keeps the error of a call that cost its member no instance. The member has logged it.
    #[cold]
    pub(crate) fn note_failed_call(&self, version: &Definition, error: &str) {
        if let Some(member) = version.membership.as_ref().and_then(|it| self.0.member(&it.name)) {
            member.record().last_failure = Some(cotillion_lifecycle::Error::from(error.to_owned()));
        }
    }
}

impl Set {
    #[inline]
    pub(super) fn millis(&self, at: Instant) -> u64 {
        at.saturating_duration_since(self.began).as_millis() as u64
    }

    /// Notes that a member is wanted, and returns its version if it is running.
    #[inline]
    fn touch(&self, name: &str, now: Instant) -> Option<Arc<Definition>> {
        let table = self.table.read();
        let member = table.members.get(name)?;
        member.used.store(self.millis(now), Relaxed);
        member.serving()
    }

    async fn start_for(
        self: &Arc<Self>,
        name: &str,
        call: &mut CallContext,
    ) -> Result<(), (Arc<Counters>, Unanswered)> {
        let absent =
            || (self.counters.clone(), Unanswered::unavailable(format!("{} has no member {name:.64}", self.name)));
        let member = self.member(name).ok_or_else(absent)?;
        self.wait_for_start(&member, call).await.map_err(|why| (member.component.counters.clone(), why))
    }

    /// A start is no part of `limits.call`, so the wait has the limit of a start.
    async fn wait_for_start(self: &Arc<Self>, member: &Arc<Member>, call: &mut CallContext) -> Result<(), Unanswered> {
        let (settings, name) = (self.settings(), self.full_name(&member.name));
        let unavailable = |why: &str| Err(Unanswered::unavailable(format!("{name} {why}")));
        let ahead = member.waiting.fetch_add(1, Relaxed);
        let _counted = scopeguard::guard((), |()| _ = member.waiting.fetch_sub(1, Relaxed));
        let _waiting = call.caller.clone().map(Caller::wait);
        let limit = call.began + settings.timeouts.start.unwrap_or_default().max(settings.limits.call);
        // A failure that this call has waited for is its answer, however soon the next try is due.
        let mut may_retry = true;
        loop {
            let changed = member.changed.notified();
            let Some(policy) = self.policy() else { return unavailable("is down") };
            let (state, is_installed, is_due) = {
                let record = member.record();
                (record.shown_state(), record.stamp.has_wasm(), record.is_due())
            };
            match state {
                PluginState::Running if member.serving().is_some() => break,
                PluginState::Disabled => return unavailable("is disabled"),
                _ if !is_installed => return unavailable("has no version that has started"),
                PluginState::Failed if !(is_due && may_retry) => return unavailable("has failed"),
                _ if ahead >= settings.limits.queue + settings.instances.unwrap_or(1) => {
                    let Unanswered { failure, text } = Unanswered::refused(&policy.definition, Refusal::Full);
                    return Err(Unanswered { failure, text: text.replacen(&self.name, &name, 1) });
                }
                PluginState::Idle | PluginState::Failed => self.summon(member, state, None),
                PluginState::Starting | PluginState::Running => {}
            }
            may_retry = false;
            drop(policy);
            if timeout_at(call.due.map_or(limit, |due| due.min(limit)).into(), changed).await.is_err() {
                return unavailable("is still starting");
            }
        }
        call.began = Instant::now();
        Ok(())
    }
}

impl PluginSet {
    /// The name of the member that is called this, where case may be ignored, as in the name of a host.
    pub(crate) fn name_like(&self, name: &str, ignores_case: bool) -> Option<String> {
        let table = self.0.table.read();
        if table.members.contains_key(name) {
            return Some(name.to_owned());
        }
        let may_be_there = ignores_case && table.folded.contains(name);
        may_be_there.then(|| table.members.keys().find(|it| it.eq_ignore_ascii_case(name)).cloned())?
    }
}
