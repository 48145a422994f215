//! A command's error, and its exit code.

use std::process::ExitCode;

use cotillion_runtime::manifest::Diagnostic;

pub enum Failure {
    /// The usage, a file or a component is bad. Nothing was started.
    Input(Diagnostic),
    /// The input was good, and the work failed.
    Operation(String),
}

impl Failure {
    pub fn input(message: impl Into<String>) -> Self {
        Self::Input(Diagnostic::new(message))
    }

    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Input(_) => ExitCode::from(2),
            Self::Operation(_) => ExitCode::FAILURE,
        }
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Input(diagnostic)
    }
}
