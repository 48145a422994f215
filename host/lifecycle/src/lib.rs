//! Ordered start, reverse stop, health, drain and supervision for long-lived components.
//!
//! A [`System`] starts its [`Component`]s in order, hands each the values of those before it,
//! and stops them in reverse. Comments that cite a rule mean the numbered rules of
//! `docs/lifecycle.md`.
//!
//! ```
//! use cotillion_lifecycle::{Component, System};
//! use tokio::net::TcpListener;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), cotillion_lifecycle::BoxError> {
//! let socket = Component::new("socket")
//!     .start(|_| async { Ok(TcpListener::bind("127.0.0.1:0").await?) });
//! let banner = Component::new("banner")
//!     .start(|context| async move { Ok(context.get::<TcpListener>("socket")?.local_addr()?) })
//!     .stop(|address| async move {
//!         println!("leaving {address}");
//!         Ok(())
//!     });
//!
//! let system = System::builder().step(socket).step(banner).build()?;
//! system.start().await?;
//! system.stop().await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod component;
mod context;
mod driver;
mod engine;
mod error;
mod event;
mod health;
mod hook;
mod listeners;
mod member;
mod native;
mod operation;
#[cfg(unix)]
mod os_signals;
mod pending;
mod policy;
mod scope;
mod signal;
mod system;
mod traffic;
mod tree;
mod wording;

pub use builder::{DefinitionError, Step, SystemBuilder};
pub use component::Component;
pub use context::{Cause, Context};
pub use driver::{Driver, Instance, Value};
pub use error::{BoxError, Error, ErrorKind};
pub use event::{DrainPhase, Event, EventKind, Reason};
pub use health::{
    Check, ComponentState, ComponentStatus, HookReport, Liveness, Readiness, Report, RequestsReport, Status,
    SystemState,
};
pub use hook::{Hook, HookCall, HookKind, Queued};
pub use listeners::{Events, Listener};
pub use operation::{Components, Operation};
pub use pending::{Activity, Pending};
pub use policy::{Backoff, OnFailure, OnStopFailure, Timeouts, defaults};
pub use signal::Signal;
pub use system::System;
pub use traffic::{InFlight, Traffic};
