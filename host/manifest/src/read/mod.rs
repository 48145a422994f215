//! From parsed TOML to a validated [`Manifest`], collecting every error on the way.

mod component;
mod expand;
mod node;
mod order;
mod relations;
mod scalar;
mod tables;
mod unknown;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::DeValue;

pub(super) use component::check_name as check_component_name;
use node::Node;

use super::diagnostic::MOST_SHOWN;
use super::source::Source;
use super::{Component, Diagnostic, Inputs, Manifest, Reader, Secret};

const MAX_COMPONENTS: usize = 10_000;

/// What reading one manifest needs, and what it gathers.
pub(super) struct Context<'a> {
    reader: &'a Reader,
    source: Arc<Source>,
    folder: &'a Path,
    errors: RefCell<Vec<Diagnostic>>,
    inputs: RefCell<Inputs>,
    secrets: RefCell<BTreeSet<Secret>>,
    /// Bytes taken so far from variables and files.
    taken: Cell<usize>,
}

impl<'a> Context<'a> {
    pub(super) fn new(reader: &'a Reader, source: Arc<Source>, folder: &'a Path) -> Self {
        Self {
            reader,
            source,
            folder,
            errors: RefCell::default(),
            inputs: RefCell::default(),
            secrets: RefCell::default(),
            taken: Cell::default(),
        }
    }

    fn report(&self, error: Diagnostic) {
        self.errors.borrow_mut().push(error);
    }

    /// Sets an error aside, so that reading goes on.
    fn keep<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// Whether more errors would go unseen. Loops end on it, since each error costs a search or a line.
    fn is_full(&self) -> bool {
        self.errors.borrow().len() >= MOST_SHOWN
    }

    /// Ends a phase whose errors would only breed more in the next.
    fn checkpoint(&self) -> Result<(), Diagnostic> {
        let mut errors = self.errors.take();
        errors.sort_by_key(Diagnostic::line);
        Diagnostic::merge(errors).map_or(Ok(()), Err)
    }
}

pub(super) fn manifest(cx: &Context<'_>, root: &Spanned<DeValue<'_>>) -> Result<Manifest, Diagnostic> {
    let root = Node::root(cx, root);
    unknown::check(&root);
    cx.checkpoint()?;

    let system = root.child("system");
    let declared: Vec<_> = root.child("components").entries().collect();
    if let Some(extra) = declared.get(MAX_COMPONENTS) {
        return Err(extra.key_error(format!("a system may have at most {MAX_COMPONENTS} components")));
    }
    let mut settings = std::collections::HashMap::new();
    for table in declared.iter().take_while(|_| !cx.is_full()) {
        settings.extend(cx.keep(component::read(table)).map(|it| (table.key(), it)));
    }
    let order = order::read(&system.child("order"), &declared);
    let name = system.get("name", tables::system_name).unwrap_or_else(|| folder_name(cx.folder));
    let timeouts = system.get("timeouts", tables::timeouts).unwrap_or_default();
    let admin = tables::admin(&root.child("admin"));
    let shutdown = tables::shutdown(&root.child("shutdown"));
    let engine = tables::engine(&root.child("engine"));
    cx.checkpoint()?;

    let components = order.positions().into_iter().filter_map(|(name, position)| {
        let settings = settings.remove(name)?;
        Some((name.to_owned(), Component { name: name.to_owned(), guarded: false, settings, position }))
    });
    let mut manifest = Manifest {
        name,
        path: None,
        folder: cx.folder.to_owned(),
        lone: false,
        timeouts,
        components: components.collect(),
        order,
        admin,
        shutdown,
        engine,
        inputs: cx.inputs.take(),
        natives: cx.reader.natives.clone(),
        secrets: cx.secrets.take().into_iter().collect(),
        source: cx.source.clone(),
    };
    relations::mark_guarded(&mut manifest);
    relations::check(&manifest, &root);
    cx.checkpoint()?;
    Ok(manifest)
}

pub(super) fn control_socket(cx: &Context<'_>, root: &Spanned<DeValue<'_>>) -> Result<Option<PathBuf>, Diagnostic> {
    let path = Node::root(cx, root).child("admin").get("control", Node::path);
    cx.checkpoint()?;
    Ok(path)
}

fn folder_name(folder: &Path) -> String {
    let resolved = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    resolved.file_name().map_or("system".into(), |name| name.to_string_lossy().into_owned())
}
