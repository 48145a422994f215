//! A member's `NAME.toml`, which can narrow its set's policy and widen nothing.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use toml::Table;

use crate::diagnostic::{Diagnostic, Result};
use crate::grant::OriginGrant;
use crate::parse::declare::table;
use crate::parse::{Context, Node, Options, Secret, Value, unknown};
use crate::reader::Reader;
use crate::settings::component::{Limits, Settings};

/// The size of a member's settings.
pub const MAX_MEMBER_SETTINGS: u64 = 64 << 10;

table! {
    /// The whole file.
    pub struct File {
        /// Values for the guest, beside or in place of the set's.
        config: BTreeMap<String, Secret>;
        /// More of them, which are redacted in its output.
        secrets: BTreeMap<String, Secret>;
        /// Whether it takes calls. Default: true.
        enabled: bool = true;
        /// Lower limits than the set's.
        limits: Limits;
        /// Fewer grants than the set's.
        allow: Grants;
    }
}

table! {
    /// The grants that a member may narrow.
    pub struct Grants {
        /// Origins within the set's.
        http: Option<Vec<OriginGrant>>;
    }
}

/// One member of a plugin set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// The set's, as its own file has changed them.
    pub settings: Settings,
    /// Whether it takes calls.
    pub enabled: bool,
    /// The values of its `secrets`, which are in its `config` too.
    pub secrets: Vec<Secret>,
}

impl Member {
    /// Whether a member may have this name.
    pub fn check_name(name: &str) -> Result<(), &'static str> {
        crate::settings::set::check_member_name(name)
    }

    /// Reads the text of `NAME.toml`, in which `${…}` is only text.
    pub fn read(set: &Settings, name: &str, text: &str) -> Result<Self> {
        if text.len() as u64 > MAX_MEMBER_SETTINGS {
            return Err(Diagnostic::new(format!("{name}.toml is larger than {}", ByteSize(MAX_MEMBER_SETTINGS))));
        }
        let reader = Reader(Options { is_literal: true, ..Options::default() });
        reader.read(&format!("{name}.toml"), text, Path::new(""), File::SHAPE, |cx| Self::within(set, name, cx))
    }

    fn within(set: &Settings, name: &str, cx: &Context<'_>) -> Result<Self> {
        cx.checkpoint()?;
        let root = Node::root(cx);
        unknown::check(&root, File::SHAPE);
        cx.checkpoint()?;
        let File { config, secrets, enabled, limits, allow } = File::read(&root)?;
        cx.checkpoint()?;

        let mut settings = set.clone();
        macro_rules! lower {
            ($($field:ident),+) => {$(
                let node = root.child("limits").child(const_format::str_replace!(stringify!($field), "_", "-"));
                if node.is_set() && limits.$field.exceeds(set.limits.$field) {
                    cx.report(node.error(format!("`{}` is above the limit for every plugin here", node.key)));
                } else if node.is_set() {
                    settings.limits.$field = limits.$field;
                }
            )+};
        }
        lower!(memory, call, queue, handles, message, log_rate, cpu, hold, work, compile);
        if let Some(origins) = allow.http {
            let narrow = |(origin, item): (OriginGrant, Node<'_>)| {
                let refusal = || item.error(format!("{origin} is not among the origins that plugins here may reach"));
                cx.keep(origin.within(&set.allow.http).ok_or_else(refusal))
            };
            settings.allow.http =
                origins.into_iter().zip(root.child("allow").child("http").items()).filter_map(narrow).collect();
        }
        for entry in root.child("secrets").entries().filter(|entry| config.contains_key(entry.key)) {
            cx.report(entry.key_error(format!("`{}` is in both `config` and `secrets`", entry.key)));
        }
        cx.checkpoint()?;
        settings.config.extend(config.into_iter().chain(secrets.clone()));
        settings.allow.read.iter_mut().chain(&mut settings.allow.write).for_each(|folder| folder.fill_in(name));
        Ok(Self { settings, enabled, secrets: secrets.into_values().collect() })
    }

    /// The text of a `NAME.toml` with these changes. If there are any, it loses its comments.
    pub fn edit(text: &str, enabled: Option<bool>, config: &[(String, String)]) -> Result<String> {
        if enabled.is_none() && config.is_empty() {
            return Ok(text.to_owned());
        }
        let invalid = |why: &str| Diagnostic::new(format!("its settings are not valid: {why}"));
        let mut file: Table =
            text.trim_start_matches('\u{feff}').parse().map_err(|error: toml::de::Error| invalid(error.message()))?;
        match enabled {
            Some(true) => drop(file.remove("enabled")),
            Some(false) => drop(file.insert("enabled".to_owned(), false.into())),
            None => {}
        }
        for (key, value) in config {
            let is_secret = file.get("secrets").is_some_and(|secrets| secrets.get(key).is_some());
            let table = file.entry(if is_secret { "secrets" } else { "config" }).or_insert(Table::new().into());
            let table = table.as_table_mut().ok_or_else(|| invalid("`config` is not a table"))?;
            table.insert(key.clone(), value.as_str().into());
        }
        Ok(file.to_string())
    }
}

trait Limit: Ord + Sized {
    fn exceeds(self, other: Self) -> bool {
        self > other
    }
}

impl Limit for u32 {}
impl Limit for u64 {}
impl Limit for std::time::Duration {}

/// `None` is no limit.
impl<T: Ord> Limit for Option<T> {
    fn exceeds(self, other: Self) -> bool {
        other.is_some() && self > other
    }
}
