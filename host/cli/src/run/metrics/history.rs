//! The figures that only events tell.

use std::collections::HashMap;
use std::time::Duration;

use cotillion_lifecycle::{Event, EventKind};
use parking_lot::Mutex;

#[derive(Default)]
pub struct History(Mutex<Figures>);

#[derive(Clone, Default)]
pub(super) struct Figures {
    pub system: Record,
    pub components: HashMap<String, Record>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    pub start: Option<Duration>,
    pub stop: Option<Duration>,
    pub failures: u64,
    pub reloads: u64,
    pub failed_reloads: u64,
}

impl History {
    pub fn see(&self, event: &Event) {
        use EventKind::*;
        let Figures { system, components } = &mut *self.0.lock();
        let entry = components.entry(event.name.clone());
        let component = || entry.or_default();
        match event.kind {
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

    pub(super) fn figures(&self) -> Figures {
        self.0.lock().clone()
    }
}
