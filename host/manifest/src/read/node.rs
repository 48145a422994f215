//! A place in the parsed document, and the ways down from it.

use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

use super::Context;
use crate::Diagnostic;

/// A key and its value, which may be absent. The items of an array share its key.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub cx: &'a Context<'a>,
    key: &'a str,
    key_span: Range<usize>,
    value: Option<&'a Spanned<DeValue<'a>>>,
}

impl<'a> Node<'a> {
    pub(super) fn root(cx: &'a Context<'a>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { cx, key: "", key_span: 0..0, value: Some(value) }
    }

    pub(super) fn key(&self) -> &'a str {
        self.key
    }

    pub(super) fn value(&self) -> Option<&'a DeValue<'a>> {
        self.value.map(Spanned::get_ref)
    }

    pub(super) fn is_set(&self) -> bool {
        self.value.is_some()
    }

    /// An error that points at the value.
    pub(super) fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.cx.source.at(self.value.map_or(self.key_span.clone(), Spanned::span), message)
    }

    /// An error that points at the key.
    pub(super) fn key_error(&self, message: impl Into<String>) -> Diagnostic {
        self.cx.source.at(self.key_span.clone(), message)
    }

    /// The error for a value that is not `what`. It does not quote the value, which may be a secret.
    pub(super) fn expected(&self, what: &str) -> Diagnostic {
        self.error(format!("`{}` takes {what}", self.key))
    }

    pub(super) fn child(&self, key: &'a str) -> Self {
        match self.value().and_then(DeValue::as_table).and_then(|table| table.get_key_value(key)) {
            Some((written, value)) => Self { cx: self.cx, key, key_span: written.span(), value: Some(value) },
            None => Self { key, value: None, ..self.clone() },
        }
    }

    /// The entries of a table, as written, until there are errors enough.
    pub(super) fn entries(&self) -> impl Iterator<Item = Self> + use<'a> {
        let cx = self.cx;
        (self.value().and_then(DeValue::as_table).into_iter().flatten())
            .take_while(move |_| !cx.is_full())
            .map(move |(key, value)| Self { cx, key: key.get_ref(), key_span: key.span(), value: Some(value) })
    }

    /// The items of an array, until there are errors enough.
    pub(super) fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (cx, array) = (self.cx, self.clone());
        (self.value().and_then(DeValue::as_array).into_iter().flat_map(|items| items.iter()))
            .take_while(move |_| !cx.is_full())
            .map(move |value| Self { value: Some(value), ..array.clone() })
    }

    /// Reads a child if it is set. An error is reported, and gives `None`.
    pub(super) fn get<T>(&self, key: &'a str, read: impl FnOnce(&Self) -> Result<T, Diagnostic>) -> Option<T> {
        let child = self.child(key);
        child.is_set().then(|| self.cx.keep(read(&child)))?
    }

    /// Reads each item of the array `key`, leaving out those whose error it reports.
    pub(super) fn list<T, C: FromIterator<T>>(
        &self,
        key: &'a str,
        mut read: impl FnMut(&Self) -> Result<T, Diagnostic>,
    ) -> C {
        self.child(key).items().filter_map(|item| self.cx.keep(read(&item))).collect()
    }

    /// Reads each entry of the table `key`, leaving out those whose error it reports.
    pub(super) fn map<T, C: FromIterator<T>>(
        &self,
        key: &'a str,
        mut read: impl FnMut(&Self) -> Result<T, Diagnostic>,
    ) -> C {
        self.child(key).entries().filter_map(|entry| self.cx.keep(read(&entry))).collect()
    }
}
