//! Running a component's readiness and liveness checks.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::hooks::Runner;
use super::member::Member;
use super::scope::Call;
use crate::model::wording::millis;
use crate::{Check, Error, Hook, HookCall, HookKind};

/// What probes of one check share.
#[derive(Default)]
pub(super) struct History(Mutex<Runs>);

#[derive(Default)]
struct Runs {
    latest: Option<(Call<Option<String>>, HookCall)>,
    last_answer: Option<Answer>,
    /// What the latest probe was told.
    reported: Option<Check>,
    count: usize,
}

#[derive(Clone)]
struct Answer {
    ok: bool,
    detail: Option<String>,
}

impl From<Result<Option<String>, Error>> for Answer {
    fn from(result: Result<Option<String>, Error>) -> Self {
        Self { ok: result.is_ok(), detail: result.unwrap_or_else(|error| Some(error.to_string())) }
    }
}

/// A check as one probe found it.
pub(crate) struct DueCheck {
    /// Its place in the order of registration.
    pub rank: u64,
    component: String,
    hook: Hook,
    runners: Vec<Runner>,
    history: Arc<History>,
}

impl Member {
    pub fn checks(&self, kind: HookKind) -> Vec<DueCheck> {
        let live = self.live.lock();
        let of_kind = live.hooks.0.values().filter(|registration| registration.hook.kind == kind);
        let due = of_kind.map(|registration| DueCheck {
            rank: registration.rank,
            component: self.name.clone(),
            hook: registration.hook.clone(),
            runners: registration
                .runners
                .values()
                .filter(|it| live.is_serving(it.context.0.id.index))
                .cloned()
                .collect(),
            history: registration.history.clone(),
        });
        due.filter(|due| !due.runners.is_empty()).collect()
    }
}

impl DueCheck {
    pub fn latest(&self) -> Option<Check> {
        self.history.0.lock().reported.clone()
    }

    /// Waits for `patience` at most, though the check goes on.
    pub async fn run(self, patience: Duration) -> Check {
        let (began, limit) = (Instant::now(), self.hook.timeout);
        let (result, call) = self.join_or_begin();
        let result = timeout(limit.min(patience), result).await;
        // A check that was queued for most of its time says that the instance is busy, not broken.
        let stale = result.is_err() && call.running_for() < if patience < limit { limit } else { limit / 2 };
        let timed_out = result.is_err() && !stale;

        let mut runs = self.history.0.lock();
        if !stale {
            let late = |_| Answer { ok: false, detail: Some(format!("timed out after {}ms", millis(limit))) };
            runs.last_answer = Some(result.map_or_else(late, Answer::from));
        }
        let Answer { ok, detail } = runs.last_answer.clone().unwrap_or_else(|| Answer {
            ok: self.hook.kind == HookKind::Liveness,
            detail: Some(if patience < limit { "it has yet to answer" } else { "every instance is busy" }.to_owned()),
        });
        let (component, Hook { name, critical, .. }, duration) = (self.component, self.hook, began.elapsed());
        runs.reported.insert(Check { component, name, ok, critical, duration, detail, timed_out, stale }).clone()
    }

    fn join_or_begin(&self) -> (Call<Option<String>>, HookCall) {
        let mut runs = self.history.0.lock();
        if let Some((result, call)) = runs.latest.clone() {
            match result.clone().now_or_never() {
                None => return (result, call),
                Some(result) => runs.last_answer = Some(result.into()),
            }
        }
        // The instances take turns, so that one that is broken is found. It keeps the turn, so that probes keep failing.
        runs.count += usize::from(runs.last_answer.as_ref().is_some_and(|answer| answer.ok));
        let runner = self.runners[runs.count % self.runners.len()].clone();
        let call = HookCall::new(None);
        runs.latest.insert((runner.spawn(call.clone()), call)).clone()
    }
}
