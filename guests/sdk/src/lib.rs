//! Write components for `cotillion-host` in Rust.
//!
//! A component is a struct. [`Component::start`] makes it, and the host then calls it, one call
//! at a time, through whichever of [`Callable`], [`Worker`], [hooks](Context::register) and
//! [`http::Handler`] its [`component!`] line names.
//!
//! ```no_run
//! use cotillion_sdk::{Callable, Component, Components, Context, Result};
//!
//! struct Counter(u64);
//!
//! impl Component for Counter {
//!     fn start(_: Components, context: Context) -> Result<Self> {
//!         Ok(Counter(context.config_or("from", 0)?))
//!     }
//! }
//!
//! impl Callable for Counter {
//!     fn call(&mut self, _operation: &str, _payload: Vec<u8>) -> Result<Vec<u8>> {
//!         self.0 += 1;
//!         Ok(self.0.to_string().into())
//!     }
//! }
//!
//! cotillion_sdk::component!(Counter: Callable);
//! ```

#[doc(hidden)]
pub mod bindings;
mod component;
mod context;
mod handle;
mod hook;
pub mod http;
mod macros;
mod signal;

pub use anyhow::{self, Error, Result, bail, ensure};
pub use {wasip2, wit_bindgen};

pub use component::{Callable, Component, Next, Worker};
pub use context::{Context, InFlight, Reservation};
pub use handle::{CallError, Components, Handle};
pub use hook::{Detail, Hook, HookKind};
pub use signal::Signal;
// The macros and `cotillion-sdk-async` need these, but they are not public API. Nor is anything else that is hidden.
#[doc(hidden)]
pub use {component::Exported, hook::callback, signal::millis};

/// An error and its causes on one line, for a WIT function whose error is a `string`.
pub fn describe(error: impl Into<Error>) -> String {
    format!("{:#}", error.into())
}
