//! What a `[components.NAME]` table says.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::order::Position;
use super::{NetGrant, OriginGrant, Timeouts};

/// A component and its place in the system.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Component {
    /// The name of its table.
    pub name: String,
    /// It has a grant, or names a guarded component in `uses`. Only those that name it can reach it.
    pub guarded: bool,
    /// Its keys.
    pub settings: Settings,
    pub(super) position: Position,
}

/// A component's keys, with defaults filled in. Equality ignores where and how they were written.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// `wasm`.
    pub wasm: Wasm,
    /// `sha256`, as 64 lower-case hexadecimal digits.
    pub sha256: Option<String>,
    /// `timeouts`.
    pub timeouts: Timeouts,
    /// `abortable`; `None` leaves the answer to the guest.
    pub abortable: Option<bool>,
    /// `abort-grace`.
    pub abort_grace: Duration,
    /// `config`.
    pub config: BTreeMap<String, Secret>,
    /// `env`.
    pub env: BTreeMap<String, Secret>,
    /// `args`, without the program's name.
    pub args: Vec<Secret>,
    /// `uses`; `None` stands for every earlier component that is not guarded.
    pub uses: Option<BTreeSet<String>>,
    /// `links`: an interface, with or without its version, and the component that provides it.
    pub links: BTreeMap<String, String>,
    /// `instances`, at least 1 if set.
    pub instances: Option<u32>,
    /// `listen`.
    pub listen: Option<SocketAddr>,
    /// `run`.
    pub run: Option<Run>,
    /// `on-failure`.
    pub on_failure: OnFailure,
    /// `restart`.
    pub restart: Restart,
    /// `reload`.
    pub reload: Reload,
    /// `critical`.
    pub critical: bool,
    /// `allow`.
    pub allow: Allow,
    /// `limits`.
    pub limits: Limits,
    /// `tls`.
    pub tls: Tls,
}

impl Settings {
    pub(super) fn new(wasm: Wasm) -> Self {
        Self {
            wasm,
            sha256: None,
            timeouts: Timeouts::default(),
            abortable: None,
            abort_grace: Duration::from_millis(500),
            config: BTreeMap::new(),
            env: BTreeMap::new(),
            args: Vec::new(),
            uses: None,
            links: BTreeMap::new(),
            instances: None,
            listen: None,
            run: None,
            on_failure: OnFailure::default(),
            restart: Restart::default(),
            reload: Reload::default(),
            critical: true,
            allow: Allow::default(),
            limits: Limits::default(),
            tls: Tls::default(),
        }
    }
}

/// Where a component's code is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wasm {
    /// A `.wasm` or `.wat` file, which has not been opened yet.
    File(PathBuf),
    /// A reference such as `registry/name:tag`, without the `oci://`.
    Oci(String),
}

impl fmt::Display for Wasm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Oci(reference) => write!(f, "oci://{reference}"),
        }
    }
}

/// A value of `config`, `env` or `args`. It cannot be printed by accident.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret(pub(super) String);

impl Secret {
    /// The value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// How a `wasi:cli/run` command takes part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Run {
    /// Its run is its start.
    #[default]
    Once,
    /// It runs until its stop kills it.
    Background,
}

/// What follows a failure after the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// Replace the instance.
    #[default]
    Restart,
    /// Also restart whatever depends on it.
    RestartDependents,
    /// Restart everything.
    RestartSystem,
    /// Stop, and exit with status 1.
    Exit,
    /// Report it and nothing more.
    Ignore,
}

/// The pace of restarts, and when to give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restart {
    /// The first delay.
    pub backoff: Duration,
    /// The longest delay, never less than `backoff`.
    pub max_backoff: Duration,
    /// Give up after this many restarts.
    pub limit: Option<u32>,
    /// Count only restarts this recent. Set only with `limit`.
    pub within: Option<Duration>,
}

impl Default for Restart {
    fn default() -> Self {
        Self { backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(30), limit: None, within: None }
    }
}

/// How a new version takes over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reload {
    /// It starts while the old one serves.
    #[default]
    Overlap,
    /// The old one stops first.
    StopFirst,
}

/// A component's grants.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Allow {
    /// Where it may connect or send.
    pub connect: Vec<NetGrant>,
    /// Where it may bind.
    pub bind: Vec<NetGrant>,
    /// Origins for outgoing `wasi:http`.
    pub http: Vec<OriginGrant>,
    /// Folders that it may read.
    pub read: Vec<Folder>,
    /// Folders that it may read and write.
    pub write: Vec<Folder>,
}

impl Allow {
    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A folder of the host, as a guest sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Folder {
    /// The guest's name for it.
    pub guest: String,
    /// Absolute, but not yet known to exist, and with symbolic links unresolved.
    pub host: PathBuf,
}

/// What one instance may take. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Over all its memories and tables.
    pub memory: u64,
    /// Its time on one call.
    pub call: Duration,
    /// Callers waiting for an instance; may be 0.
    pub queue: u32,
    /// Resources that it holds.
    pub handles: u32,
    /// Data passed in one call.
    pub message: u64,
    /// Output a second; may be 0.
    pub log_rate: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            call: Duration::from_secs(30),
            queue: 1024,
            handles: 10_000,
            message: 16 << 20,
            log_rate: 1 << 20,
        }
    }
}

/// Trust for `allow.http` and `wasi:tls`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tls {
    /// A PEM file of certificate authorities, not yet opened.
    pub ca: Option<PathBuf>,
}
