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
//! To give guests interfaces of your own, add an [`Extension`] or a [`Provider`] to the loader.
//! To mix Wasm and native components, put [`Plan::steps`] in a system of your own. They call each
//! other through [`Handle`]s.
//!
//! Logs are `tracing` events with a `component` field. Guests' own output has the target `guest`,
//! and the fields `instance` and `stream`.

#![cfg_attr(
    not(all(feature = "keyvalue", feature = "postgres", feature = "redis")),
    allow(dead_code, unused_imports, reason = "the built-in stores share their parts")
)]

// Each module imports only those above it.
mod body;
mod error;
mod telemetry;

mod net;
mod program;
mod value;

mod plan;

mod instance;

mod component;

mod sets;

mod link;

mod extensions;

mod triggers;

mod host;

pub use component::CallError;
pub use cotillion_manifest as manifest;
pub use error::LoadError;
pub use host::{Host, Inspection, Interface, Loader, Plan, Progress, ReloadError, Reloaded, Reloading, shutdown_time};
pub use instance::{ComponentInfo, Definer, Ending, Extension, ExtensionState, InstanceInfo, MOST_AT_ONCE, StoreData};
pub use link::{Handle, Provider};
pub use manifest::{Diagnostic, Manifest};
pub use plan::{Kind, Link, Planned};
pub use program::compile_for_parent;
pub use sets::{Accepted, Change, Plugin, PluginError, PluginSet, PluginState, Usage};
pub use telemetry::{Busy, Latencies, Stats};
/// The version that extensions and providers must use.
pub use wasmtime;
