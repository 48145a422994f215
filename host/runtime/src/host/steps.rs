//! A plan in the terms of `cotillion-lifecycle`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::{Backoff, Component, OnFailure, OnStopFailure, ShutdownTime, Step, System, Timeouts};

use super::Plan;
use super::listeners::step_name;
use crate::link::Wiring;
use crate::manifest::{self, Manifest, Order, Reload, Settings};
use crate::plan::Kind;

impl Plan {
    /// The components in their order, as one step of a system that you build. Use it in one system only.
    ///
    /// Native components that come before it are visible to its guests if the manifest was read with
    /// [`Reader::natives`](crate::manifest::Reader::natives).
    pub fn steps(&self) -> Step {
        self.steps_after(None)
    }

    /// With the versions that `running` has too marked as kept.
    pub(super) fn steps_after(&self, running: Option<&Self>) -> Step {
        let links = self.components().flat_map(|planned| &planned.links);
        let providers: HashSet<_> = links.map(|link| link.provider.as_str()).collect();
        let mut order = self.manifest().order.clone();
        let listeners: HashMap<_, _> = self.listeners.iter().map(|(name, it)| (step_name(name), (name, it))).collect();
        self.listeners.iter().for_each(|(name, it)| order.insert_after(&it.components(), step_name(name)));
        steps(&order, &|name| {
            if let Some((own, it)) = listeners.get(name) {
                let is_kept = running.and_then(|plan| plan.listeners.get(*own)).is_some_and(|old| Arc::ptr_eq(old, it));
                return if is_kept {
                    Component::keep(name)
                } else {
                    listener(Component::driven(name, &it.spec, (*it).clone()))
                };
            }
            let version = &self.entries[name];
            if running.is_some_and(|plan| plan.has(version)) {
                return Component::keep(name);
            }
            let definition = &version.definition;
            let component = Component::driven(name, &definition.spec, Arc::new(version.clone()));
            let is_callable = providers.contains(name)
                || definition.kind() == Kind::Set
                || definition.get().is_some_and(Wiring::is_callable);
            let component = configure(component, definition.settings()).callable(is_callable);
            if matches!(definition.kind(), Kind::Command | Kind::ScheduledCommand) {
                component.without_stop()
            } else {
                component
            }
        })
    }
}

/// The longest that an exit of this manifest's system can take. It needs none of the components' files.
pub fn shutdown_time(manifest: &Manifest) -> ShutdownTime {
    let mut order = manifest.order.clone();
    for (name, listener) in &manifest.listeners {
        let destinations: Vec<_> = listener.routes.iter().flat_map(|route| manifest.destination(route)).collect();
        order.insert_after(&destinations.iter().map(|it| &*it.component).collect(), step_name(name));
    }
    let steps = steps(&order, &|name| match manifest.components.get(name) {
        Some(component) => configure(Component::new(name), &component.settings),
        None => listener(Component::new(name)),
    });
    system(manifest, steps).shutdown_time()
}

/// It runs no code of its own, and its drain does all that a stop would.
fn listener(component: Component) -> Component {
    component
        .callable(false)
        .uses([])
        .without_stop()
        .timeouts(Timeouts { start: None, stop: Some(Duration::from_secs(1)) })
}

fn steps(order: &Order, component: &dyn Fn(&str) -> Component) -> Step {
    match order {
        Order::Sequence(orders) => Step::sequence(orders.iter().map(|order| steps(order, component))),
        Order::Parallel(orders) => Step::parallel(orders.iter().map(|order| steps(order, component))),
        Order::Component(name) => component(name).into(),
    }
}

pub(super) fn system(manifest: &Manifest, steps: Step) -> System {
    System::builder()
        .name(&manifest.name)
        .step(steps)
        .timeouts(timeouts(manifest.timeouts))
        .ready_passes(manifest.admin.ready_passes)
        .flip_window(manifest.shutdown.flip_window)
        .drain_timeout(manifest.shutdown.drain_timeout)
        .hooks_timeout(manifest.shutdown.hooks_timeout)
        .on_stop_failure(match manifest.shutdown.on_stop_failure {
            manifest::OnStopFailure::Continue => OnStopFailure::Continue,
            manifest::OnStopFailure::Halt => OnStopFailure::Halt,
        })
        .build()
        .expect("reading a manifest checks all that a definition needs")
}

pub(super) fn configure(component: Component, settings: &Settings) -> Component {
    let mut backoff = Backoff::new(settings.restart.backoff, settings.restart.max_backoff);
    if let Some(limit) = settings.restart.limit {
        backoff = backoff.limit(limit, settings.restart.within);
    }
    let mut component = component
        .timeouts(timeouts(settings.timeouts))
        .abort_grace(settings.abort_grace)
        .backoff(backoff)
        .critical(settings.critical)
        .stop_first(settings.reload == Reload::StopFirst)
        .on_failure(match settings.on_failure {
            manifest::OnFailure::Restart => OnFailure::Restart,
            manifest::OnFailure::RestartDependents => OnFailure::RestartDependents,
            manifest::OnFailure::RestartSystem => OnFailure::RestartSystem,
            manifest::OnFailure::Exit => OnFailure::Exit,
            manifest::OnFailure::Ignore => OnFailure::Ignore,
        });
    if settings.set().is_some() {
        // These keys are for its members. Its own start only reads its folder, and is tried until it can.
        component =
            component.timeouts(Timeouts { start: None, stop: settings.timeouts.stop }).backoff(Backoff::default());
    }
    if let Some(uses) = settings.uses.clone() {
        component = component.uses(uses);
    }
    settings.abortable.into_iter().fold(component, Component::abortable)
}

fn timeouts(limits: manifest::Timeouts) -> Timeouts {
    Timeouts { start: limits.start, stop: limits.stop }
}
