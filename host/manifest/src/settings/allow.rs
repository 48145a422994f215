//! A component's `allow` table.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::diagnostic::Result;
use crate::grant::{NetGrant, OriginGrant, PatternError};
use crate::parse::declare::table;
use crate::parse::value::values;
use crate::parse::{Node, Value};
use crate::shape::Shape;

const SOCKETS: &str = r#""localhost:5432", "*.example.com:443", "[::1]:5432" or "10.0.0.0/8:*""#;
const ORIGINS: &str = r#""https://api.example.com", "https://*.example.com" or "http://localhost:3000""#;

table! {
    /// A component's grants.
    pub struct Allow {
        /// Where it may connect: `host:port`, `*.example.com:443`, `[::1]:5432`, `10.0.0.0/8:*`.
        connect: Vec<NetGrant>;
        /// Where it may bind, written as for `connect`.
        bind: Vec<NetGrant>;
        /// Origins for outgoing `wasi:http`, such as `https://api.example.com`.
        http: Vec<OriginGrant>;
        /// Folders that it may read, from the guest's path to the host's.
        read: Vec<Folder>;
        /// Folders that it may read and write, from the guest's path to the host's.
        write: Vec<Folder>;
        /// Plugin sets that it may change.
        plugins: BTreeSet<String>;
    } then reject_duplicates
}

impl Allow {
    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A folder of the host, as a guest sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Folder {
    /// The guest's name for it.
    pub guest: String,
    /// Absolute, but not yet known to exist, and with symbolic links unresolved.
    pub host: PathBuf,
}

/// In a set's grant of a folder, this stands for the member's name.
const PLUGIN: &str = "{plugin}";

impl Folder {
    /// As much of the host's path as is the same for every member of a set.
    pub fn shared_part(&self) -> &Path {
        self.host.ancestors().find(|path| !path.to_string_lossy().contains(PLUGIN)).unwrap_or(&self.host)
    }

    pub(crate) fn fill_in(&mut self, member: &str) {
        self.guest = self.guest.replace(PLUGIN, member);
        let part = |part: &OsStr| part.to_str().map_or(part.to_owned(), |text| text.replace(PLUGIN, member).into());
        self.host = self.host.iter().map(part).collect();
    }
}

values! {
    NetGrant = Shape::Text => |it| pattern(it, SOCKETS);
    OriginGrant = Shape::Text => |it| pattern(it, ORIGINS);
    Vec<Folder> = Shape::Map(&Shape::Text) => folders;
}

fn pattern<T: FromStr<Err = PatternError>>(item: &Node<'_>, examples: &str) -> Result<T> {
    item.text()?.parse().map_err(|why| {
        item.error(format!("bad entry in `allow.{}`: {why}", item.key)).help(format!("entries look like {examples}"))
    })
}

fn folders(table: &Node<'_>) -> Result<Vec<Folder>> {
    let folder = |entry: &Node<'_>| Ok(Folder { guest: guest_path(entry)?, host: PathBuf::read(entry)? });
    let mut folders: Vec<_> = table.map(folder)?.into_values().collect();
    // A table has no order, so rearranging one must not look like a change to a reload.
    folders.sort_by(|a, b| a.guest.cmp(&b.guest));
    Ok(folders)
}

fn guest_path(entry: &Node<'_>) -> Result<String> {
    let parts: Vec<_> = entry.key.split('/').filter(|part| !["", "."].contains(part)).collect();
    match entry.key {
        "." => Ok(".".to_owned()),
        path if path.starts_with('/') && !parts.contains(&"..") => Ok(format!("/{}", parts.join("/"))),
        _ => Err(entry
            .key_error("a guest's path is absolute with no `..`, or is `.`")
            .help(r#"the guest's path comes first: `{ "/guest/path" = "host/path" }`"#)),
    }
}

fn reject_duplicates(_: &mut Allow, table: &Node<'_>) -> Result<()> {
    let mut taken = HashSet::new();
    for entry in table.child("read").entries().chain(table.child("write").entries()) {
        if let Some(guest) = guest_path(&entry).ok().and_then(|guest| taken.replace(guest)) {
            let error = entry.key_error(format!("the guest's path `{guest}` is granted twice"));
            table.cx.report(error.help("keep one; `allow.write` includes reading"));
        }
    }
    Ok(())
}
