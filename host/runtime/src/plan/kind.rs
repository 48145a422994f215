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
    /// It only exports functions for others to call.
    Library,
}

impl Kind {
    /// `None` if nothing that it exports could be used.
    pub(crate) fn of(program: &Program, settings: Option<&Settings>) -> Option<Self> {
        let known = &program.known;
        Some(match settings.and_then(|settings| settings.run) {
            Some(Run::Once) => Self::Command,
            Some(Run::Background) => Self::BackgroundCommand,
            None if known.lifecycle.is_some() => Self::Service,
            None if known.handler.is_some() && settings.is_some_and(|it| it.instances.is_some()) => Self::WarmHandler,
            None if known.handler.is_some() => Self::Handler,
            None if known.run.is_some() => Self::Command,
            None if !program.functions.is_empty() => Self::Library,
            None => return None,
        })
    }

    /// Whether it keeps instances that other components can call.
    pub(crate) fn takes_calls(self) -> bool {
        matches!(self, Self::Service | Self::WarmHandler | Self::Library)
    }
}
