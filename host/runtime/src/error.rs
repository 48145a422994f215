//! Why a component cannot be loaded.

use cotillion_lifecycle::{Error, ErrorKind};

/// Why a component cannot be loaded. The host turns it into a diagnostic that points at one
/// of the component's keys.
#[derive(Debug)]
pub struct LoadError {
    pub(crate) key: String,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl LoadError {
    /// An error about the component's `wasm`.
    pub fn new(message: impl Into<String>) -> Self {
        Self { key: "wasm".to_owned(), message: message.into(), help: None }
    }

    pub(crate) fn bad_export(file: &dyn std::fmt::Display, error: &wasmtime::Error) -> Self {
        Self::new(format!("{file} has an export that the host cannot call: {error:#}"))
            .help("build it against the WIT that `cotillion-host new` writes")
    }

    /// For a plugin's author, who sees no manifest.
    pub(crate) fn into_error(self) -> Error {
        Error::new(
            ErrorKind::Host,
            self.help.into_iter().fold(self.message, |message, help| format!("{message}; {help}")),
        )
    }

    /// Points at another dotted key, such as `config.url`.
    #[must_use]
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: key.into(), ..self }
    }

    /// Says what to do about it.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
