//! Why a component cannot be used.

use crate::{Diagnostic, Manifest};

/// A diagnostic that has no place in a manifest yet.
#[derive(Debug)]
pub(crate) struct Unfit {
    key: &'static str,
    message: String,
    help: Option<String>,
}

impl Unfit {
    pub fn new(message: impl Into<String>) -> Self {
        Self { key: "wasm", message: message.into(), help: None }
    }

    pub fn key(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn at(self, manifest: &Manifest, component: &str) -> Diagnostic {
        self.help.into_iter().fold(manifest.diagnostic(component, self.key, self.message), Diagnostic::help)
    }
}
