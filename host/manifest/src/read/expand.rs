//! What comes from outside the file: `${VAR}`, `${VAR:-default}` and `{ file = … }`.

use std::env::{self, VarError};

use bytesize::ByteSize;
use toml::de::DeValue;

use super::Node;
use crate::reader::read_text;
use crate::{Diagnostic, Secret};

const MAX_FILE: u64 = 1 << 20;
/// For all that variables and files add, since a short manifest can name a long value many times.
const MAX_TAKEN: usize = 64 << 20;

const LITERAL_HELP: &str = "write `${NAME}` or `${NAME:-default}`, or `$${` for a literal `${`";

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Plain,
    Secret,
}

impl Node<'_> {
    /// A string, expanded.
    pub(super) fn text(&self) -> Result<String, Diagnostic> {
        match self.value() {
            Some(DeValue::String(text)) => self.expand(text, Use::Plain),
            _ => Err(self.expected("a string")),
        }
    }

    /// Any scalar as text, so that a variable can stand for a number or a flag.
    pub(super) fn scalar(&self, what: &str) -> Result<String, Diagnostic> {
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
    pub(super) fn secret(&self) -> Result<Secret, Diagnostic> {
        match self.value() {
            Some(DeValue::String(text)) => self.expand(text, Use::Secret),
            Some(DeValue::Table(_)) => self.child("file").file_text(),
            _ => self.scalar("a scalar, or `{ file = \"path\" }`"),
        }
        .map(Secret)
    }

    fn file_text(&self) -> Result<String, Diagnostic> {
        let path = self.path()?;
        self.cx.inputs.borrow_mut().files.insert(path.clone());
        if self.cx.reader.skip_secrets {
            return Ok(String::new());
        }
        let text = read_text(&path, MAX_FILE).map_err(|error| self.error(format!("cannot read this file: {error}")))?;
        let text = text.trim_start_matches('\u{feff}');
        let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
        self.take(text, Use::Secret)?;
        Ok(text.to_owned())
    }

    fn expand(&self, mut rest: &str, usage: Use) -> Result<String, Diagnostic> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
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
    fn variable(&self, reference: &str, usage: Use) -> Result<String, Diagnostic> {
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            return Err(self.error("what follows `${` is not the name of a variable").help(LITERAL_HELP));
        }
        if default.is_some_and(|default| default.contains("${")) {
            return Err(self.error(format!("the default of `{name}` cannot hold another `${{`")));
        }
        let mut inputs = self.cx.inputs.borrow_mut();
        inputs.variables.insert(name.to_owned());
        if default.is_none() {
            inputs.required_variables.insert(name.to_owned());
        }
        if usage == Use::Secret {
            inputs.secret_variables.insert(name.to_owned());
        }
        let value = match &self.cx.reader.variables {
            _ if usage == Use::Secret && self.cx.reader.skip_secrets => Ok(String::new()),
            Some(variables) => variables.get(name).cloned().ok_or(VarError::NotPresent),
            None => env::var(name),
        };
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
    fn take(&self, text: &str, usage: Use) -> Result<(), Diagnostic> {
        self.cx.taken.update(|taken| taken + text.len());
        if self.cx.taken.get() > MAX_TAKEN {
            return Err(
                self.error(format!("variables and files add more than {} to the manifest", ByteSize(MAX_TAKEN as u64)))
            );
        }
        if usage == Use::Secret && !text.is_empty() {
            self.cx.secrets.borrow_mut().insert(Secret(text.to_owned()));
        }
        Ok(())
    }
}
