//! What comes from outside the file: `${VAR}`, `${VAR:-default}` and `{ file = … }`.

use std::collections::{BTreeMap, BTreeSet};
use std::env::{self, VarError};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use toml::de::DeValue;

use super::Node;
use crate::diagnostic::{Diagnostic, Result};

const MAX_FILE: u64 = 1 << 20;
/// For all that variables and files add, since a short manifest can name a long value many times.
const MAX_TAKEN: usize = 64 << 20;

const LITERAL_HELP: &str = "write `${NAME}` or `${NAME:-default}`, or `$${` for a literal `${`";

/// A value of `config`, `env` or `args`. It cannot be printed by accident.
#[derive(Clone, derive_more::Debug, PartialEq, Eq, PartialOrd, Ord)]
#[debug("<hidden>")]
pub struct Secret(pub(crate) String);

impl Secret {
    /// The value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// What a manifest takes from outside itself, for those who deploy it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inputs {
    /// Every variable that it names.
    pub variables: BTreeSet<String>,
    /// Those that it names somewhere with no default.
    pub required_variables: BTreeSet<String>,
    /// Those that it names in `config`, `env` or `args`.
    pub secret_variables: BTreeSet<String>,
    /// The values of those that are set, and that it names anywhere else.
    pub values: BTreeMap<String, Secret>,
    /// The files of `{ file = … }` values.
    pub files: BTreeSet<PathBuf>,
}

/// What expansion has gathered so far.
#[derive(Default)]
pub struct Expanded {
    pub inputs: Inputs,
    pub secrets: BTreeSet<Secret>,
    /// Each with the error that refuses it in a reload.
    pub empty_files: BTreeMap<PathBuf, Diagnostic>,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Plain,
    Secret,
}

impl Inputs {
    fn add_variable(&mut self, name: &str, is_required: bool, usage: Use) {
        self.variables.insert(name.to_owned());
        self.required_variables.extend(is_required.then(|| name.to_owned()));
        self.secret_variables.extend((usage == Use::Secret).then(|| name.to_owned()));
    }
}

impl Node<'_> {
    /// A string, expanded.
    pub fn text(&self) -> Result<String> {
        match self.value() {
            Some(DeValue::String(text)) => self.expand(text, Use::Plain),
            _ => Err(self.expected("a string")),
        }
    }

    /// Any scalar as text, so that a variable can stand for a number or a flag.
    pub fn scalar(&self, what: &str) -> Result<String> {
        match self.value() {
            Some(DeValue::String(text)) => self.expand(text, Use::Plain),
            Some(DeValue::Integer(number)) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|_| self.error("this number is too large")),
            Some(DeValue::Float(number)) => Ok(number.as_str().to_owned()),
            Some(DeValue::Boolean(flag)) => Ok(flag.to_string()),
            Some(DeValue::Datetime(time)) => Ok(time.to_string()),
            _ => Err(self.expected(what)),
        }
    }

    /// A value of `config`, `env` or `args`.
    pub fn secret(&self) -> Result<Secret> {
        match self.value() {
            Some(DeValue::String(text)) => self.expand(text, Use::Secret),
            Some(DeValue::Table(_)) if self.cx.options.is_literal => Err(self.expected("a scalar")),
            Some(DeValue::Table(_)) => self.child("file").file_text(),
            _ => self.scalar("a scalar, or `{ file = \"path\" }`"),
        }
        .map(Secret)
    }

    fn file_text(&self) -> Result<String> {
        let path = self.resolve(&self.text()?)?;
        self.cx.expanded.borrow_mut().inputs.files.insert(path.clone());
        if self.cx.options.skip_secrets {
            return Ok(String::new());
        }
        let text = read_text(&path, MAX_FILE).map_err(|error| self.error(format!("cannot read this file: {error}")))?;
        let text = text.trim_start_matches('\u{feff}');
        let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
        if text.trim().is_empty() {
            let error = self.error("this file is empty, as it would be while it is being written");
            let help = "reload again once it is complete; for an empty value, write \"\" in the manifest";
            self.cx.expanded.borrow_mut().empty_files.insert(path, error.help(help));
        }
        self.take(text, Use::Secret)?;
        Ok(text.to_owned())
    }

    fn expand(&self, mut rest: &str, usage: Use) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${").filter(|_| !self.cx.options.is_literal) {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let unclosed = || self.error("this `${` is never closed").help(LITERAL_HELP);
            let (reference, after) = after.split_once('}').ok_or_else(unclosed)?;
            expanded.push_str(&self.variable(reference, usage)?);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// The value of `NAME` or `NAME:-default`. As in a shell, the default also stands in for an empty value.
    fn variable(&self, reference: &str, usage: Use) -> Result<String> {
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        if !is_variable_name(name) {
            return Err(self.error("what follows `${` is not the name of a variable").help(LITERAL_HELP));
        }
        if default.is_some_and(|default| default.contains("${")) {
            return Err(self.error(format!("the default of `{name}` cannot hold another `${{`")));
        }
        self.cx.expanded.borrow_mut().inputs.add_variable(name, default.is_none(), usage);
        let value = match &self.cx.options.variables {
            _ if usage == Use::Secret && self.cx.options.skip_secrets => Ok(String::new()),
            Some(variables) => variables.get(name).cloned().ok_or(VarError::NotPresent),
            None => env::var(name),
        };
        let value = value.or_else(|error| self.cx.options.from_files.get(name).cloned().ok_or(error));
        if let (Ok(value), Use::Plain) = (&value, usage) {
            self.cx.expanded.borrow_mut().inputs.values.entry(name.to_owned()).or_insert_with(|| Secret(value.clone()));
        }
        match (value, default) {
            (Ok(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
            (Err(VarError::NotPresent), Some(default)) => Ok(default.to_owned()),
            (Ok(value), _) => self.take(&value, usage).map(|()| value),
            (Err(VarError::NotPresent), None) => Err(self
                .error(format!("the environment variable `{name}` is not set"))
                .help(format!("set it, or give a default: `${{{name}:-default}}`"))),
            (Err(VarError::NotUnicode(_)), _) => {
                Err(self.error(format!("the environment variable `{name}` is not UTF-8")))
            }
        }
    }

    /// Accounts for text from outside the file.
    fn take(&self, text: &str, usage: Use) -> Result<()> {
        let mut expanded = self.cx.expanded.borrow_mut();
        expanded.bytes += text.len();
        if expanded.bytes > MAX_TAKEN {
            let most = ByteSize(MAX_TAKEN as u64);
            return Err(self.error(format!("variables and files add more than {most} to the manifest")));
        }
        if usage == Use::Secret && !text.is_empty() {
            expanded.secrets.insert(Secret(text.to_owned()));
        }
        Ok(())
    }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Reads UTF-8, and no further than `limit` bytes into an endless file.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {}", ByteSize(limit))));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}
