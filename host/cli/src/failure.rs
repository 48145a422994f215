//! How a command ends badly.

use std::process::ExitCode;

use cotillion_runtime::manifest::Diagnostic;

pub enum Failure {
    /// Bad usage, file or component. Nothing was started.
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
