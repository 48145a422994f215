//! Runs sandboxed WebAssembly components.
