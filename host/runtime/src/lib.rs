//! Runs sandboxed WebAssembly components under [`cotillion_lifecycle`].
//!
//! A [`Manifest`] is a parsed `system.toml`. A [`Loader`] compiles, checks and links it into a
//! [`Plan`], and a [`Host`] runs that.
//!
//! ```no_run
//! use cotillion_runtime::{Host, Loader, Manifest};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let plan = Loader::new().load(Manifest::load("system.toml")?).await?;
//! let host = Host::new(plan);
//! host.system().start().await?;
//! host.system().stop().await?;
//! # Ok(())
//! # }
//! ```
//!
//! To mix Wasm and native components, put [`Plan::steps`] in a system of your own. They call each
//! other through [`Handle`]s.
//!
//! Logs are `tracing` events with a `component` field. Guests' own output has the target `guest`,
//! and the fields `instance` and `stream`.

mod api;
mod cache;
mod call;
mod driver;
mod engine;
mod host;
mod http;
mod inspection;
mod instance;
mod loader;
mod oci;
mod plan;
mod pool;
mod program;
mod reload;
mod sandbox;
mod source;
mod stats;
mod ticker;
mod trace;
mod unfit;
mod value;
mod version;

pub use call::{CallError, Handle};
pub use cotillion_manifest as manifest;
pub use host::Host;
pub use inspection::{Inspection, Interface};
pub use loader::{Loader, Progress};
pub use manifest::{Diagnostic, Manifest};
pub use plan::{Kind, Link, Plan, Planned};
pub use reload::{ReloadError, Reloaded};
pub use stats::{Latencies, Stats};

/// The largest component that is read from a file or a registry.
const MAX_COMPONENT_BYTES: u64 = 512 << 20;
