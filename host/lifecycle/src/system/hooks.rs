//! A component's registrations, and running its warm-up, drain and shutdown hooks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use tokio::time::{Instant, timeout};

use super::Context;
use super::checks::History;
use super::engine::Engine;
use super::member::Member;
use super::scope::Call;
use crate::model::wording::millis;
use crate::{Activity, Error, ErrorKind, Event, EventKind, Hook, HookCall, HookKind, HookReport};

const MAX_HOOKS: usize = 1024;
const MAX_TEXT: usize = 1024;

type Function = Arc<dyn Fn(HookCall) -> BoxFuture<'static, Result<Option<String>, Error>> + Send + Sync>;

#[derive(Default)]
pub(super) struct Hooks(pub HashMap<(HookKind, String), Registration>);

pub(super) struct Registration {
    pub hook: Hook,
    /// Its place in the order of registration, over all components.
    pub rank: u64,
    /// By the slot of its instance.
    pub runners: BTreeMap<u32, Runner>,
    pub history: Arc<History>,
}

/// A hook in one instance.
#[derive(Clone)]
pub(super) struct Runner {
    pub context: Context,
    function: Function,
}

impl Runner {
    pub fn spawn(self, call: HookCall) -> Call<Option<String>> {
        let Self { context, function } = self;
        context.0.work.call(async move { function(call).await })
    }
}

impl Hooks {
    pub fn remove_instance(&mut self, index: u32) -> Vec<Runner> {
        let removed = self.0.values_mut().filter_map(|registration| registration.runners.remove(&index)).collect();
        self.0.retain(|_, registration| !registration.runners.is_empty());
        removed
    }
}

impl Member {
    pub fn register(&self, context: &Context, hook: Hook, function: Function) -> Result<(), Error> {
        static RANKS: AtomicU64 = AtomicU64::new(0);
        let refuse = |problem: String| Err(Error::new(ErrorKind::Host, problem));
        if hook.name.is_empty() {
            return refuse("A hook needs a name".to_owned());
        } else if hook.name.len().max(hook.description.as_ref().map_or(0, String::len)) > MAX_TEXT {
            return refuse(format!("A hook's name and description may each have {MAX_TEXT} bytes at most"));
        } else if hook.timeout.is_zero() {
            return refuse(format!("The timeout of the hook {} must be above zero", hook.name));
        }

        let mut state = self.live.lock();
        if !state.has(context) {
            return Ok(());
        }
        let (hooks, key) = (&mut state.hooks.0, (hook.kind, hook.name.clone()));
        if hooks.len() >= MAX_HOOKS && !hooks.contains_key(&key) {
            return refuse(format!("A component may have {MAX_HOOKS} hooks at most"));
        }
        let registration = hooks.entry(key).or_insert_with(|| Registration {
            hook: hook.clone(),
            rank: RANKS.fetch_add(1, Relaxed),
            runners: BTreeMap::new(),
            history: Arc::default(),
        });
        registration.hook = hook;
        let _replaced = registration.runners.insert(context.0.id.index, Runner { context: context.clone(), function });
        drop(state);
        Ok(())
    }

    pub fn unregister(&self, context: &Context, kind: HookKind, name: &str) {
        if kind.is_check() {
            let mut state = self.live.lock();
            let present = state.has(context);
            let _removed = present.then(|| state.hooks.0.remove(&(kind, name.to_owned())));
            drop(state);
        } else {
            self.take_hook(kind, name, std::slice::from_ref(context));
        }
    }

    /// The names of its hooks of this kind, each after its `order` and its rank.
    pub fn hooks(&self, kind: HookKind) -> Vec<((i32, u64), String)> {
        let state = self.live.lock();
        let of_kind = state.hooks.0.values().filter(|registration| registration.hook.kind == kind);
        let order = |hook: &Hook| if kind == HookKind::Warmup { 0 } else { hook.order };
        let mut hooks: Vec<_> = of_kind.map(|each| ((order(&each.hook), each.rank), each.hook.name.clone())).collect();
        hooks.sort();
        hooks
    }

    /// Takes a hook from these instances, so that it runs once in each.
    fn take_hook(&self, kind: HookKind, name: &str, contexts: &[Context]) -> Option<(Hook, Vec<Runner>)> {
        let (mut state, key) = (self.live.lock(), (kind, name.to_owned()));
        let present: Vec<_> = contexts.iter().filter(|context| state.has(context)).collect();
        let registration = state.hooks.0.get_mut(&key)?;
        let runners: Vec<_> =
            present.iter().filter_map(|context| registration.runners.remove(&context.0.id.index)).collect();
        let hook = registration.hook.clone();
        if registration.runners.is_empty() {
            state.hooks.0.remove(&key);
        }
        (!runners.is_empty()).then_some((hook, runners))
    }
}

impl Engine {
    /// Runs these components' hooks one after another, within `limit`: in all their instances, or in `only` one.
    pub(super) async fn run_hooks(
        &self,
        members: &[Arc<Member>],
        only: Option<&Context>,
        (kind, reason): (HookKind, &str),
        limit: Duration,
    ) -> Vec<HookReport> {
        let (began, mut reports) = (Instant::now(), Vec::new());
        let mut hooks: Vec<_> = members.iter().flat_map(|it| std::iter::repeat(it).zip(it.hooks(kind))).collect();
        hooks.sort_by_key(|(_, (place, _))| *place);
        for (member, (_, name)) in hooks {
            let contexts = only.map_or_else(|| member.contexts(false), |context| vec![context.clone()]);
            let budget = limit.saturating_sub(began.elapsed());
            reports.extend(self.run_hook(member, kind, &name, &contexts, Some(reason), budget).await);
        }
        reports
    }

    /// Runs the warm-up steps of these instances, one step after another.
    pub(super) async fn warm_up(&self, member: &Member, contexts: &[Context]) -> Vec<HookReport> {
        let mut reports = Vec::new();
        for (_, name) in member.hooks(HookKind::Warmup) {
            reports.extend(self.run_hook(member, HookKind::Warmup, &name, contexts, None, Duration::MAX).await);
        }
        reports
    }

    /// Runs a hook in those of `contexts` that have it, and waits for `budget` at most.
    async fn run_hook(
        &self,
        member: &Member,
        kind: HookKind,
        name: &str,
        contexts: &[Context],
        reason: Option<&str>,
        budget: Duration,
    ) -> Option<HookReport> {
        let (hook, runners) = member.take_hook(kind, name, contexts)?;
        let (began, limit) = (Instant::now(), hook.timeout.min(budget));
        let results = if limit.is_zero() {
            Err("was not reached within the hooks timeout".to_owned())
        } else {
            let _wait = self.waits.begin(&member.name, Activity::Hook(kind, name.to_owned()));
            let calls = runners.into_iter().map(|runner| runner.spawn(HookCall::new(reason)));
            timeout(limit, join_all(calls)).await.map_err(|_| format!("timed out after {}ms", millis(limit)))
        };
        let timed_out = results.is_err();
        let details: Result<Vec<_>, _> = match results {
            Ok(results) => results.into_iter().collect(),
            Err(how) => Err(Error::new(ErrorKind::Timeout, format!("The {} hook {name} {how}", kind.as_str()))),
        };
        let (ok, error, duration) = (details.is_ok(), details.as_ref().err().cloned(), began.elapsed());
        let event =
            EventKind::HookFinished { kind, hook: name.to_owned(), ok, duration, error: error.clone(), timed_out };
        self.bus.emit(Event::new(&member.name, event));
        Some(HookReport {
            component: member.name.clone(),
            name: hook.name,
            description: hook.description,
            ok,
            duration,
            detail: details.into_iter().flatten().flatten().next(),
            error,
            timed_out,
            skipped: limit.is_zero(),
        })
    }
}
