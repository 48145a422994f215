//! `wasm = "oci://…"`, against Debian's docker-registry on loopback. oras does the pushing.

mod content;
mod credentials;
mod local_copy;
mod protocol;
mod registry;
