//! A manifest's text, and excerpts of it that show no secret.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;
use toml::de::DeValue;

use crate::diagnostic::{Diagnostic, Excerpt};
use crate::shape::Shape;

#[derive(Default, derive_more::Debug)]
#[debug("Source({path:?})")]
pub struct Source {
    path: String,
    pub text: String,
    /// `text` with a `*` for each byte of a secret, so that spans fit both.
    masked: Vec<u8>,
    line_starts: Vec<usize>,
    keys: Keys,
    /// Where each key begins whose value is known to hold no secret.
    open_keys: Vec<usize>,
    /// The component that each key belongs to, if any, by where the key begins.
    owners: BTreeMap<usize, Option<Arc<str>>>,
}

/// Where each key is written.
#[derive(Default)]
struct Keys(HashMap<String, (Range<usize>, Keys)>);

impl Keys {
    fn starts(&self) -> Vec<usize> {
        self.0.values().flat_map(|(span, inner)| inner.starts().into_iter().chain([span.start])).collect()
    }
}

impl Source {
    /// `root` is as much of `text` as could be parsed.
    pub fn new(path: &str, text: &str, root: &Spanned<DeValue<'_>>, shape: Shape) -> Self {
        let mut source = Self {
            path: path.to_owned(),
            text: text.to_owned(),
            masked: text.into(),
            line_starts: [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
            ..Self::default()
        };
        source.keys = source.survey(root, Some(shape));
        source.owners.extend(source.keys.starts().into_iter().map(|start| (start, None)));
        for (name, (span, keys)) in source.keys.0.get("components").iter().flat_map(|(_, components)| &components.0) {
            let name = Arc::<str>::from(name.as_str());
            source
                .owners
                .extend(keys.starts().into_iter().chain([span.start]).map(|start| (start, Some(name.clone()))));
        }
        source
    }

    /// Notes keys and masks secrets. What has no `shape` is masked too: it may be a misspelt `config`.
    fn survey(&mut self, value: &Spanned<DeValue<'_>>, shape: Option<Shape>) -> Keys {
        let mut keys = Keys::default();
        match value.get_ref() {
            DeValue::Table(table) => {
                for (key, value) in table {
                    let inner = shape.and_then(|shape| shape.child(key.get_ref()));
                    if inner.is_some_and(is_open) {
                        self.open_keys.push(key.span().start);
                    }
                    keys.0.insert(key.get_ref().to_string(), (key.span(), self.survey(value, inner)));
                }
            }
            DeValue::Array(items) => {
                let inner = match shape {
                    Some(Shape::List(inner)) => Some(*inner),
                    _ => shape,
                };
                for item in items.iter() {
                    self.survey(item, inner);
                }
            }
            _ if shape.is_some_and(is_open) => {}
            _ => self.mask_value(value.span()),
        }
        keys
    }

    fn mask_value(&mut self, span: Range<usize>) {
        let Some(bytes) = self.masked.get_mut(span) else { return };
        match bytes {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner.fill(b'*'),
            _ => bytes.fill(b'*'),
        }
    }

    /// Reports a syntax error. The parser cannot say what is on that line, so unless it is a header or
    /// sets a key that is known to be harmless, only its first word and its punctuation are shown.
    pub fn syntax_error(&mut self, error: &toml::de::Error) -> Diagnostic {
        let message = format!("this is not valid TOML: {}", error.message());
        let Some(span) = error.span() else {
            return Diagnostic::new(format!("{}: {message}", self.path));
        };
        // What follows the error may be anybody's.
        self.owners.clear();
        let (_, line) = self.line_at(span.start);
        let text = &self.text[line.clone()];
        let is_open = self.open_keys.iter().any(|at| line.contains(at)) && !text.contains('{');
        let is_header = text.trim_start().starts_with('[') && !text.contains([',', '=']);
        let help = pasted(text);
        if !is_open && !is_header {
            let rest = text.trim_start().trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-.".contains(c));
            for byte in &mut self.masked[line.end - rest.len()..line.end] {
                if !b" \t\"'=,[]{}\\".contains(byte) {
                    *byte = b'*';
                }
            }
        }
        help.into_iter().fold(self.at(span, message), Diagnostic::help)
    }

    pub fn at(&self, span: Range<usize>, message: impl Into<String>) -> Diagnostic {
        let (number, line) = self.line_at(span.start);
        let component = self.owners.range(..=span.start).next_back().and_then(|(_, name)| name.clone());
        let text = String::from_utf8_lossy(&self.masked[line.clone()]).into_owned();
        let within = |offset: usize| text.floor_char_boundary(offset.saturating_sub(line.start));
        let span = within(span.start)..within(span.end);
        Diagnostic::with_excerpt(
            message.into(),
            Some(Excerpt { path: self.path.clone(), line: number, text, span, component }),
        )
    }

    /// Points at the last key of `path` that the file has.
    pub fn at_key<'a>(&self, path: impl IntoIterator<Item = &'a str>, message: impl Into<String>) -> Diagnostic {
        let mut keys = &self.keys;
        let spans = path.into_iter().map_while(|name| {
            let (span, inner) = keys.0.get(name)?;
            keys = inner;
            Some(span.clone())
        });
        match spans.last() {
            Some(span) => self.at(span, message),
            None => Diagnostic::new(message),
        }
    }

    /// The number and extent of the line that holds `offset`.
    fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let number = self.line_starts.partition_point(|&start| start <= offset);
        let end = self.line_starts.get(number).map_or(self.text.len(), |next| next - 1);
        (number, self.line_starts[number - 1]..end)
    }
}

/// What to do about marks that come with text pasted from a page or a chat, and are hard to see.
fn pasted(line: &str) -> Option<String> {
    let is_unseen =
        |c: &char| !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}'));
    if line.trim_start().starts_with("```") {
        Some("remove the Markdown fence around the manifest".to_owned())
    } else if let Some(space) = line.chars().find(is_unseen) {
        Some(format!("this line has the invisible character U+{:04X}; type a plain space instead", u32::from(space)))
    } else {
        line.contains(['“', '”', '‘', '’']).then(|| "this line has curly quotes; type straight ones instead".to_owned())
    }
}

/// Whether a scalar of this shape may be shown.
fn is_open(shape: Shape) -> bool {
    match shape {
        Shape::Secret | Shape::Table(_) => false,
        Shape::List(inner) | Shape::Map(inner) => is_open(*inner),
        _ => true,
    }
}
