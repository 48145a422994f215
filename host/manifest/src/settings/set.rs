//! A `[plugins.NAME]` table: a set's own keys, and those of a component that apply to each member.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::component::{self, Limits, Settings, Wasm};
use crate::diagnostic::Result;
use crate::parse::declare::table;
use crate::parse::value::MAX_COUNT;
use crate::parse::{Node, Value};
use crate::shape::{Key, Shape, joined};

const TIMEOUT: Duration = Duration::from_secs(10);

table! {
    /// The keys that a plugin set has and a component lacks.
    #[derive(Eq, Hash)]
    pub struct Set {
        /// Holds each member as NAME.wasm, with an optional NAME.toml.
        [required] folder: PathBuf;
        /// The interfaces that members export. Each needs at least one.
        exports: Vec<String> => |it| it.list::<_, Vec<_>>(interface);
        /// The interfaces of the components in `uses` that members may import. Default: none.
        imports: BTreeSet<String> => |it| it.list::<_, BTreeSet<_>>(interface);
        /// Start a member at its first call, and stop it after this long unused. Default: never.
        idle: Option<Duration>;
        /// Earlier versions kept for a rollback. Default: 3.
        keep: u32 = 3 => |it| it.count(0..=1000);
        /// Limits on the set as a whole.
        [alone] limits: SetLimits;
    }
}

table! {
    /// The limits that a plugin set has and a component lacks.
    #[derive(Copy, Eq, Hash)]
    pub struct SetLimits {
        /// A member's file. Default: 64MiB.
        size: u64 = 64 << 20 => |it| it.size(1);
        /// How many members it may have. Default: 10000.
        members: u32 = 10_000 => |it| it.count(1..=MAX_COUNT);
        /// How many may have an instance. Past that, the longest unused is stopped. Default: 1000.
        active: u32 = 1000 => |it| it.count(1..=MAX_COUNT);
    }
}

pub fn check_member_name(name: &str) -> Result<(), &'static str> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=64).contains(&name.len()))
        .then_some(())
        .ok_or("a plugin's name is 1 to 64 ASCII letters, digits, `-` and `_`")
}

fn interface(item: &Node<'_>) -> Result<String> {
    let name = item.text()?.trim().to_owned();
    let is_interface = name.split_once(':').is_some_and(|(_, rest)| rest.contains('/'));
    is_interface.then_some(name).ok_or_else(|| item.expected(r#"interfaces, such as "acme:shop/hook""#))
}

/// The whole table, as the settings of a component whose `wasm` is the set.
#[derive(Clone, Debug, PartialEq)]
pub struct SetTable(pub Settings);

const LIMITS: ([Key; 32], usize) = joined(&[Limits::SHAPE.keys(), SetLimits::SHAPE.keys()]);
const KEYS: ([Key; 32], usize) = joined(&[
    Set::SHAPE.keys(),
    Settings::SHAPE.keys(),
    &[Key::new(
        "limits",
        Shape::Table(LIMITS.0.split_at(LIMITS.1).0),
        &["What each member may take. Here `call` is 5s by default, `queue` 8 and `compile` 2min."],
    )],
]);

impl Value for SetTable {
    const SHAPE: Shape = Shape::Table(KEYS.0.split_at(KEYS.1).0);

    fn read(table: &Node<'_>) -> Result<Self> {
        let name = table.key;
        component::check_table(table)?;
        if name.contains('/') {
            return Err(table.key_error("the name of a set cannot hold a `/`"));
        } else if Node::root(table.cx).child("components").child(name).is_set() {
            return Err(table.key_error(format!("a component is named `{name}` already")).help("choose another name"));
        } else if !table.child("folder").is_set() {
            let error = table.key_error(format!("the set `{name}` has no `folder`"));
            return Err(error.help("add a line such as `folder = \"plugins\"`"));
        }
        let wasm = Wasm::Set(Arc::new(Set::read(table)?));
        let mut settings = Settings { wasm, critical: false, ..Settings::read(table)? };
        let Settings { uses, timeouts, limits, allow, .. } = &mut settings;
        if !allow.plugins.is_empty() {
            return Err(table.child("allow").child("plugins").key_error("the members of a set cannot change sets"));
        }
        uses.get_or_insert_default();
        (timeouts.start, timeouts.stop) = (timeouts.start.or(Some(TIMEOUT)), timeouts.stop.or(Some(TIMEOUT)));
        let is_set = |key| table.child("limits").child(key).is_set();
        limits.call = if is_set("call") { limits.call } else { Duration::from_secs(5) };
        limits.queue = if is_set("queue") { limits.queue } else { 8 };
        limits.compile = if is_set("compile") { limits.compile } else { Duration::from_secs(120) };
        for grant in allow.connect.iter_mut().chain(allow.http.iter_mut().map(|origin| &mut origin.authority)) {
            grant.is_public_only = grant.host.is_wildcard();
        }
        Ok(Self(settings))
    }
}
