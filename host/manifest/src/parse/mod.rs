//! Reads typed values from parsed TOML, and collects every error on the way. It knows no table of the manifest.

pub mod declare;
mod expand;
mod node;
mod scalar;
pub mod unknown;
pub mod value;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::DeValue;

pub use expand::{Expanded, Inputs, Secret, is_variable_name, read_text};
pub use node::Node;
pub use value::Value;

use crate::diagnostic::{Diagnostic, MOST_SHOWN, Result};
use crate::source::Source;

/// What a `Reader` was told.
#[derive(Clone, Default)]
pub struct Options {
    pub natives: BTreeSet<String>,
    pub variables: Option<HashMap<String, String>>,
    /// For variables that are not set otherwise.
    pub from_files: HashMap<String, String>,
    pub skip_secrets: bool,
    /// The text is a stranger's, so it reaches no variable and no file.
    pub is_literal: bool,
}

/// What reading one manifest needs, and what it gathers.
pub struct Context<'a> {
    pub options: &'a Options,
    pub folder: &'a Path,
    pub source: Arc<Source>,
    pub document: &'a Spanned<DeValue<'a>>,
    pub errors: RefCell<Vec<Diagnostic>>,
    pub warnings: RefCell<Vec<Diagnostic>>,
    pub expanded: RefCell<Expanded>,
}

impl Context<'_> {
    pub fn report(&self, error: Diagnostic) {
        self.errors.borrow_mut().push(error);
    }

    /// Sets an error aside, so that reading goes on.
    pub fn keep<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// Whether more errors would go unseen. Loops end on it, since each error costs a search or a line.
    pub fn is_full(&self) -> bool {
        self.errors.borrow().len() >= MOST_SHOWN
    }

    /// Returns the errors so far. It ends a phase whose errors would only cause more in the next.
    pub fn checkpoint(&self) -> Result<()> {
        let mut errors = self.errors.take();
        errors.sort_by_key(Diagnostic::line);
        Diagnostic::merge(errors).map_or(Ok(()), Err)
    }
}
