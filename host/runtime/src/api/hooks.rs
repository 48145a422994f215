//! Registering a guest's checks and hooks, and running them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use cotillion_lifecycle::{self as lifecycle, Error, ErrorKind, HookCall};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lift, Lower};

use super::Interface;
use super::context::This;
use crate::call::Unanswered;
use crate::instance::{CheckId, Door, Errand, Instance, Purpose};
use crate::pool::{Class, Refusal, Want};

const MOST_HOOKS: usize = 64;
const LONGEST_NAME: usize = 256;

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "wasmtime makes these from a guest's numbers")]
pub(crate) enum HookKind {
    #[component(name = "readiness")]
    Readiness,
    #[component(name = "liveness")]
    Liveness,
    #[component(name = "warmup")]
    Warmup,
    #[component(name = "drain")]
    Drain,
    #[component(name = "shutdown")]
    Shutdown,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct Hook {
    kind: HookKind,
    name: String,
    description: Option<String>,
    #[component(name = "timeout-ms")]
    timeout_ms: Option<u32>,
    critical: Option<bool>,
    order: Option<i32>,
}

impl From<HookKind> for lifecycle::HookKind {
    fn from(kind: HookKind) -> Self {
        match kind {
            HookKind::Readiness => Self::Readiness,
            HookKind::Liveness => Self::Liveness,
            HookKind::Warmup => Self::Warmup,
            HookKind::Drain => Self::Drain,
            HookKind::Shutdown => Self::Shutdown,
        }
    }
}

pub(super) fn define(types: &mut Interface<'_>) -> Result<()> {
    types.func_wrap("[method]context.register", |store, (_, hook): (This, Hook)| {
        Ok((register(&store.data().instance, hook),))
    })?;
    types.func_wrap("[method]context.unregister", |store, (_, kind, name): (This, HookKind, String)| {
        let instance = &store.data().instance;
        instance.hooks.lock().retain(|(its_kind, its_name)| (*its_kind, &**its_name) != (kind.into(), &name));
        instance.context.unregister(kind.into(), &instance.version.policy.clean(&name));
        Ok(())
    })
}

fn register(instance: &Arc<Instance>, hook: Hook) -> Result<(), String> {
    let Hook { kind, name, description, timeout_ms, critical, order } = hook;
    let policy = &instance.version.policy;
    if instance.version.program.known.hooks.is_none() {
        return Err("a component that registers a hook must export `cotillion:lifecycle/hooks`".to_owned());
    }
    if name.len() > LONGEST_NAME {
        return Err(format!("a hook's name may have at most {LONGEST_NAME} bytes"));
    }
    let id: CheckId = (kind.into(), name.as_str().into());
    let is_new = !instance.has_check(&id);
    if is_new && instance.hooks.lock().len() >= MOST_HOOKS {
        return Err(format!("an instance may have at most {MOST_HOOKS} hooks"));
    }
    let mut hook =
        lifecycle::Hook::new(id.0, policy.clean(&name)).critical(critical.unwrap_or(true)).order(order.unwrap_or(0));
    if let Some(description) = description {
        hook = hook.description(policy.clean(&description));
    }
    if let Some(millis) = timeout_ms {
        hook = hook.timeout(Duration::from_millis(millis.into()));
    }
    let (registrant, its_id) = (Arc::downgrade(instance), id.clone());
    let registered = instance.context.register(hook, move |call| run(registrant.clone(), kind, its_id.clone(), call));
    registered.map_err(|error| error.to_string())?;
    instance.hooks.lock().extend(is_new.then_some(id));
    Ok(())
}

async fn run(registrant: Weak<Instance>, kind: HookKind, id: CheckId, call: HookCall) -> Result<Option<String>, Error> {
    let instance = registrant.upgrade().ok_or_else(|| Error::new(ErrorKind::Host, "The instance has ended"))?;
    let version = &instance.version;
    let want = Want { class: Class::Urgent, ..Want::default() };
    let (lease, purpose) = if matches!(kind, HookKind::Readiness | HookKind::Liveness) {
        let _queued = call.queued();
        let ticket = version.pool.enter(&Want { check: Some(&id), ..want });
        (ticket.within(version.settings.limits.call).await, &Purpose::Check)
    } else {
        (version.pool.enter(&Want { instance: Some(&instance), ..want }).await, &Purpose::Unlimited)
    };
    let lease = lease.map_err(|refusal| match refusal {
        Refusal::Dead => Error::new(ErrorKind::Host, "The instance has ended"),
        Refusal::Late => Error::new(ErrorKind::Timeout, Unanswered::refused(version, refusal).text),
        _ => Error::new(ErrorKind::Host, Unanswered::refused(version, refusal).text),
    })?;
    let export = version.program.known.hooks.expect("it could not have registered otherwise");
    let params = (kind, id.1.to_string(), call.reason().map(str::to_owned));
    let job = Door::job(move |door| Box::pin(door.call(export, params)));
    match lease.run(purpose, Errand::default(), job).await?.0 {
        Ok(detail) => Ok(detail.map(|detail| version.policy.clean(&detail))),
        Err(text) => Err(version.policy.clean(&text).into()),
    }
}
