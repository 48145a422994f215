//! The metrics that are counted from events, since the host does not keep them.

use std::collections::HashMap;
use std::time::Duration;

use cotillion_lifecycle::{Event, EventKind};

#[derive(Clone, Default)]
pub struct EventMetrics {
    pub system: Record,
    pub components: HashMap<String, Record>,
}

#[derive(Clone, Copy, Default)]
pub struct Record {
    pub start: Option<Duration>,
    pub stop: Option<Duration>,
    pub failures: u64,
    pub reloads: u64,
    pub failed_reloads: u64,
}

impl EventMetrics {
    /// The event of a member counts for its `set`, and only if it is a failure or an upgrade.
    pub fn on_event(&mut self, event: &Event, set: Option<&str>) {
        use EventKind::*;
        let Self { system, components } = self;
        let entry = components.entry(set.unwrap_or(&event.name).to_owned());
        let component = || entry.or_default();
        match event.kind {
            ComponentStartSucceeded { .. } | ComponentStopSucceeded { .. } | ComponentStopFailed { .. }
                if set.is_some() => {}
            ComponentReloadFailed { .. } if set.is_some() => component().failed_reloads += 1,
            SystemStartSucceeded { duration } => system.start = Some(duration),
            SystemStopSucceeded { duration } | SystemStopFailed { duration, .. } => system.stop = Some(duration),
            ComponentStartSucceeded { duration } => component().start = Some(duration),
            ComponentStopSucceeded { duration } | ComponentStopFailed { duration, .. } => {
                component().stop = Some(duration)
            }
            ComponentStartFailed { .. } | ComponentFailed { .. } => component().failures += 1,
            ComponentReloaded { .. } => component().reloads += 1,
            ComponentReloadFailed { .. } => {
                system.failed_reloads += 1;
                component().failed_reloads += 1;
            }
            _ => {}
        }
    }
}
