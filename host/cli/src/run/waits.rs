//! Saying every few seconds what a load, start or stop is still waiting for.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::{ComponentState, System};
use cotillion_runtime::{Manifest, Progress};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Process, systemd};
use crate::text::{duration, some_of};

const INTERVAL: Duration = Duration::from_secs(3);
/// Anything younger is making progress.
const SLOW: Duration = Duration::from_secs(2);

pub struct Waits {
    /// The first component to name each file, until that file has loaded.
    loading: Mutex<Vec<String>>,
    stirred: Notify,
}

impl Waits {
    pub fn new(manifest: &Manifest) -> Self {
        let mut files = HashSet::new();
        let firsts = manifest.components.values().filter(|it| files.insert(&it.settings.wasm));
        Self { loading: Mutex::new(firsts.map(|it| it.name.clone()).collect()), stirred: Notify::new() }
    }

    pub fn see(&self, progress: Progress<'_>) {
        if let Progress::Compiled { component, .. } = progress {
            self.loading.lock().retain(|name| name != component);
        }
    }

    /// Something has begun that may take long. Without this call, an idle host has no timer.
    pub fn expect_some(&self) {
        self.stirred.notify_one();
    }
}

pub async fn report(process: Arc<Process>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(system) = process.system() else {
            let names = some_of(process.waits.loading.lock().iter());
            say(&format!("{names} to load ({})", duration(process.began.elapsed())));
            continue;
        };
        let pending = system.waiting_for();
        let slow = pending.iter().filter(|wait| wait.elapsed >= SLOW);
        match some_of(slow.map(|wait| format!("{wait} ({})", duration(wait.elapsed)))) {
            waits if !waits.is_empty() => say(&waits),
            _ if !pending.is_empty() || is_restarting(system) => {}
            _ => process.waits.stirred.notified().await,
        }
    }
}

/// No event marks the end of a backoff.
fn is_restarting(system: &System) -> bool {
    system.status().components.iter().any(|component| component.state == ComponentState::Restarting)
}

fn say(what: &str) {
    let message = format!("still waiting for {what}");
    tracing::info!("{message}");
    systemd::status(&message);
}
