mod diagnostics;
mod grants;
mod properties;
mod reloads;
mod routes;
mod sets;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::*;

fn reader() -> Reader {
    Reader::new().variables([("URL", "postgres://app:hunter2@db"), ("N", "4"), ("EMPTY", "")])
}

fn parse(text: &str) -> Manifest {
    reader().parse(text, "/srv/orders").unwrap_or_else(|error| panic!("{error}"))
}

fn refusal(text: &str) -> String {
    reader().parse(text, "/srv/orders").expect_err(text).to_string()
}

/// The settings of a component with these lines.
fn settings(lines: &str) -> Settings {
    parse(&format!("[components.a]\nwasm = 'a.wasm'\n{lines}")).components["a"].settings.clone()
}

fn tables(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    names.into_iter().map(|name| format!("[components.{name}]\nwasm = 'x.wasm'\n")).collect()
}
