//! Registering a guest's checks and hooks, and running them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{Error, Hook, HookCall, HookKind};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::types;
use crate::component::{Target, Unanswered, enter, run};
use crate::instance::{CallContext, Deadline, Export, ExtensionState, Guest, Instance, Lease, Subject, Template};
use crate::plan::HOOKS;
use crate::telemetry::Trace;

/// As the lifecycle's own limit, which sees a name only once it has been cleaned.
const LONGEST_NAME: usize = 1024;
const WAIT_FOR_TURN: Duration = Duration::from_millis(100);

type HookId = (types::HookKind, String);
type Run = Export<(types::HookKind, String, Option<String>), (Result<Option<String>, String>,)>;

/// The hooks of one version.
pub(crate) struct Hooks {
    export: Option<Run>,
    /// By instance.
    registered: Mutex<HashMap<u64, Vec<HookId>>>,
}

/// One instance's part of those.
pub(crate) struct Registered {
    pub(super) hooks: Arc<Hooks>,
    pub(super) instance: u64,
    /// Whether it has called `fail`.
    pub(super) has_failed: bool,
    pub config: super::config::ConfigReads,
}

impl From<types::HookKind> for HookKind {
    fn from(kind: types::HookKind) -> Self {
        match kind {
            types::HookKind::Readiness => Self::Readiness,
            types::HookKind::Liveness => Self::Liveness,
            types::HookKind::Warmup => Self::Warmup,
            types::HookKind::Drain => Self::Drain,
            types::HookKind::Shutdown => Self::Shutdown,
        }
    }
}

impl Hooks {
    pub(super) fn new(template: &Template) -> wasmtime::Result<Self> {
        Ok(Self { export: template.export(HOOKS, "run")?, registered: Mutex::default() })
    }

    fn has(&self, instance: u64, id: &HookId) -> bool {
        self.registered.lock().get(&instance).is_some_and(|hooks| hooks.contains(id))
    }

    /// Takes the instance whose turn it is. If that stays busy, any other will do, so that one long call fails no probe.
    async fn lease_for_check(
        self: Arc<Self>,
        instance: &Instance,
        id: HookId,
        hook: &HookCall,
        call: &mut CallContext,
    ) -> Result<Lease, Unanswered> {
        let queued = hook.queued();
        let lease = match timeout(WAIT_FOR_TURN, enter(Target::Instance(instance, None), call)).await {
            Ok(Ok(lease)) => lease,
            _ => {
                let has_it = Arc::new(move |instance: &Instance| self.has(instance.id, &id));
                enter(Target::Version(&instance.definition, Some(has_it)), call).await?
            }
        };
        drop(queued);
        let (running, before) = (Arc::downgrade(&lease.instance), lease.instance.clock.active());
        hook.time_with(move || running.upgrade().map_or(Duration::MAX, |it| it.clock.active() - before));
        Ok(lease)
    }

    async fn run(
        self: Arc<Self>,
        export: Run,
        instance: Arc<Instance>,
        id: HookId,
        hook: HookCall,
    ) -> Result<Option<String>, Error> {
        let (log, params) = (&instance.definition.log, (id.0, id.1.clone(), hook.reason().map(str::to_owned)));
        let is_check = matches!(id.0, types::HookKind::Readiness | types::HookKind::Liveness);
        let mut call = match is_check {
            true => CallContext::new(Kind::Check, "", Deadline::Limit("a check"), Trace::default()),
            false => CallContext::unlimited(Kind::Hook, ""),
        };
        call.subject = Subject::Other(Arc::new(format!("the {} hook {}", HookKind::from(id.0).as_str(), id.1)));
        let lease = match is_check {
            true => self.lease_for_check(&instance, id, &hook, &mut call).await?,
            false => enter(Target::Instance(&instance, None), &mut call).await?,
        };
        match run(lease, call, Guest::job(move |guest| Box::pin(guest.call(export, params)))).await?.0 {
            Ok(detail) => Ok(detail.map(|detail| log.clean(&detail))),
            Err(text) => Err(log.clean(&text).into()),
        }
    }
}

impl Registered {
    pub(super) fn register(&self, instance: &Arc<Instance>, hook: types::Hook) -> Result<(), String> {
        let types::Hook { kind, name, description, timeout_ms, critical, order } = hook;
        let (log, hooks) = (&instance.definition.log, self.hooks.clone());
        let export = hooks.export.ok_or("a component that registers a hook must export `cotillion:lifecycle/hooks`")?;
        if name.len() > LONGEST_NAME {
            return Err(format!("a hook's name may have at most {LONGEST_NAME} bytes"));
        }
        let mut hook =
            Hook::new(kind.into(), log.clean(&name)).critical(critical.unwrap_or(true)).order(order.unwrap_or(0));
        if let Some(description) = description {
            hook = hook.description(log.clean(&description));
        }
        if let Some(millis) = timeout_ms {
            hook = hook.timeout(Duration::from_millis(millis.into()));
        }
        // The drain and shutdown hooks have `hooks-timeout`.
        hook = match kind {
            types::HookKind::Readiness | types::HookKind::Liveness => {
                hook.at_most(instance.definition.settings().limits.call)
            }
            types::HookKind::Warmup => hook.at_most(instance.context.start_limit()),
            types::HookKind::Drain | types::HookKind::Shutdown => hook,
        };
        let id = (kind, name);
        let (registrant, its_id) = (instance.clone(), id.clone());
        let run = move |call| hooks.clone().run(export, registrant.clone(), its_id.clone(), call);
        instance.context.register(hook, run).map_err(|error| error.to_string())?;
        self.forget(id.0, &id.1);
        self.hooks.registered.lock().entry(self.instance).or_default().push(id);
        Ok(())
    }

    pub(super) fn forget(&self, kind: types::HookKind, name: &str) {
        self.hooks.registered.lock().entry(self.instance).or_default().retain(|id| (id.0, &*id.1) != (kind, name));
    }
}

impl ExtensionState for Registered {}

impl Drop for Registered {
    fn drop(&mut self) {
        self.hooks.registered.lock().remove(&self.instance);
    }
}
