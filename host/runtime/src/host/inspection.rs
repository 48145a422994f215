//! What a component is, seen from outside.

use serde::Serialize;

use crate::plan::{Kind, needs};
use crate::program::{self, Program};

/// What [`Loader::inspect`](crate::Loader::inspect) finds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Inspection {
    /// The value for its `sha256` key.
    pub sha256: String,
    /// Its size in bytes.
    pub size: u64,
    /// How it would run with no other keys. `None` if it exports nothing that could be used.
    pub kind: Option<Kind>,
    /// Whether it uses WASI 0.3 or async functions.
    pub is_async: bool,
    /// What it provides.
    pub exports: Vec<Interface>,
    /// What it takes from the host.
    pub host_imports: Vec<Interface>,
    /// What it takes from other components.
    pub linked_imports: Vec<Interface>,
    /// The keys that it may need, such as `allow.connect`.
    pub grants: Vec<&'static str>,
}

/// An imported or exported interface.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Interface {
    /// Such as `wasi:cli/run@0.2.0`.
    pub name: String,
    /// The names of its functions.
    pub functions: Vec<String>,
}

impl Inspection {
    pub(super) fn of(program: &Program, is_hosts: impl Fn(&str) -> bool) -> Self {
        let (from_host, linked) = program.imports.iter().partition(|import| is_hosts(import.name.base()));
        let list = |interfaces: Vec<&program::Interface>| {
            let summary = |interface: &program::Interface| Interface {
                name: interface.name.to_string(),
                functions: interface.functions.keys().cloned().collect(),
            };
            interfaces.into_iter().map(summary).collect()
        };
        Self {
            sha256: program.sha256.clone(),
            size: program.size,
            kind: Kind::of(program, None),
            is_async: program.is_async,
            exports: list(program.exports.iter().collect()),
            host_imports: list(from_host),
            linked_imports: list(linked),
            grants: needs(program).flat_map(|need| need.keys).copied().collect(),
        }
    }
}
