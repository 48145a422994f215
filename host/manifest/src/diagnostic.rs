//! Errors and warnings that point at a line of the manifest.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Reports past this many are counted, not shown.
pub const MOST_SHOWN: usize = 20;

/// One or more things wrong with a system, each with its place in the manifest and what to do.
///
/// `Display` gives the plain rendering, which begins with `error:` or `warning:`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.render(&Renderer::plain()))]
pub struct Diagnostic {
    /// Never empty.
    reports: Vec<Report>,
    omitted: usize,
}

#[derive(Clone, Debug)]
struct Report {
    level: Level<'static>,
    message: String,
    excerpt: Option<Excerpt>,
    help: Vec<String>,
}

/// One line of a manifest, with secrets masked.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub path: String,
    pub line: usize,
    pub text: String,
    pub span: Range<usize>,
    pub component: Option<Arc<str>>,
}

impl Diagnostic {
    /// An error with no place in a manifest.
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_excerpt(message.into(), None)
    }

    pub(crate) fn with_excerpt(message: String, excerpt: Option<Excerpt>) -> Self {
        let report = Report { level: Level::ERROR, message, excerpt, help: Vec::new() };
        Self { reports: vec![report], omitted: 0 }
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn help(mut self, text: impl Into<String>) -> Self {
        if let Some(report) = self.reports.last_mut() {
            report.help.push(text.into());
        }
        self
    }

    /// Makes it a warning.
    #[must_use]
    pub fn warning(mut self) -> Self {
        for report in &mut self.reports {
            report.level = Level::WARNING;
        }
        self
    }

    /// Whether none of its reports is an error.
    pub fn is_warning(&self) -> bool {
        self.reports.iter().all(|report| report.level == Level::WARNING)
    }

    /// Joins several, in order. `None` if there are none.
    pub fn merge(diagnostics: impl IntoIterator<Item = Self>) -> Option<Self> {
        diagnostics.into_iter().reduce(|mut all, next| {
            all.reports.extend(next.reports);
            all.omitted += next.omitted + all.reports.len().saturating_sub(MOST_SHOWN);
            all.reports.truncate(MOST_SHOWN);
            all
        })
    }

    /// What the first report says, with no excerpt or help.
    pub fn message(&self) -> &str {
        &self.reports[0].message
    }

    /// The line that the first report points at, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.reports[0].excerpt.as_ref().map(|excerpt| excerpt.line)
    }

    /// The component whose table the first report points into.
    pub fn component(&self) -> Option<&str> {
        self.reports[0].excerpt.as_ref()?.component.as_deref()
    }

    /// The rendering for a terminal.
    pub fn colored(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let mut parts: Vec<_> = self.reports.iter().map(|report| renderer.render(&[report.group()])).collect();
        if self.omitted > 0 {
            parts.push(format!("and {} more", self.omitted));
        }
        parts.join("\n\n")
    }
}

impl Report {
    fn group(&self) -> Group<'_> {
        let snippet = self.excerpt.as_ref().map(|excerpt| {
            Snippet::source(&excerpt.text)
                .path(&excerpt.path)
                .line_start(excerpt.line)
                .annotation(AnnotationKind::Primary.span(excerpt.span.clone()))
        });
        Group::with_title(self.level.clone().primary_title(&self.message))
            .elements(snippet)
            .elements(self.help.iter().map(|text| Level::HELP.message(without_controls(text))))
    }
}

/// The renderer cleans titles and excerpts, but trusts help, which may quote a name from a component.
fn without_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// The candidate that `word` was most likely meant to be.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(128).flat_map(char::to_lowercase).collect();
    let scored = candidates.into_iter().map(|it| (strsim::jaro_winkler(&word, &it.to_lowercase()), it));
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, it)| it)
}
