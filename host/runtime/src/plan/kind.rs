//! The ways in which a component can take part.

use serde::Serialize;

use crate::manifest::{Run, Settings};
use crate::program::Program;

/// What the host does with a component, going by its exports and its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// It exports `lifecycle`, so it has a start and a stop.
    Service,
    /// A stock `wasi:http` handler, with a fresh instance for each request.
    Handler,
    /// A stock `wasi:http` handler with `instances`, which are kept between requests.
    WarmHandler,
    /// A `wasi:cli/run` command whose run is its start.
    Command,
    /// A `wasi:cli/run` command that runs until its stop kills it.
    BackgroundCommand,
    /// A `wasi:cli/run` command with a `schedule`, and a fresh instance for each run.
    ScheduledCommand,
    /// It only exports functions for others to call.
    Library,
    /// A native [provider](crate::Provider).
    Native,
    /// A plugin set, whose members take its calls.
    Set,
}

// The interfaces that the host itself calls, each in every form that a guest may export, the preferred one first.
pub(crate) const LIFECYCLE: &[&str] =
    &["cotillion:lifecycle/lifecycle@0.1.0", "cotillion:lifecycle-async/lifecycle@0.1.0"];
pub(crate) const CALLABLE: &[&str] =
    &["cotillion:lifecycle/callable@0.1.0", "cotillion:lifecycle-async/callable@0.1.0"];
pub(crate) const WORKER: &[&str] = &["cotillion:lifecycle/worker@0.1.0", "cotillion:lifecycle-async/worker@0.1.0"];
pub(crate) const HOOKS: &[&str] = &["cotillion:lifecycle/hooks@0.1.0", "cotillion:lifecycle-async/hooks@0.1.0"];
pub(crate) const HANDLER: &[&str] = &["wasi:http/handler@0.3.0", "wasi:http/incoming-handler@0.2.0"];
pub(crate) const RUN: &[&str] = &["wasi:cli/run@0.3.0", "wasi:cli/run@0.2.0"];

/// The bindings of script guests import this.
pub(crate) const OUTCOME: &str = "cotillion:call/outcome";

impl Kind {
    /// `None` if nothing that it exports could be used.
    pub(crate) fn of(program: &Program, settings: Option<&Settings>) -> Option<Self> {
        Some(match settings.and_then(|settings| settings.run) {
            _ if settings.is_some_and(|it| it.schedule.is_some()) => Self::ScheduledCommand,
            Some(Run::Once) => Self::Command,
            Some(Run::Background) => Self::BackgroundCommand,
            None if program.exports_any(LIFECYCLE) => Self::Service,
            None if program.exports_any(HANDLER) && settings.is_some_and(|it| it.instances.is_some()) => {
                Self::WarmHandler
            }
            None if program.exports_any(HANDLER) => Self::Handler,
            None if program.exports_any(RUN) => Self::Command,
            None if program.exports.iter().any(|interface| !interface.functions.is_empty()) => Self::Library,
            None => return None,
        })
    }

    /// Whether it keeps instances that other components can call.
    pub(crate) fn takes_calls(self) -> bool {
        matches!(self, Self::Service | Self::WarmHandler | Self::Library | Self::Native | Self::Set)
    }

    pub(crate) fn is_per_request(self) -> bool {
        matches!(self, Self::Handler | Self::ScheduledCommand)
    }

    /// Whether its instance ends with its one call.
    pub(crate) fn is_command(self) -> bool {
        matches!(self, Self::Command | Self::BackgroundCommand)
    }
}
