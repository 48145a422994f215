//! From settings and programs to plain data: how each component runs, what it links to, and what differs between two plans.

mod checks;
mod grants;
mod kind;
mod links;
mod sets;
mod types;
mod writes;

use std::net::SocketAddr;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use checks::warnings;
pub(crate) use grants::needs;
pub use kind::Kind;
pub(crate) use kind::{CALLABLE, HANDLER, HOOKS, LIFECYCLE, OUTCOME, RUN, WORKER};
pub(crate) use links::Resolver;
pub(crate) use sets::{ProvidedInterface, admit, fits_dispatch};
pub(crate) use writes::{exposed_files, shared_sets, unsafe_writes};

use crate::error::LoadError;
use crate::manifest::{Diagnostic, Manifest, Settings};
use crate::program::{Interface, Program};

/// How one component will run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Planned {
    /// Its name in the manifest.
    pub name: String,
    /// What the host does with it.
    pub kind: Kind,
    /// The digest of its file. Empty for a native provider or a set.
    pub sha256: String,
    /// Whether it uses WASI 0.3 or async functions, and so takes many calls at once.
    pub is_async: bool,
    /// Where it serves HTTP.
    pub listen: Option<SocketAddr>,
    /// The interfaces that it takes from earlier components.
    pub links: Vec<Link>,
}

/// An import, and the component that provides it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// As the importer names it.
    pub interface: String,
    /// The component that exports it, or a plugin set.
    pub provider: String,
    /// For a set, the interface of its members that is called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export: Option<String>,
}

/// What a component runs.
#[derive(Clone)]
pub(crate) enum Code {
    Wasm(Arc<Program>),
    /// A native provider's name and exports. Its functions are Rust's, which wasmtime checks against each importer.
    Native(String, Arc<[Interface]>),
    /// A plugin set has none of its own.
    Set,
}

impl Code {
    pub fn program(&self) -> Option<&Arc<Program>> {
        if let Self::Wasm(program) = self { Some(program) } else { None }
    }

    pub fn native(&self) -> Option<&str> {
        if let Self::Native(name, _) = self { Some(name) } else { None }
    }

    /// Whether it keeps data for whoever asks, so that only those who name it in `uses` may reach it.
    pub fn is_store(&self) -> bool {
        self.exports().iter().any(|interface| interface.name.base().starts_with("wasi:keyvalue/"))
    }

    fn kind(&self, settings: &Settings) -> Option<Kind> {
        match self {
            Self::Wasm(program) => Kind::of(program, Some(settings)),
            Self::Native(..) => Some(Kind::Native),
            Self::Set => Some(Kind::Set),
        }
    }

    fn exports(&self) -> &[Interface] {
        match self {
            Self::Wasm(program) => &program.exports,
            Self::Native(_, exports) => exports,
            Self::Set => &[],
        }
    }
}

/// All that the plan says of one component.
pub(crate) struct Blueprint {
    pub planned: Planned,
    pub settings: Arc<Settings>,
    pub code: Code,
    /// For each link, the native provider behind it, if there is one.
    pub natives: Vec<Option<String>>,
    /// For a set, what its members may import.
    pub offers: Vec<ProvidedInterface>,
    /// In a trial, the imports that nothing provides.
    pub unlinked: Vec<String>,
}

impl Blueprint {
    /// A set counts as importing all that its members may.
    pub fn imports(&self) -> impl Iterator<Item = &Interface> {
        let own = self.code.program().into_iter().flat_map(|program| &program.imports);
        own.chain(self.offers.iter().map(|offer| &offer.interface))
    }

    pub fn import(&self, link: &Link) -> Option<&Interface> {
        self.imports().find(|import| import.name.as_str() == link.interface)
    }

    /// Whether a running version can go on in place of one made from this.
    pub fn is_same(&self, running: &Self) -> bool {
        self.planned == running.planned && self.settings == running.settings && self.natives == running.natives
    }
}

/// Gives an error its place in the manifest.
pub(crate) fn diagnose(manifest: &Manifest, component: &str, error: LoadError) -> Diagnostic {
    error.help.into_iter().fold(manifest.diagnostic(component, &error.key, error.message), Diagnostic::help)
}
