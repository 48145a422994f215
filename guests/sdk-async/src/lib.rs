//! Write async components for `cotillion-host` in Rust, on WASI 0.3.
