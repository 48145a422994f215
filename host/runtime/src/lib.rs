//! Runs sandboxed WebAssembly components.

pub mod manifest;
