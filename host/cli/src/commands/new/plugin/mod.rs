//! `new --wit`: the WIT, the stubs and the test of a project for someone else's world.

mod c;
mod go;
mod python;
mod rust;
mod script;
mod sources;
mod test;
mod world;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::template::{Kind, Language};
use world::World;

pub fn files(language: Language, wit: &Path, world: Option<&str>) -> anyhow::Result<BTreeMap<PathBuf, String>> {
    let (mut files, resolve, id) = sources::gather(wit, world)?;
    let world = World::new(&resolve, id)?;
    let stubs = match language {
        Language::Rust => rust::stubs(&world),
        Language::Python => python::stubs(&world),
        Language::Javascript => script::stubs(&world, false),
        Language::Typescript => script::stubs(&world, true),
        Language::C => c::stubs(&world),
        Language::Go => go::stubs(&world)?,
    };
    files.extend([(language.source(Kind::Plugin).into(), stubs), ("test.sh".into(), test::script(&world))]);
    Ok(files)
}

fn join<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

/// As [`join`], unless any item has no form.
fn try_join<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> Option<String>) -> Option<String> {
    Some(items.into_iter().map(show).collect::<Option<Vec<_>>>()?.join(", "))
}

/// Adds `_` to a name that is among a language's keywords.
fn escape(name: String, keywords: &str) -> String {
    if keywords.split_whitespace().any(|it| it == name) { name + "_" } else { name }
}

/// Each line of a function's docs, behind a comment's mark.
fn comment(function: &wit_parser::Function, mark: &str) -> String {
    let lines = function.docs.contents.iter().flat_map(|text| text.lines());
    // In C, a backslash at the end would make the next line part of the comment.
    lines.map(|line| format!("{mark} {line}").trim_end_matches(['\\', ' ']).to_owned() + "\n").collect()
}
