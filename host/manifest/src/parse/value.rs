//! The types that a key can have.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::{Node, Secret};
use crate::diagnostic::Result;
use crate::shape::{Key, Shape};

pub const MAX_COUNT: u32 = 100_000_000;

pub trait Value: PartialEq + Sized {
    const SHAPE: Shape;

    /// Reads a key whose declaration names no reader of its own.
    fn read(node: &Node<'_>) -> Result<Self>;

    /// For a table, the dotted keys that differ in `new` and that a reload cannot change.
    fn fixed_changes(&self, _new: &Self) -> Vec<String> {
        Vec::new()
    }
}

/// Implements [`Value`] from a shape and a reader.
macro_rules! values {
    ($($type:ty $(where $item:ident $(: $bound:ident)?)? = $shape:expr => $read:expr;)+) => {$(
        impl$(<$item: Value $(+ $bound)?>)? Value for $type {
            const SHAPE: Shape = $shape;

            fn read(node: &Node<'_>) -> Result<Self> {
                let read: fn(&Node<'_>) -> Result<Self> = $read;
                read(node)
            }
        }
    )+};
}
pub(crate) use values;

values! {
    bool = Shape::Flag => |it| it.word("`true` or `false`", |word| word.parse().ok());
    u32 = Shape::Count => |it| it.count(0..=MAX_COUNT);
    u64 = Shape::Size => |it| it.size(0);
    Duration = Shape::Duration => |it| it.positive_duration();
    String = Shape::Text => |it| it.text();
    PathBuf = Shape::Text => |it| it.resolve(&it.text()?);
    SocketAddr = Shape::Text => |it| it.address();
    Secret = Shape::Secret => |it| it.secret();
    Option<T> where T = T::SHAPE => |it| T::read(it).map(Some);
    Vec<T> where T = Shape::List(&T::SHAPE) => |it| it.list(T::read);
    BTreeSet<T> where T: Ord = Shape::List(&T::SHAPE) => |it| it.list(T::read);
    BTreeMap<String, T> where T = Shape::Map(&T::SHAPE) => |it| it.map(T::read);
}

/// The dotted keys, at or under `key`, that differ and that a reload cannot change.
pub fn fixed_changes<T: Value>(key: Key, old: &T, new: &T) -> Vec<String> {
    match key.shape {
        _ if key.reloadable || old == new => Vec::new(),
        Shape::Table(_) => old.fixed_changes(new).iter().map(|inner| format!("{}.{inner}", key.name)).collect(),
        _ => vec![key.name.to_owned()],
    }
}
