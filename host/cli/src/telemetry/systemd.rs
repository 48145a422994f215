//! systemd's notify protocol. With no `NOTIFY_SOCKET`, none of this does anything.

use cotillion_lifecycle::{Event, EventKind};
use sd_notify::NotifyState;

use crate::output::text::escaped;

fn send(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

pub fn status(text: &str) {
    send(&[NotifyState::Status(&escaped(text))]);
}

pub fn ready(status: &str) {
    send(&[NotifyState::Ready, NotifyState::Status(&escaped(status))]);
}

pub fn reloading() {
    let mut states = vec![NotifyState::Reloading, NotifyState::Status("reloading")];
    states.extend(NotifyState::monotonic_usec_now());
    send(&states);
}

/// A stop that keeps the process is only a status: after `STOPPING=1`, systemd would end it.
pub fn on_event(event: &Event, is_exiting: impl FnOnce() -> bool) {
    match event.kind {
        EventKind::SystemStartInitiated => status("starting"),
        EventKind::SystemReady => ready("ready"),
        EventKind::SystemDraining { .. } => status("draining"),
        EventKind::SystemStopInitiated if is_exiting() => {
            send(&[NotifyState::Stopping, NotifyState::Status("stopping")])
        }
        EventKind::SystemStopInitiated => status("stopping"),
        EventKind::SystemStopSucceeded { .. } => status("stopped"),
        EventKind::SystemStopFailed { .. } => status("the stop failed"),
        _ => {}
    }
}

/// Pings the watchdog for as long as it is polled, whenever `is_healthy` holds.
pub async fn run_watchdog<F: Future<Output = bool>>(is_healthy: impl Fn() -> F) {
    let Some(limit) = sd_notify::watchdog_enabled().filter(|limit| !limit.is_zero()) else { return };
    let mut ticks = tokio::time::interval(limit / 3);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if is_healthy().await {
            send(&[NotifyState::Watchdog]);
        }
    }
}
