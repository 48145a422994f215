//! When a call is late, and whether its instance must pay for that.
//!
//! A call that is late by the wall clock fails, but runs on. Its instance is killed only if it also uses up its limit in
//! its [own time](super::clock), and an async one only once its other calls have ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cotillion_lifecycle::pool::{Kind, Pooled};
use cotillion_lifecycle::{Cause, Error, ErrorKind};
use futures::future::BoxFuture;
use humantime::format_duration;
use tokio::time::{sleep, sleep_until};

use super::clock::Entry;
use super::{CallContext, Instance, Runner, Summary};
use crate::manifest::Limits;

/// The most time that a caller keeps for itself, to answer in once a callee has not.
const MARGIN: Duration = Duration::from_secs(1);
/// How often a call that is late looks at its instance again.
const INTERVAL: Duration = Duration::from_millis(10);

/// The limit on one call in one instance.
#[derive(Clone)]
pub(crate) enum Deadline {
    /// Any limit is the lifecycle's, as for a start, a stop or a hook.
    None,
    /// `limits.call`, or for a unit of work `limits.work`. The text says what kind of call it is.
    Limit(&'static str),
    /// Its trigger decides.
    Watched(Arc<dyn Watchdog>),
}

pub(crate) trait Watchdog: Send + Sync {
    /// As things stand. It may move.
    fn deadline(&self) -> Instant;

    /// Resolves once it has failed the call.
    fn expired<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, Expiry>;
}

/// Each says what has outlasted what.
pub(crate) enum Expiry {
    Late(String),
    /// The instance is killed at once, whoever is to blame.
    Cut(String),
}

fn limit_of(kind: Kind, limits: &Limits) -> (Duration, &'static str) {
    limits.work.filter(|_| kind == Kind::Work).map_or((limits.call, "limits.call"), |limit| (limit, "limits.work"))
}

impl CallContext {
    /// Returns how long this call may wait for one that it makes `now`, and whether it is late itself.
    ///
    /// If that call has no way to fail but to trap, it gets a whole limit, so that only the callee's lateness can do that.
    #[inline]
    pub(super) fn for_callee(&self, limits: &Limits, now: Instant, can_fail: bool) -> (Option<Instant>, bool) {
        let (limit, _) = limit_of(self.kind, limits);
        let own = match &self.deadline {
            Deadline::None => return (None, false),
            Deadline::Limit(_) => self.began + limit,
            Deadline::Watched(watchdog) => watchdog.deadline(),
        };
        let end = if can_fail { self.due.map_or(own, |due| due.min(own)) } else { now + limit };
        let margin = MARGIN.min(limit / 10).min(end.saturating_duration_since(now) / 2);
        (Some(end - margin), own <= now)
    }
}

impl Instance {
    /// Resolves when the instance should be killed for a call, with what has outlasted what.
    pub(super) async fn overdue(&self, call: &Summary, entry: &Entry<'_>) -> String {
        let (limit, key) = limit_of(call.kind, &self.definition.settings().limits);
        let what = match &call.deadline {
            Deadline::None => std::future::pending().await,
            Deadline::Limit(what) => {
                sleep_until((call.began + limit).into()).await;
                format!("{what} outlasted `{key}`, {}", format_duration(limit))
            }
            Deadline::Watched(watchdog) => match watchdog.expired(self).await {
                Expiry::Late(what) => what,
                Expiry::Cut(what) => return what,
            },
        };
        // It has no other use.
        if self.is_fresh {
            return what;
        }
        // Even a guest that has a core to itself loses a little time at each tick.
        let (own, slack) = (entry.own_time(), limit / 20);
        let allowed = (own + limit.min(call.began.elapsed().saturating_sub(own))).saturating_sub(slack);
        let is_concurrent = matches!(self.runner, Runner::Concurrent(_));
        let has_stopped_yielding = || is_concurrent && self.clock.unyielded() >= limit - slack;
        while let Some(left) = allowed.checked_sub(entry.own_time()).filter(|_| !has_stopped_yielding()) {
            sleep(if is_concurrent { INTERVAL.max(slack.min(left)) } else { INTERVAL.max(left) }).await;
        }
        entry.set_overdue();
        while is_concurrent && !has_stopped_yielding() && !self.close_if_spent() {
            if !self.is_overdue.swap(true, SeqCst) {
                let message = format!("The component {} is being replaced: {what}", self.name());
                let error = Error::new(ErrorKind::Timeout, message).with_call(call.describe(&self.definition));
                self.context.report(error, Cause::Overdue);
            }
            sleep(INTERVAL).await;
        }
        what
    }

    /// Takes no more calls if only overdue ones are left, and returns whether that is so.
    fn close_if_spent(&self) -> bool {
        let calls = self.clock.calls(|call, is_overdue| (is_overdue, call.is_asked()));
        let is_working = self.context.has_requests() && !self.context.stop_signal().has_fired();
        let asked = calls.iter().filter(|(_, is_asked)| *is_asked).count();
        !is_working && calls.iter().all(|(is_overdue, _)| *is_overdue) && self.pool().close_if_idle(self, asked as u32)
    }
}
