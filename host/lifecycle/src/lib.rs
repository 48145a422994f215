//! Ordered start, reverse stop, health, drain and supervision for long-lived components.
//!
//! A [`System`] starts its [`Component`]s in order, hands each the values of those before it,
//! and stops them in reverse.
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

mod machine;
mod model;
mod order;
pub mod pool;
mod system;

pub use machine::{Cause, Dependency, ShutdownTime};
pub use model::error::{BoxError, Error, ErrorKind};
pub use model::event::{DrainPhase, Event, EventKind, Reason};
pub use model::health::{
    Check, ComponentState, ComponentStatus, HookReport, Liveness, Readiness, Report, RequestsReport, Status,
    SystemState,
};
pub use model::hook::{Hook, HookCall, HookKind, Queued};
pub use model::pending::{Activity, Pending};
pub use model::policy::{Backoff, OnFailure, OnStopFailure, Timeouts, defaults};
pub use model::signal::Signal;
pub use system::{
    Component, Components, Context, DefinitionError, Driver, Events, InFlight, Instance, Listener, Operation, Step,
    System, SystemBuilder, Traffic, Value,
};
