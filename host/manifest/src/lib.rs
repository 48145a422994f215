//! `system.toml`: parsed, expanded and validated, with the source kept for later diagnostics.

mod component;
mod diagnostic;
mod grant;
mod keys;
mod order;
mod read;
mod reader;
mod schema;
mod settings;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

pub use component::{Allow, Component, Folder, Limits, OnFailure, Reload, Restart, Run, Secret, Settings, Tls, Wasm};
pub use diagnostic::Diagnostic;
pub use grant::{HostPattern, NetGrant, OriginGrant, PatternError, Scheme};
pub use order::Order;
pub use reader::Reader;
pub use schema::json_schema;
pub use settings::{Admin, Cpu, Engine, Inputs, OnStopFailure, Shutdown, Signal, Timeouts};

use source::Source;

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
    /// `system.timeouts`.
    pub timeouts: Timeouts,
    /// `system.order`. The top is always a sequence.
    pub order: Order,
    /// The components by name, in the order in which `order` names them.
    pub components: IndexMap<String, Component>,
    /// `[admin]`.
    pub admin: Admin,
    /// `[shutdown]`.
    pub shutdown: Shutdown,
    /// `[engine]`.
    pub engine: Engine,
    /// What the manifest takes from outside itself.
    pub inputs: Inputs,
    natives: BTreeSet<String>,
    secrets: Vec<Secret>,
    source: Arc<Source>,
}

impl Manifest {
    /// Reads a file, with variables from the process's environment. [`Reader`] has the options.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        Reader::new().load(path)
    }

    /// Reads text whose relative paths start from `folder`.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        Reader::new().parse(text, folder)
    }

    /// A system of one component, named after its file, with every default and `listen = "127.0.0.1:8080"`.
    pub fn for_wasm(path: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        reader::lone(path.as_ref())
    }

    /// Whether `a` has started by the time that `b` starts (rule 3). Native components come before all others.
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

    /// Each piece of text that came from a file or an environment variable into `config`, `env` or `args`.
    /// None is empty, but one may be as short as `1`.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(Secret::expose)
    }

    /// The text that was read, with no variable expanded.
    pub fn text(&self) -> &str {
        self.source.text()
    }

    /// An error that points at a component's dotted `key`, such as `allow.write`, or as near to it as the file goes.
    pub fn diagnostic(&self, component: &str, key: &str, message: impl Into<String>) -> Diagnostic {
        self.source.at_key(["components", component].into_iter().chain(key.split('.')), message)
    }

    /// An error that points at a dotted `key` outside the components, such as `admin.listen`.
    pub fn system_diagnostic(&self, key: &str, message: impl Into<String>) -> Diagnostic {
        self.source.at_key(key.split('.'), message)
    }
}
