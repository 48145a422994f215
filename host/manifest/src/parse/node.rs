//! A place in the parsed document, and the ways down from it.

use std::collections::BTreeMap;
use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

use super::Context;
use crate::diagnostic::{Diagnostic, Result};
use crate::shape::Key;

/// A key and its value, which may be absent. The items of an array share its key.
#[derive(Clone)]
pub struct Node<'a> {
    pub cx: &'a Context<'a>,
    pub key: &'a str,
    key_span: Range<usize>,
    value: Option<&'a Spanned<DeValue<'a>>>,
}

impl<'a> Node<'a> {
    pub fn root(cx: &'a Context<'a>) -> Self {
        Self { cx, key: "", key_span: 0..0, value: Some(cx.document) }
    }

    pub fn value(&self) -> Option<&'a DeValue<'a>> {
        self.value.map(Spanned::get_ref)
    }

    pub fn is_set(&self) -> bool {
        self.value.is_some()
    }

    /// Where its key is in the file.
    pub fn offset(&self) -> usize {
        self.key_span.start
    }

    /// An error that points at the value.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.cx.source.at(self.value.map_or(self.key_span.clone(), Spanned::span), message)
    }

    /// An error that points at the key.
    pub fn key_error(&self, message: impl Into<String>) -> Diagnostic {
        self.cx.source.at(self.key_span.clone(), message)
    }

    /// The error for a value that is not `what`. It does not quote the value, which may be a secret.
    pub fn expected(&self, what: &str) -> Diagnostic {
        self.error(format!("`{}` takes {what}", self.key))
    }

    pub fn child(&self, key: &'a str) -> Self {
        match self.value().and_then(DeValue::as_table).and_then(|table| table.get_key_value(key)) {
            Some((written, value)) => Self { cx: self.cx, key, key_span: written.span(), value: Some(value) },
            None => Self { key, value: None, ..self.clone() },
        }
    }

    /// The entries of a table, as written, until there are errors enough.
    pub fn entries(&self) -> impl Iterator<Item = Self> + use<'a> {
        let cx = self.cx;
        (self.value().and_then(DeValue::as_table).into_iter().flatten())
            .take_while(move |_| !cx.is_full())
            .map(move |(key, value)| Self { cx, key: key.get_ref(), key_span: key.span(), value: Some(value) })
    }

    /// The items of an array, until there are errors enough.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (cx, array) = (self.cx, self.clone());
        (self.value().and_then(DeValue::as_array).into_iter().flat_map(|items| items.iter()))
            .take_while(move |_| !cx.is_full())
            .map(move |value| Self { value: Some(value), ..array.clone() })
    }

    /// Reads `key` into `field` if it is set. An error is reported, or returned if the key is required.
    pub fn read_into<T: From<U>, U>(&self, field: &mut T, key: Key, read: fn(&Self) -> Result<U>) -> Result<()> {
        let child = self.child(key.name);
        match child.is_set().then(|| read(&child)) {
            Some(Ok(value)) => *field = value.into(),
            Some(Err(error)) if key.required => return Err(error),
            Some(Err(error)) => self.cx.report(error),
            None => {}
        }
        Ok(())
    }

    /// Reads each item of an array, leaving out those whose error it reports.
    pub fn list<T, C: FromIterator<T>>(&self, mut read: impl FnMut(&Self) -> Result<T>) -> Result<C> {
        Ok(self.items().filter_map(|item| self.cx.keep(read(&item))).collect())
    }

    /// Reads each entry of a table, leaving out those whose error it reports.
    pub fn map<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<BTreeMap<String, T>> {
        Ok(self.entries().filter_map(|entry| Some((entry.key.to_owned(), self.cx.keep(read(&entry))?))).collect())
    }
}
