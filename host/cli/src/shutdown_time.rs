//! The longest that an exit can take, worked out from the manifest (rules 10, 16, 33 and 35).

use std::time::Duration;

use cotillion_lifecycle::defaults::{AWAITED_START, AWAITED_STOP, OVERTIME};
use cotillion_runtime::manifest::{Manifest, Order, Settings};

pub struct ShutdownTime {
    /// The phases of the exit of a running system, each at its limit.
    pub phases: [(&'static str, Duration); 5],
    /// An exit that comes during the start, and has to wait for it.
    pub during_start: Duration,
}

impl ShutdownTime {
    pub fn of(manifest: &Manifest) -> Self {
        let (shutdown, system) = (&manifest.shutdown, manifest.timeouts);
        // Once the system's limit has expired, all the stops that are left share the overtime.
        let cap = |time: Duration| system.stop.map_or(time, |limit| time.min(limit + OVERTIME));
        let stop = |it: &Settings| it.timeouts.stop.or(system.stop).unwrap_or(AWAITED_STOP);
        let stops = along(&manifest.order, manifest, &stop);

        let start = |it: &Settings| it.timeouts.start.or(system.stop).unwrap_or(AWAITED_START) + it.abort_grace;
        let awaited = manifest.components.values().map(|it| start(&it.settings)).max().unwrap_or_default();
        // Each component that had started then drains and runs its hooks by itself, at its turn.
        let wind_down = |it: &Settings| shutdown.drain_timeout + shutdown.hooks_timeout + stop(it);
        Self {
            phases: [
                ("drain hooks", shutdown.hooks_timeout),
                ("flip window", shutdown.flip_window),
                ("requests in flight", shutdown.drain_timeout),
                ("shutdown hooks", shutdown.hooks_timeout),
                ("stops", cap(stops)),
            ],
            during_start: cap(awaited + along(&manifest.order, manifest, &wind_down)),
        }
    }

    pub fn while_running(&self) -> Duration {
        self.phases.iter().map(|(_, time)| *time).sum()
    }

    pub fn longest(&self) -> Duration {
        self.while_running().max(self.during_start)
    }
}

/// The time of the slowest path through `order`.
fn along(order: &Order, manifest: &Manifest, time: &impl Fn(&Settings) -> Duration) -> Duration {
    match order {
        Order::Component(name) => time(&manifest.components[name].settings),
        Order::Sequence(steps) => steps.iter().map(|step| along(step, manifest, time)).sum(),
        Order::Parallel(steps) => steps.iter().map(|step| along(step, manifest, time)).max().unwrap_or_default(),
    }
}
