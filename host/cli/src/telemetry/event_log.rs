//! Writes each event as a line of the log.

use cotillion_lifecycle::{DrainPhase, Error, Event, EventKind, Reason};
use tracing::{debug, error, info, warn};

use crate::output::text::duration as took;

/// `has_tls` is asked of a listener.
pub fn log_event(event: &Event, has_tls: impl Fn() -> bool) {
    use EventKind::*;
    let component = event.name.as_str();
    match &event.kind {
        SystemStartInitiated => info!(component, "starting the system"),
        SystemStartSucceeded { duration } => info!(component, "the system started in {}", took(*duration)),
        SystemStartFailed { error, .. } => error!(component, "the system failed to start: {error}"),
        SystemStopInitiated => info!(component, "stopping the system"),
        SystemStopSucceeded { duration } => info!(component, "the system stopped in {}", took(*duration)),
        SystemStopFailed { error, .. } => error!(component, "the system failed to stop: {error}"),
        SystemReady => info!(component, "ready"),
        SystemDraining { reason } => info!(component, "draining ({reason})"),

        ComponentStartInitiated => debug!(component, "starting"),
        ComponentStartSucceeded { duration } => info!(component, "started in {}", took(*duration)),
        ComponentStartFailed { duration, error } => {
            error!(component, "failed to start after {}: {}", took(*duration), error.details());
        }
        ComponentStartSkipped { reason: reason @ (Reason::Failure | Reason::Timeout | Reason::Abort) } => {
            info!(component, "not started ({})", reason.as_str());
        }
        ComponentStartAborted { reason, duration } => {
            warn!(component, "its start was aborted after {} ({})", took(*duration), reason.as_str());
        }
        ComponentStopInitiated => debug!(component, "stopping"),
        ComponentStopSucceeded { duration } => info!(component, "stopped in {}", took(*duration)),
        ComponentStopFailed { duration, error } => {
            error!(component, "failed to stop after {}: {}", took(*duration), error.details());
        }
        ComponentStartSkipped { reason } => debug!(component, "start skipped ({})", reason.as_str()),
        ComponentStopSkipped { reason } => debug!(component, "stop skipped ({})", reason.as_str()),

        ComponentFailed { error } => error!(component, "failed: {}", error.details()),
        ComponentRestarted { duration } => info!(component, "restarted in {}", took(*duration)),
        ComponentReloaded { duration } => info!(component, "reloaded in {}", took(*duration)),
        ComponentReloadFailed { error, .. } => error!(component, "failed to reload: {}", error.details()),
        // A set may have thousands as it starts.
        PluginAdded => debug!(component, "added"),
        PluginRemoved => info!(component, "removed"),
        PluginRefused { error } => warn!(component, "refused: {}", error.details()),
        ScheduleFinished { duration, error: None, .. } => info!(component, "ran in {}", took(*duration)),
        ScheduleFinished { duration, error: Some(error), .. } => {
            error!(component, "its run failed after {}: {}", took(*duration), error.details());
        }
        ScheduleSkipped => warn!(component, "skipped a run, as the last is still going on"),
        Listening { address } => info!(component, "listening on http{}://{address}", if has_tls() { "s" } else { "" }),
        HookFinished { kind, hook, ok: true, duration, .. } => {
            info!(component, "{} hook {hook} finished in {}", kind.as_str(), took(*duration));
        }
        HookFinished { kind, hook, error, duration, .. } => {
            let why = error.as_ref().map_or("it timed out".to_owned(), Error::details);
            warn!(component, "{} hook {hook} failed after {}: {why}", kind.as_str(), took(*duration));
        }
        DrainPhaseFinished { phase, duration, timed_out: false } => {
            info!(component, "{} took {}", phase_name(*phase), took(*duration));
        }
        DrainPhaseFinished { phase, duration, timed_out: true } => {
            warn!(component, "{} timed out after {}", phase_name(*phase), took(*duration));
        }
        other => debug!(component, "{other:?}"),
    }
}

/// About how long the line of an event is, if its component can cause that event again and again.
pub fn repeatable_size(event: &Event) -> Option<usize> {
    use EventKind::*;
    match &event.kind {
        ComponentFailed { error }
        | ComponentStartFailed { error, .. }
        | HookFinished { error: Some(error), .. }
        | ScheduleFinished { error: Some(error), .. } => Some(error.details().len()),
        HookFinished { hook, .. } => Some(hook.len()),
        ComponentRestarted { .. } | ScheduleFinished { .. } | ScheduleSkipped => Some(0),
        _ => None,
    }
}

pub fn phase_name(phase: DrainPhase) -> &'static str {
    match phase {
        DrainPhase::DrainHooks => "drain hooks",
        DrainPhase::FlipWindow => "flip window",
        DrainPhase::Requests => "requests in flight",
        DrainPhase::ShutdownHooks => "shutdown hooks",
        _ => "drain",
    }
}
