//! Tests of the real binary.

mod gallery;
mod misbehaviour;
mod soak;
