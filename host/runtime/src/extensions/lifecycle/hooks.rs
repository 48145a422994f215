//! Registering a guest's checks and hooks, and running them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{Error, Hook, HookCall, HookKind};
use parking_lot::Mutex;

use super::types;
use crate::component::{Target, enter, run};
use crate::instance::{CallContext, Deadline, Export, ExtensionState, Guest, Instance, Template};
use crate::plan::HOOKS;
use crate::telemetry::Trace;

const MOST_HOOKS: usize = 64;
const LONGEST_NAME: usize = 256;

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

    async fn run(
        self: Arc<Self>,
        export: Run,
        instance: Arc<Instance>,
        id: HookId,
        hook: HookCall,
    ) -> Result<Option<String>, Error> {
        let (log, params) = (&instance.definition.log, (id.0, id.1.clone(), hook.reason().map(str::to_owned)));
        let (lease, call) = if matches!(id.0, types::HookKind::Readiness | types::HookKind::Liveness) {
            let (call, _queued) =
                (CallContext::new(Kind::Check, Deadline::Limit("a check"), Trace::default()), hook.queued());
            let has_it = Arc::new(move |instance: &Instance| self.has(instance.id, &id));
            (enter(Target::Version(&instance.definition, Some(has_it)), &call).await?, call)
        } else {
            let call = CallContext::unlimited(Kind::Hook);
            (enter(Target::Instance(&instance, None), &call).await?, call)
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
        let id = (kind, name);
        let is_new = !hooks.has(self.instance, &id);
        if is_new && hooks.registered.lock().get(&self.instance).is_some_and(|own| own.len() >= MOST_HOOKS) {
            return Err(format!("an instance may have at most {MOST_HOOKS} hooks"));
        }
        let (registrant, its_id) = (instance.clone(), id.clone());
        let run = move |call| hooks.clone().run(export, registrant.clone(), its_id.clone(), call);
        instance.context.register(hook, run).map_err(|error| error.to_string())?;
        self.hooks.registered.lock().entry(self.instance).or_default().extend(is_new.then_some(id));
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
