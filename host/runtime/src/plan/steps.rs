//! A plan in the terms of `cotillion-lifecycle`.

use std::sync::Arc;

use cotillion_lifecycle::{Backoff, Component, OnFailure, OnStopFailure, Step, System, Timeouts};

use super::{Kind, Plan};
use crate::driver::Driver;
use crate::manifest::{self, Order, Reload};
use crate::version::Version;

impl Plan {
    /// The components in their order, as one step of a system that you build. Use it in one system only.
    ///
    /// Native components that come before it are visible to its guests if the manifest was read with
    /// [`Reader::natives`](crate::manifest::Reader::natives).
    pub fn steps(&self) -> Step {
        self.steps_after(None)
    }

    /// With the versions that `running` has too marked as kept.
    pub(crate) fn steps_after(&self, running: Option<&Self>) -> Step {
        self.step(&self.manifest.order, running)
    }

    fn step(&self, order: &Order, running: Option<&Self>) -> Step {
        match order {
            Order::Sequence(steps) => Step::sequence(steps.iter().map(|step| self.step(step, running))),
            Order::Parallel(steps) => Step::parallel(steps.iter().map(|step| self.step(step, running))),
            Order::Component(name) => {
                let version = &self.entries[name].version;
                match running.and_then(|plan| plan.version(name)) {
                    Some(old) if Arc::ptr_eq(old, version) => Component::keep(name).into(),
                    _ => component(version).into(),
                }
            }
        }
    }

    pub(crate) fn system(&self) -> System {
        let manifest = self.manifest();
        System::builder()
            .name(&manifest.name)
            .step(self.steps())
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
}

fn component(version: &Arc<Version>) -> Component {
    let settings = &version.settings;
    let mut backoff = Backoff::new(settings.restart.backoff, settings.restart.max_backoff);
    if let Some(limit) = settings.restart.limit {
        backoff = backoff.limit(limit, settings.restart.within);
    }
    let mut component = Component::driven(version.name(), Arc::new(Driver(version.clone())))
        .instances(settings.instances.unwrap_or(1))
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
    if let Some(abortable) = settings.abortable {
        component = component.abortable(abortable);
    }
    if version.kind == Kind::Command { component.without_stop() } else { component }
}

fn timeouts(limits: manifest::Timeouts) -> Timeouts {
    Timeouts { start: limits.start, stop: limits.stop }
}
