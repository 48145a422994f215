//! A plan in the terms of `cotillion-lifecycle`.

use std::sync::Arc;

use cotillion_lifecycle::{Backoff, Component, OnFailure, OnStopFailure, ShutdownTime, Step, System, Timeouts};

use super::Plan;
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
        let providers: std::collections::HashSet<_> = links.map(|link| link.provider.as_str()).collect();
        steps(&self.manifest().order, &|name| {
            let version = &self.entries[name];
            if running.is_some_and(|plan| plan.has(version)) {
                return Component::keep(name);
            }
            let definition = &version.definition;
            let component = Component::driven(name, &definition.terms, Arc::new(version.clone()));
            let is_callable = providers.contains(name)
                || definition.kind() == Kind::Set
                || definition.get().is_some_and(Wiring::is_callable);
            let component = configure(component, definition.settings()).callable(is_callable);
            if definition.kind() == Kind::Command { component.without_stop() } else { component }
        })
    }
}

/// The longest that an exit of this manifest's system can take. It needs none of the components' files.
pub fn shutdown_time(manifest: &Manifest) -> ShutdownTime {
    let steps = steps(&manifest.order, &|name| configure(Component::new(name), &manifest.components[name].settings));
    system(manifest, steps).shutdown_time()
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
