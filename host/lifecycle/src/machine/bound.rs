//! The longest that an exit can take.

use std::time::Duration;

use super::Machine;
use crate::defaults::{AWAITED_START, AWAITED_STOP, OVERTIME};

/// The longest that an exit can take, whatever the components do and whatever restart or reload it interrupts.
#[derive(Clone, Debug)]
pub struct ShutdownTime {
    /// The phases of the exit of a running system, each at its limit.
    pub phases: [(&'static str, Duration); 5],
    /// An exit that comes during the start, and has to wait for it.
    pub during_start: Duration,
    pub(super) stops: Duration,
    pub(super) awaited_start: Duration,
}

impl ShutdownTime {
    /// The sum of the phases.
    pub fn while_running(&self) -> Duration {
        self.phases.iter().map(|(_, time)| *time).sum()
    }

    /// The longer of the two.
    pub fn longest(&self) -> Duration {
        self.while_running().max(self.during_start)
    }
}

impl Machine {
    pub fn shutdown_time(&self) -> ShutdownTime {
        let (settings, root) = (&self.settings, &self.tree.order.root);
        let options = |position: usize| &self.versions[&self.tree.versions[position]].options;
        let system = settings.timeouts.stop;
        // Once the system's limit has expired, all the stops that are left share the overtime.
        let cap = |time: Duration| system.map_or(time, |limit| time.min(limit + OVERTIME));
        let stop = |at| options(at).patience().or(options(at).timeouts.stop).or(system).unwrap_or(AWAITED_STOP);
        let stops = cap(root.slowest_path(&stop));

        let start = |at| options(at).timeouts.start.or(system).unwrap_or(AWAITED_START) + options(at).abort_grace;
        let awaited_start = (0..self.tree.versions.len()).map(start).max().unwrap_or_default();
        // Each component that had started then drains and runs its hooks by itself, at its turn.
        let wind_down = |position| settings.drain_timeout + settings.hooks_timeout + stop(position);
        let phases = [
            ("drain hooks", settings.hooks_timeout),
            ("flip window", settings.flip_window),
            ("requests in flight", settings.drain_timeout),
            ("shutdown hooks", settings.hooks_timeout),
            ("stops", stops),
        ];
        ShutdownTime { phases, during_start: cap(awaited_start + root.slowest_path(&wind_down)), stops, awaited_start }
    }
}
