//! Reads someone else's WIT, and lays it out as a project's dependencies.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use wit_parser::{Resolve, SourceMap, UnresolvedPackageGroup, WorldId};

use crate::commands::wit;

type Files = BTreeMap<PathBuf, String>;

/// Returns the project's `wit` folder, and the world in it that includes the one asked for.
pub fn gather(path: &Path, world: Option<&str>) -> anyhow::Result<(Files, Resolve, WorldId)> {
    let (mut files, mut groups) = (Files::new(), Vec::new());
    let theirs = read(path, &mut files)?;
    for dependency in entries(&path.join("deps")).unwrap_or_default().iter().filter(|it| it.is_dir() || is_wit(it)) {
        groups.push(read(dependency, &mut files)?);
    }
    // What it names of the host's own need not come with it.
    while let Some(text) = missing(&theirs, &groups).find_map(|name| wit::package(&name)) {
        groups.push(add([("package.wit".into(), text.to_owned())], &mut files)?);
    }

    let mut resolve = Resolve::new();
    let package = resolve.push_groups(theirs, groups).map_err(|it| anyhow!(resolve.render_error(&it.into())))?;
    let world = &resolve.worlds[resolve.select_world(&[package], world)?];
    let included = resolve.id_of_name(world.package.unwrap_or(package), &world.name);
    let is_taken = resolve.packages.iter().any(|(_, it)| it.name.namespace == "local" && it.name.name == "app");
    let text = format!(
        "package local:{};\n\nworld app {{\n    include {};\n}}\n",
        if is_taken { "plugin" } else { "app" },
        escaped(&included)
    );
    let own = resolve.push_source("wit/world.wit", &text)?;
    files.insert("wit/world.wit".into(), text);
    let id = resolve.select_world(&[own], None)?;
    Ok((files, resolve, id))
}

/// A name that is a keyword takes a `%`.
fn escaped(path: &str) -> String {
    let is_keyword = |word: &str| UnresolvedPackageGroup::parse("", &format!("package a:{word};")).is_err();
    let (names, version) = path.split_at(path.find('@').unwrap_or(path.len()));
    let words = names.split_inclusive([':', '/']);
    let mark = |word: &str| if is_keyword(word.trim_end_matches([':', '/'])) { "%" } else { "" };
    words.map(|word| format!("{}{word}", mark(word))).collect::<String>() + version
}

/// The packages that these name and do not define.
fn missing(theirs: &UnresolvedPackageGroup, others: &[UnresolvedPackageGroup]) -> impl Iterator<Item = String> + use<> {
    let all = others.iter().chain([theirs]).flat_map(|group| group.nested.iter().chain([&group.main]));
    let named = all.clone().flat_map(|package| package.foreign_deps.keys());
    named
        .filter(|name| all.clone().all(|it| it.name != **name))
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .into_iter()
}

fn is_wit(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "wit") && path.file_name().is_none_or(|it| it.as_encoded_bytes()[0] != b'.')
}

fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Reads the package in a file or a folder.
fn read(path: &Path, files: &mut Files) -> anyhow::Result<UnresolvedPackageGroup> {
    let paths = match entries(path) {
        Ok(entries) => entries.into_iter().filter(|it| is_wit(it)).collect(),
        Err(_) => vec![path.to_owned()],
    };
    ensure!(!paths.is_empty(), "{} has no .wit file in it", path.display());
    let text = |path: PathBuf| {
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok((path, text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
    };
    add(paths.into_iter().map(text).collect::<anyhow::Result<Vec<_>>>()?, files)
}

fn add(
    sources: impl IntoIterator<Item = (PathBuf, String)>,
    files: &mut Files,
) -> anyhow::Result<UnresolvedPackageGroup> {
    let (sources, mut map) = (Vec::from_iter(sources), SourceMap::new());
    sources.iter().for_each(|(path, text)| map.push(path, text));
    let group = map.parse().map_err(|(map, error)| anyhow!(error.render(&map)))?;
    let folder = Path::new("wit/deps").join(group.main.name.to_string().replace([':', '@'], "-"));
    for (path, text) in sources {
        files.insert(folder.join(path.file_name().unwrap_or_default()).with_extension("wit"), text);
    }
    Ok(group)
}
