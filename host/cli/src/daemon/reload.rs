//! A reload, whether `ctl`, SIGHUP or `--watch` asks for it.

use std::sync::Arc;
use std::time::Instant;

use cotillion_lifecycle::{Error, ErrorKind, Event, EventKind, SystemState};
use cotillion_runtime::{Diagnostic, ReloadError, Reloaded, Reloading};
use tracing::{Level, info};

use super::dev::Builder;
use super::process::Process;
use crate::output::text::short_list;
use crate::telemetry::systemd;

/// Reloads on each SIGHUP or change. Those that come during a start or a reload make one more, after it.
///
/// Returns only in `dev`, at a change that finds no running system to reload.
pub async fn on_request(process: &Arc<Process>, mut builder: Option<Builder>) {
    let Some(host) = process.host() else { return std::future::pending().await };
    _ = host.system().warmed().await;
    loop {
        match &process.watcher {
            Some(watcher) => tokio::select! {
                () = watcher.changed() => {}
                () = process.reload_requested.notified() => {}
            },
            None => process.reload_requested.notified().await,
        }
        if builder.is_some() && host.system().state() == SystemState::Stopped {
            return;
        }
        if let Some(builder) = &mut builder
            && !builder.catch_up(process).await
        {
            info!("the last good version stays; waiting for a change");
            continue;
        }
        let (turn, process) = (host.next_reload(None).await, process.clone());
        // The outcome is in the log. The next reload need not wait for this one's old versions to drain.
        tokio::spawn(async move { reload(&process, turn).await });
    }
}

/// Returns a summary of what changed, or the reason why nothing did.
pub async fn reload(process: &Process, turn: Reloading) -> Result<String, String> {
    let host = &turn.host().clone();
    // `READY=1` ends a reload, and must not come before the first start has ended.
    let is_up = host.system().state() == SystemState::Ready;
    if is_up {
        systemd::reloading();
    }
    info!("reloading");
    process.activity.notify_one();
    let outcome = attempt(process, turn).await;
    process.log.clear_activities();
    if is_up && !host.system().is_exiting() {
        systemd::ready(if outcome.is_ok() { "ready" } else { "ready; the last reload failed" });
    }
    match outcome {
        Ok(reloaded) => {
            *process.reload_failure.lock() = None;
            Ok(summary(&reloaded)).inspect(|summary| info!("{summary}"))
        }
        Err(ReloadError::Refused(diagnostic)) => {
            process.log.diagnostic(Level::ERROR, &diagnostic);
            let culprit = diagnostic.component().map(|name| format!("; see the component {name}")).unwrap_or_default();
            Err(format!("the reload was refused, and nothing has changed{culprit}\n{diagnostic}"))
        }
        Err(ReloadError::Failed(error)) => {
            // The error is the component's own text, and only the event says whose.
            let is_it = |event: &Event| matches!(&event.kind, EventKind::ComponentReloadFailed { error: its, .. } if its.message() == error.message());
            let event =
                process.reload_failure.lock().clone().filter(is_it).filter(|_| error.kind() != ErrorKind::Abort);
            let culprit = event.map(|event| format!(" (the component {})", event.name)).unwrap_or_default();
            tracing::error!("the reload failed: {error}{culprit}");
            Err(format!("the reload failed: {}{culprit}", error.details()))
        }
        Err(other) => Err(other.to_string()),
    }
}

async fn attempt(process: &Process, turn: Reloading) -> Result<Reloaded, ReloadError> {
    let (began, host) = (Instant::now(), turn.host());
    let refuse = |diagnostic: Diagnostic| {
        let error = Error::new(ErrorKind::Host, diagnostic.message());
        let kind = EventKind::ComponentReloadFailed { duration: began.elapsed(), error };
        host.system().emit(Event::new(diagnostic.component().unwrap_or(&process.name), kind));
        ReloadError::Refused(diagnostic)
    };
    let manifest = tokio::task::block_in_place(|| process.args.manifest()).map_err(refuse)?;
    if manifest.components.is_empty() && host.plan().components().len() > 0 {
        let error = Diagnostic::new("the manifest has no components, so this reload would remove them all");
        return Err(refuse(error.help("if the file is complete, use `ctl stop`, or start a new process")));
    }
    process.watcher.iter().for_each(|watcher| watcher.add(&manifest));
    turn.begin(manifest).await
}

fn summary(reloaded: &Reloaded) -> String {
    let changes = [("added", &reloaded.added), ("reloaded", &reloaded.replaced), ("removed", &reloaded.removed)];
    let parts = changes.iter().filter(|(_, names)| !names.is_empty());
    match parts.map(|(verb, names)| format!("{verb} {}", short_list(*names))).collect::<Vec<_>>() {
        parts if parts.is_empty() => "nothing has changed".to_owned(),
        parts => parts.join("; "),
    }
}
