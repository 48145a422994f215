//! The script language of the async test guests. tests/ecosystem/README.md lists the commands.

mod control;
pub mod exchange;
mod network;
mod system;

use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;

use cotillion_sdk_async::Result;
use cotillion_sdk_async::anyhow::{Context, anyhow};
use cotillion_sdk_async::futures::future::LocalBoxFuture;
use script::split;

use crate::exchange::Exchange;

pub type Output = LocalBoxFuture<'static, Result<String>>;

/// A set of commands, and the request that they work on. One that does not know a command passes it on,
/// in the end to [`standard`].
#[derive(Clone)]
pub struct Shell {
    commands: fn(Command) -> Output,
    exchange: Option<Rc<Exchange>>,
}

/// The commands that need only WASI.
pub fn standard(command: Command) -> Output {
    Box::pin(control::run(command))
}

/// Runs a script of the plain guests, on WASI 0.2. While it waits, so does the whole instance.
pub fn plain(script: &str) -> Result<String> {
    script::Shell(script::standard).run(script)
}

impl Shell {
    pub const fn new(commands: fn(Command) -> Output) -> Self {
        Shell { commands, exchange: None }
    }

    /// Runs the commands in turn, up to the first error. Each one's output, if any, is a line of the result.
    pub fn run(&self, script: impl Into<String>) -> Output {
        let (shell, script) = (self.clone(), script.into());
        Box::pin(async move {
            let mut lines = Vec::new();
            for line in split(&script, |c| c == ';' || c == '\n') {
                let mut words = Vec::new();
                for word in split(line, char::is_whitespace) {
                    words.push(shell.expand(word).await?);
                }
                let mut words = words.into_iter();
                if let Some(name) = words.next() {
                    lines.push((shell.commands)(Command { shell: shell.clone(), name, words }).await?);
                }
            }
            lines.retain(|line| !line.is_empty());
            Ok(lines.join("\n"))
        })
    }

    async fn expand(&self, word: &str) -> Result<String> {
        let enclosed = |open| word.strip_prefix(open)?.strip_suffix(')');
        match enclosed("$(") {
            Some(script) => self.run(script).await,
            None => Ok(enclosed("(").unwrap_or(word).to_owned()),
        }
    }
}

/// One command, and the words that it has not yet taken.
pub struct Command {
    pub shell: Shell,
    pub name: String,
    words: std::vec::IntoIter<String>,
}

impl Command {
    pub fn optional(&mut self) -> Option<String> {
        self.words.next()
    }

    pub fn word(&mut self) -> Result<String> {
        self.optional().with_context(|| format!("`{}` needs another word", self.name))
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self) -> Result<T> {
        let word = self.word()?;
        word.parse().map_err(|error| anyhow!("`{}` cannot use {word}: {error}", self.name))
    }

    /// The next word as a number, or the largest there is if no word is left.
    pub fn amount(&mut self) -> Result<u64> {
        if self.words.len() == 0 { Ok(u64::MAX) } else { self.parse() }
    }

    /// All the remaining words, with spaces between.
    pub fn text(&mut self) -> String {
        self.words.by_ref().collect::<Vec<_>>().join(" ")
    }

    /// Leaves it to the plain guests' command of the same name.
    fn run_plain(self) -> Result<String> {
        plain(&self.words.fold(self.name, |line, word| format!("{line} ({word})")))
    }
}
