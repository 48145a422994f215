//! The signal keys of `[shutdown]`, and SIGHUP.

use anyhow::Context;
use cotillion_lifecycle::System;
use cotillion_runtime::manifest::{Shutdown, Signal};
use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tracing::info;

pub struct Signals {
    settings: Shutdown,
    received: SelectAll<BoxStream<'static, Signal>>,
    /// The latest stop that a `stop-on` signal began.
    stop: Option<JoinHandle<()>>,
}

impl Signals {
    /// Handles SIGHUP and the signals that `settings` names. Any other keeps its usual effect.
    pub fn install(settings: &Shutdown) -> anyhow::Result<Self> {
        let mut handled = &(&settings.exit_on | &settings.stop_on) | &settings.force_on;
        handled.insert(Signal::Hup);
        let mut received = SelectAll::new();
        for name in handled {
            let mut source =
                signal(SignalKind::from_raw(name.number())).with_context(|| format!("cannot handle {name}"))?;
            received.push(stream::poll_fn(move |cx| source.poll_recv(cx)).map(move |()| name).boxed());
        }
        Ok(Self { settings: settings.clone(), received, stop: None })
    }

    /// Handles signals while the system loads, and returns on one that ends the process.
    pub async fn until_exit(&mut self, reload: &Notify) {
        while let Some(signal) = self.received.next().await {
            if self.settings.exit_on.contains(&signal) {
                return info!("{signal}: exiting before anything has started");
            } else if self.settings.stop_on.contains(&signal) {
                info!("{signal}: the system will not be started");
                self.stop = Some(tokio::spawn(async {}));
            } else if signal == Signal::Hup {
                reload.notify_one();
            }
        }
    }

    /// Whether a `stop-on` signal has come.
    pub fn asked_to_stop(&self) -> bool {
        self.stop.is_some()
    }

    /// Acts on each signal for as long as it is polled.
    pub async fn dispatch(&mut self, system: &System, reload: &Notify) {
        while let Some(signal) = self.received.next().await {
            let Shutdown { exit_on, stop_on, force_on, .. } = &self.settings;
            let is_stopping = system.is_exiting() || self.stop.as_ref().is_some_and(|stop| !stop.is_finished());
            if is_stopping && force_on.contains(&signal) {
                system.force_exit();
            } else if system.is_exiting() {
                info!("{signal}: already shutting down");
            } else if exit_on.contains(&signal) {
                let hint = if force_on.contains(&signal) { "; send it again to exit at once" } else { "" };
                info!("{signal}: shutting down{hint}");
                system.exit(signal.name());
            } else if stop_on.contains(&signal) {
                info!("{signal}: stopping, and keeping the process");
                let stop = system.stop_because(signal.name());
                self.stop = Some(tokio::spawn(async { drop(stop.await) }));
            } else if signal == Signal::Hup {
                reload.notify_one();
            } else {
                info!("{signal}: ignored, since it is in neither `exit-on` nor `stop-on`");
            }
        }
    }
}
