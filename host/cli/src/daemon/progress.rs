//! Reports every few seconds what a load, start or stop is still waiting for.

use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::{ComponentState, System};

use super::process::Process;
use crate::output::text::{duration, short_list};
use crate::telemetry::systemd;

const INTERVAL: Duration = Duration::from_secs(3);
/// A wait is reported only once it has lasted this long.
const SLOW: Duration = Duration::from_secs(2);

pub async fn report(process: Arc<Process>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(system) = process.system() else {
            let names = short_list(process.loading.lock().iter());
            still_waiting(&format!("{names} to load ({})", duration(process.began.elapsed())));
            continue;
        };
        let pending = system.waiting_for();
        let slow = pending.iter().filter(|wait| wait.elapsed >= SLOW);
        match short_list(slow.map(|wait| format!("{wait} ({})", duration(wait.elapsed)))) {
            waits if !waits.is_empty() => still_waiting(&waits),
            _ if !pending.is_empty() || is_restarting(system) => {}
            _ => process.activity.notified().await,
        }
    }
}

/// No event marks the end of a backoff.
fn is_restarting(system: &System) -> bool {
    system.status().components.iter().any(|component| component.state == ComponentState::Restarting)
}

fn still_waiting(what: &str) {
    let message = format!("still waiting for {what}");
    tracing::info!("{message}");
    systemd::status(&message);
}
