//! What the tables beside the components say.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

/// Limits on a start and a stop, each above zero if set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeouts {
    /// For the start.
    pub start: Option<Duration>,
    /// For the stop.
    pub stop: Option<Duration>,
}

/// The `[admin]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Admin {
    /// Where health, status and metrics are served.
    pub listen: Option<SocketAddr>,
    /// The Unix socket for `ctl`.
    pub control: Option<PathBuf>,
    /// Passing probes in a row before the system is ready.
    pub ready_passes: u32,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: None, control: None, ready_passes: 1 }
    }
}

/// The `[shutdown]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shutdown {
    /// Stop, then exit.
    pub exit_on: BTreeSet<Signal>,
    /// Stop, and keep the process. Shares no signal with `exit_on`.
    pub stop_on: BTreeSet<Signal>,
    /// During a shutdown, exit at once.
    pub force_on: BTreeSet<Signal>,
    /// How long to keep serving after turning unready.
    pub flip_window: Duration,
    /// The wait for requests in flight.
    pub drain_timeout: Duration,
    /// For all the drain hooks together, and again for all the shutdown hooks.
    pub hooks_timeout: Duration,
    /// What follows a failed stop before the process exits.
    pub on_stop_failure: OnStopFailure,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self {
            exit_on: [Signal::Term, Signal::Int].into(),
            stop_on: BTreeSet::new(),
            force_on: [Signal::Int].into(),
            flip_window: Duration::ZERO,
            drain_timeout: Duration::from_secs(25),
            hooks_timeout: Duration::from_secs(20),
            on_stop_failure: OnStopFailure::default(),
        }
    }
}

/// A signal that `[shutdown]` may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGTERM`.
    Term,
    /// `SIGINT`.
    Int,
    /// `SIGHUP`, which reloads unless `[shutdown]` names it.
    Hup,
    /// `SIGQUIT`.
    Quit,
    /// `SIGUSR1`.
    Usr1,
    /// `SIGUSR2`.
    Usr2,
}

impl Signal {
    pub(super) const ALL: [Self; 6] = [Self::Term, Self::Int, Self::Hup, Self::Quit, Self::Usr1, Self::Usr2];

    /// Such as `SIGTERM`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Term => "SIGTERM",
            Self::Int => "SIGINT",
            Self::Hup => "SIGHUP",
            Self::Quit => "SIGQUIT",
            Self::Usr1 => "SIGUSR1",
            Self::Usr2 => "SIGUSR2",
        }
    }

    /// Its number on this platform.
    pub fn number(self) -> i32 {
        use rustix::process::Signal as Raw;
        match self {
            Self::Term => Raw::TERM,
            Self::Int => Raw::INT,
            Self::Hup => Raw::HUP,
            Self::Quit => Raw::QUIT,
            Self::Usr1 => Raw::USR1,
            Self::Usr2 => Raw::USR2,
        }
        .as_raw()
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What follows a failed stop before the process exits (rule 10).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnStopFailure {
    /// Kill that component and stop the rest.
    #[default]
    Continue,
    /// Skip the rest.
    Halt,
}

/// The `[engine]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Engine {
    /// Which processors the compiled code is for.
    pub cpu: Cpu,
    /// Bytes of address space reserved for each linear memory; may be 0.
    pub reservation: u64,
}

impl Default for Engine {
    fn default() -> Self {
        Self { cpu: Cpu::default(), reservation: 4 << 30 }
    }
}

/// Which processors the compiled code is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cpu {
    /// This one, with all its features.
    #[default]
    Native,
    /// Any of this architecture.
    Baseline,
}

/// What a manifest takes from outside itself, for those who deploy it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inputs {
    /// Every variable that it names.
    pub variables: BTreeSet<String>,
    /// Those that it names somewhere with no default.
    pub required_variables: BTreeSet<String>,
    /// Those that it names in `config`, `env` or `args`.
    pub secret_variables: BTreeSet<String>,
    /// The files of `{ file = … }` values.
    pub files: BTreeSet<PathBuf>,
}
