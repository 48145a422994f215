//! Serving a component's `wasi:http` handler.

mod body;
mod exchange;
mod handler;
mod pace;
mod port;
mod server;

pub(crate) use pace::{Overrun, Pace};
pub(crate) use port::{Requests, SharedPort};
