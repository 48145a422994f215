//! Reads a `system.toml` into checked settings, and keeps its text for later diagnostics.
//!
//! ```
//! use cotillion_manifest::Manifest;
//!
//! let manifest = Manifest::parse("components.api = { wasm = 'api.wasm', instances = 4 }", "/srv/orders")?;
//! assert_eq!(manifest.components["api"].settings.instances, Some(4));
//! # Ok::<(), cotillion_manifest::Diagnostic>(())
//! ```

mod diagnostic;
mod env_file;
mod grant;
mod manifest;
mod member;
mod parse;
mod reader;
mod schema;
mod settings;
mod shape;
mod source;
#[cfg(test)]
mod tests;

pub use diagnostic::{Diagnostic, nearest};
pub use grant::{HostPattern, NetGrant, OriginGrant, PatternError, Scheme};
pub use manifest::{Component, Destination, Manifest, MemberName};
pub use member::{MAX_MEMBER_SETTINGS, Member};
pub use parse::{Inputs, Secret};
pub use reader::Reader;
pub use schema::json_schema;
pub use settings::allow::{Allow, Folder};
pub use settings::component::{
    Build, Limits, Link, OnFailure, Recycle, Reload, Restart, Run, Settings, Share, Tls, Wasm,
};
pub use settings::listener::{Certificate, Listener, Route};
pub use settings::order::Order;
pub use settings::routing::{Pattern, Router};
pub use settings::schedule::Schedule;
pub use settings::set::{Set, SetLimits};
pub use settings::signal::Signal;
pub use settings::system::{Admin, Cpu, Engine, OnStopFailure, Shutdown, Timeouts};
