//! An imported or exported interface, and its name.

use std::fmt;

use indexmap::IndexMap;
use semver::Version;
use wasmparser::{Parser, Payload};
use wasmtime::Engine;
use wasmtime::component::ResourceType;
use wasmtime::component::types::{ComponentExtern, ComponentFunc, ComponentItem};

#[derive(Clone)]
pub(crate) struct Interface {
    pub name: Name,
    pub functions: IndexMap<String, ComponentFunc>,
    pub resources: IndexMap<String, ResourceType>,
}

impl Interface {
    /// The interfaces among a component's imports or exports. Functions outside any are in one with an empty name.
    pub(super) fn all<'a>(engine: &Engine, items: impl Iterator<Item = (&'a str, ComponentExtern<'a>)>) -> Vec<Self> {
        let (mut interfaces, mut loose) = (Vec::new(), Self::empty(""));
        for (name, item) in items {
            if let ComponentItem::ComponentFunc(ty) = &item.ty {
                loose.functions.insert(name.to_owned(), ty.clone());
            }
            let ComponentItem::ComponentInstance(instance) = item.ty else { continue };
            let interface = interfaces.push_mut(Self::empty(name));
            for (name, member) in instance.exports(engine) {
                match member.ty {
                    ComponentItem::ComponentFunc(ty) => _ = interface.functions.insert(name.to_owned(), ty),
                    ComponentItem::Resource(ty) => _ = interface.resources.insert(name.to_owned(), ty),
                    _ => {}
                }
            }
        }
        interfaces.extend(Some(loose).filter(|it| !it.functions.is_empty()));
        interfaces
    }

    pub fn empty(name: &str) -> Self {
        Self { name: name.into(), functions: IndexMap::new(), resources: IndexMap::new() }
    }
}

/// Such as `acme:db/sql@1.2.0`.
#[derive(Clone, PartialEq)]
pub(crate) struct Name(String);

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without the version.
    pub fn base(&self) -> &str {
        Self::base_of(&self.0)
    }

    pub fn base_of(name: &str) -> &str {
        name.split_once('@').map_or(name, |(base, _)| base)
    }

    /// Whether a key of `links` means it.
    pub fn is_called(&self, key: &str) -> bool {
        key == self.0 || key == self.base()
    }

    /// The same major version, or for 0.x the same minor. Any other kind of version matches only itself.
    pub fn is_compatible(&self, other: &Self) -> bool {
        self == other || self.base() == other.base() && self.track().is_some_and(|track| Some(track) == other.track())
    }

    /// Whether an entry of a set's `exports` or `imports` means it. That has no version, or all or the start of one.
    pub fn fits(&self, pattern: &str) -> bool {
        let is_start = || self.0.strip_prefix(pattern).is_some_and(|rest| rest.starts_with('.'));
        self.is_called(pattern) || is_start() || self.is_compatible(&pattern.into())
    }

    /// The place of the export that would serve this import. One component may export two versions of a track.
    pub fn best_match(&self, exports: &[Interface]) -> Option<usize> {
        exports
            .iter()
            .position(|it| it.name == *self)
            .or_else(|| exports.iter().position(|it| it.name.is_compatible(self)))
    }

    fn track(&self) -> Option<(u64, u64)> {
        match Version::parse(self.0.split_once('@')?.1).ok().filter(|version| version.pre.is_empty())? {
            Version { major: 0, minor: 0, .. } => None,
            Version { major: 0, minor, .. } => Some((0, minor)),
            Version { major, .. } => Some((major, 0)),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "(its world)" } else { &self.0 })
    }
}

/// The names of a component's exports, without compiling it. Returns `None` unless it is a whole one, in binary.
pub(crate) fn exported_names(file: &[u8]) -> Option<Vec<Name>> {
    let (mut names, mut depth) = (Vec::new(), 0);
    for payload in Parser::new(0).parse_all(Some(file).filter(|file| Parser::is_component(file))?) {
        match payload.ok()? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(exports) if depth == 1 => {
                for export in exports {
                    names.push(export.ok()?.name.name.into());
                }
            }
            _ => {}
        }
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::Name;

    #[test]
    fn a_pattern_has_as_much_of_a_version_as_it_likes() {
        let fits = |pattern: &str| Name::from("a:b/c@2.1.0").fits(pattern);
        assert!(["a:b/c", "a:b/c@2", "a:b/c@2.1", "a:b/c@2.0.0"].into_iter().all(fits));
        assert!(!["a:b/cs", "a:b/c@21", "a:b/c@1", "a:b/c@2.2", "a:b/c@1.0.0"].into_iter().any(fits));
    }

    #[test]
    fn versions_are_compatible_within_a_track() {
        let compatible = |a: &str, b: &str| Name(format!("a:b/c{a}")).is_compatible(&Name(format!("a:b/c{b}")));
        for (a, b) in [("", ""), ("@1.0.0", "@1.4.2"), ("@0.2.9", "@0.2.0"), ("@0.2.0-draft", "@0.2.0-draft")] {
            assert!(compatible(a, b), "{a} and {b}");
        }
        for (a, b) in [
            ("", "@1.0.0"),
            ("@1.0.0", "@2.0.0"),
            ("@0.1.0", "@0.2.0"),
            ("@0.0.1", "@0.0.2"),
            ("@0.2.0-draft", "@0.2.0"),
        ] {
            assert!(!compatible(a, b), "{a} and {b}");
        }
    }
}
