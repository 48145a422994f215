//! HTTP, health, drain and network grants, in the real binary.

mod clients;
mod drain;
mod failures;
mod grants;
mod health;
mod hooks;
mod http2;
mod limits;
mod peer;
mod resolver;
mod serving;
mod system;
