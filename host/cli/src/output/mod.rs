//! What the process writes: a command's result on stdout, and the log on stderr.

pub mod log;
pub mod queue;
pub mod text;

use std::io::{self, ErrorKind, Write};

use anyhow::Context;

/// Writes a command's result. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn print_json(value: &serde_json::Value) -> anyhow::Result<()> {
    print(format!("{value:#}\n"))
}
