//! Write async components for `cotillion-host` in Rust, on WASI 0.3.
//!
//! A component is a struct, as in [`cotillion_sdk`]. But the host makes many calls into it at once,
//! so its methods take `&self`, and the tasks that it [spawns](spawn) keep running between calls.
//! There is one thread: keep what changes in a `Cell` or a `RefCell`, and hold no borrow across an `await`.
//!
//! ```no_run
//! use std::cell::Cell;
//! use std::time::Duration;
//!
//! use cotillion_sdk_async::{Callable, Component, Components, Context, Result, sleep};
//!
//! struct Counter(Cell<u64>);
//!
//! impl Component for Counter {
//!     async fn start(_: Components, context: Context) -> Result<Self> {
//!         Ok(Counter(Cell::new(context.config_or("from", 0)?)))
//!     }
//! }
//!
//! impl Callable for Counter {
//!     async fn call(&self, _operation: &str, _payload: Vec<u8>) -> Result<Vec<u8>> {
//!         sleep(Duration::from_secs(1)).await; // Other calls go on meanwhile.
//!         self.0.update(|count| count + 1);
//!         Ok(self.0.get().to_string().into())
//!     }
//! }
//!
//! cotillion_sdk_async::component!(Counter: Callable);
//! ```

#![allow(async_fn_in_trait, reason = "a component has one thread, so no future needs to be `Send`")]

#[doc(hidden)]
pub mod bindings;
mod component;
mod context;
mod handle;
mod hook;
pub mod http;
mod macros;
mod signal;
mod task;

pub use cotillion_sdk::{
    CallError, Detail, Error, Hook, HookKind, InFlight, Next, Reservation, Result, anyhow, bail, describe, ensure,
};
pub use {futures, wasip3, wit_bindgen};

pub use component::{Callable, Component, Worker};
pub use context::Context;
pub use handle::{Components, Handle};
pub use signal::Signal;
pub use task::{Task, sleep, spawn, timeout};
#[doc(hidden)]
pub use {component::Exported, cotillion_sdk::__component};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/async.md")]
struct Guide;
