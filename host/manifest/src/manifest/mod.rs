//! A whole manifest: its settings, and the rules between its components.

mod relations;
mod reload;
mod routes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

pub use self::routes::{Destination, MemberName};
use crate::diagnostic::{Diagnostic, Result};
use crate::parse::{Context, Expanded, Inputs, Node, Secret, Value, unknown};
use crate::settings::component::Settings;
use crate::settings::listener::Listener;
use crate::settings::order::{Order, Position};
use crate::settings::system::{Admin, Engine, Shutdown, Timeouts};
use crate::settings::{self, Document};
use crate::source::Source;

const MAX_COMPONENTS: usize = 10_000;

/// A validated `system.toml`. Every path in it is absolute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Manifest {
    /// `system.name`, or else the name of the folder.
    pub name: String,
    /// The file that was read: `None` for [`Manifest::parse`] and [`Manifest::for_wasm`].
    pub path: Option<PathBuf>,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// Made by [`Manifest::for_wasm`]. Its one component has a `listen`, which applies only if it serves HTTP.
    pub lone: bool,
    /// An import that no component exports traps when it is called, and is no error before. It is false when read.
    pub is_trial: bool,
    /// What is valid in its text, but is probably a mistake.
    pub warnings: Vec<Diagnostic>,
    /// `system.timeouts`.
    pub timeouts: Timeouts,
    /// `system.order`. The top is always a sequence.
    pub order: Order,
    /// The components and the plugin sets by name, in the order in which `order` names them.
    pub components: IndexMap<String, Component>,
    /// `[listeners]`, by name.
    pub listeners: BTreeMap<String, Listener>,
    /// `[admin]`.
    pub admin: Admin,
    /// `[shutdown]`.
    pub shutdown: Shutdown,
    /// `[engine]`.
    pub engine: Engine,
    /// What the manifest takes from outside itself.
    pub inputs: Inputs,
    /// It was read with [`Reader::skip_secrets`](crate::Reader::skip_secrets).
    pub lacks_secrets: bool,
    natives: BTreeSet<String>,
    secrets: BTreeSet<Secret>,
    empty_files: BTreeMap<PathBuf, Diagnostic>,
    source: Arc<Source>,
}

/// A component and its place in the system.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Component {
    /// The name of its table.
    pub name: String,
    /// It has a grant, is a store or a set, or names a guarded component in `uses`. Only those that name it can reach it.
    pub guarded: bool,
    /// Its keys.
    pub settings: Settings,
    position: Position,
}

impl Manifest {
    pub(crate) fn read(cx: &Context<'_>) -> Result<Self> {
        cx.checkpoint()?;

        let root = Node::root(cx);
        unknown::check(&root, Document::SHAPE);
        cx.checkpoint()?;

        if let Some(extra) = root.child("components").entries().nth(MAX_COMPONENTS) {
            return Err(extra.key_error(format!("a system may have at most {MAX_COMPONENTS} components")));
        }
        let Document { system, components: mut tables, plugins, listeners, admin, shutdown, engine } =
            Document::read(&root)?;
        cx.checkpoint()?;

        tables.extend(plugins.into_iter().map(|(name, set)| (name, set.0)));
        let as_written = settings::tables(&root).into_iter().map(|table| Order::Component(table.key.to_owned()));
        let order = system.order.unwrap_or_else(|| Order::Sequence(as_written.collect()));
        let Expanded { inputs, secrets, empty_files, .. } = cx.expanded.take();
        let manifest = Self {
            name: system.name.unwrap_or_else(|| folder_name(cx.folder)),
            path: None,
            folder: cx.folder.to_owned(),
            lone: false,
            is_trial: false,
            warnings: cx.warnings.take(),
            timeouts: system.timeouts,
            components: arrange(&order, tables),
            order,
            listeners,
            admin,
            shutdown,
            engine,
            inputs,
            lacks_secrets: cx.options.skip_secrets,
            natives: cx.options.natives.clone(),
            secrets,
            empty_files,
            source: cx.source.clone(),
        };
        relations::check(&manifest, &root);
        cx.checkpoint()?;
        Ok(manifest)
    }

    /// Whether `a` has started by the time that `b` starts. Native components come before all others.
    pub fn is_before(&self, a: &str, b: &str) -> bool {
        match (self.components.get(a), self.components.get(b)) {
            (Some(a), Some(b)) => a.position.is_before(b.position),
            (None, Some(_)) => self.natives.contains(a),
            (_, None) => false,
        }
    }

    /// Whether `user` may see, call and link to `provider`.
    pub fn may_use(&self, user: &str, provider: &str) -> bool {
        self.is_before(provider, user)
            && match &self.components[user].settings.uses {
                Some(uses) => uses.contains(provider),
                None => !self.components.get(provider).is_some_and(|it| it.guarded),
            }
    }

    /// Guards the components at some places in the order, though they have no grant, and so those that use them.
    pub fn guard(&mut self, is_guarded: impl Fn(usize) -> bool) {
        for index in 0..self.components.len() {
            let mut used =
                self.components[index].settings.uses.iter().flatten().filter_map(|it| self.components.get(it));
            let guarded = is_guarded(index) || used.any(|it| it.guarded);
            self.components[index].guarded |= guarded;
        }
    }

    /// Leaves only some of the components, in the order that they had. They stay as guarded as they were.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.order.retain(&is_kept);
        self.components.retain(|name, _| is_kept(name));
    }

    /// Each piece of text that came from a file or an environment variable into `config`, `env` or `args`.
    /// None is empty, but one may be as short as `1`.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(Secret::expose)
    }

    /// The text that was read, with no variable expanded.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// An error that points at a component's dotted `key`, such as `allow.write`, or as near to it as the file goes.
    pub fn diagnostic(&self, component: &str, key: &str, message: impl Into<String>) -> Diagnostic {
        let is_set = self.components.get(component).is_some_and(|it| it.settings.set().is_some());
        self.source.at_key(
            [if is_set { "plugins" } else { "components" }, component].into_iter().chain(key.split('.')),
            message,
        )
    }

    /// An error that points at a listener's dotted `key`.
    pub fn listener_diagnostic(&self, listener: &str, key: &str, message: impl Into<String>) -> Diagnostic {
        self.source.at_key(["listeners", listener].into_iter().chain(key.split('.')), message)
    }

    /// An error that points at a dotted `key` outside the components, such as `admin.listen`.
    pub fn system_diagnostic(&self, key: &str, message: impl Into<String>) -> Diagnostic {
        self.source.at_key(key.split('.'), message)
    }
}

/// Gives each component its place. One pass finds the guarded ones, since `uses` names only earlier components.
pub fn arrange(order: &Order, mut tables: BTreeMap<String, Settings>) -> IndexMap<String, Component> {
    let mut components = IndexMap::<String, Component>::new();
    for (name, position) in order.positions() {
        let (name, settings) = tables.remove_entry(name).expect("the order names each component once");
        let mut used = settings.uses.iter().flatten().filter_map(|name| components.get(name));
        let guarded = !settings.allow.is_empty() || settings.set().is_some() || used.any(|it| it.guarded);
        components.insert(name.clone(), Component { name, guarded, settings, position });
    }
    components
}

fn folder_name(folder: &Path) -> String {
    let resolved = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    resolved.file_name().map_or("system".into(), |name| name.to_string_lossy().into_owned())
}
