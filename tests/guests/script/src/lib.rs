//! The script language of the test guests. tests/README.md lists the commands.

mod basics;
pub mod exchange;
mod faults;
mod files;
mod network;

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail};

/// A set of commands. One that does not know a command passes it on, in the end to [`standard`].
#[derive(Clone, Copy)]
pub struct Shell(pub fn(&mut Command) -> Result<String>);

/// The commands that need only WASI.
pub fn standard(command: &mut Command) -> Result<String> {
    basics::run(command)
}

impl Shell {
    /// Runs the commands in turn, up to the first error. Each one's output, if any, is a line of the result.
    pub fn run(self, script: &str) -> Result<String> {
        let mut lines = Vec::new();
        for line in split(script, |c| c == ';' || c == '\n') {
            let mut words = split(line, char::is_whitespace).into_iter();
            if let Some(name) = words.next() {
                lines.push(self.0(&mut Command { shell: self, name, words })?);
            }
        }
        lines.retain(|line| !line.is_empty());
        Ok(lines.join("\n"))
    }

    /// Runs the script in an environment variable, if it is set.
    pub fn run_env(self, variable: &str) -> Result<String> {
        self.run(&std::env::var(variable).unwrap_or_default())
    }
}

/// One command, and the words that it has not yet taken.
pub struct Command<'a> {
    pub shell: Shell,
    pub name: &'a str,
    words: std::vec::IntoIter<&'a str>,
}

impl Command<'_> {
    /// The next word, if any: `(…)` stands for what it encloses, and `$(…)` for that script's output.
    pub fn optional(&mut self) -> Result<Option<String>> {
        let Some(word) = self.words.next() else {
            return Ok(None);
        };
        let enclosed = |open| word.strip_prefix(open)?.strip_suffix(')');
        match enclosed("$(") {
            Some(script) => self.shell.run(script).map(Some),
            None => Ok(Some(enclosed("(").unwrap_or(word).to_owned())),
        }
    }

    pub fn word(&mut self) -> Result<String> {
        self.optional()?.with_context(|| format!("`{}` needs another word", self.name))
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
    pub fn text(&mut self) -> Result<String> {
        let mut words = Vec::new();
        while let Some(word) = self.optional()? {
            words.push(word);
        }
        Ok(words.join(" "))
    }

    fn unknown(&self) -> Result<String> {
        bail!("this guest has no command `{}`", self.name)
    }
}

/// The non-empty parts between separators that are outside all parentheses.
pub fn split(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && is_separator(c)
    });
    parts.filter(|part| !part.is_empty()).collect()
}
