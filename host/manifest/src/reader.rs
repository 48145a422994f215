//! From a file or text to a [`Manifest`].

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::{Diagnostic, Result};
use crate::manifest::{Manifest, arrange};
use crate::parse::{Context, Node, Options, Value, read_text};
use crate::settings::Document;
use crate::settings::component::{self, Settings, Wasm};
use crate::settings::order::Order;
use crate::shape::Shape;
use crate::source::Source;

const MAX_MANIFEST: u64 = 4 << 20;

/// Reads manifests, with options that [`Manifest::load`] leaves at their defaults.
#[derive(Clone, Default)]
pub struct Reader(pub(crate) Options);

impl Reader {
    /// One that takes variables from the process's environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares native components that start before the manifest's own, so that `uses` may name them.
    #[must_use]
    pub fn natives(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.natives.extend(names.into_iter().map(Into::into));
        self
    }

    /// Takes variables from here in place of the environment.
    #[must_use]
    pub fn variables(mut self, variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.0.variables = Some(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// Takes the variables that are not set otherwise from a file of `NAME=value` lines. A later file overrides an earlier.
    pub fn env_file(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let shown = path.as_ref().display();
        let text = read_text(path.as_ref(), MAX_MANIFEST)
            .map_err(|error| Diagnostic::new(format!("cannot read {shown}: {error}")))?;
        let variables = crate::env_file::parse(&text)
            .map_err(|(line, problem)| Diagnostic::new(format!("cannot read line {line} of {shown}: {problem}")))?;
        self.0.from_files.extend(variables);
        Ok(self)
    }

    /// Reads no variable or file for `config`, `env` and `args`, which then hold its default or empty text in its place.
    /// The result can be compiled or deployed where the secrets are not, but is not fit to run.
    #[must_use]
    pub fn skip_secrets(mut self) -> Self {
        self.0.skip_secrets = true;
        self
    }

    /// Reads a file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Manifest> {
        let mut manifest = self.read_file(path.as_ref(), Manifest::read)?;
        manifest.path = Some(absolute(path.as_ref())?);
        Ok(manifest)
    }

    /// Reads text whose relative paths start from `folder`. Diagnostics call it `system.toml`.
    pub fn parse(&self, text: &str, folder: impl AsRef<Path>) -> Result<Manifest> {
        if text.len() as u64 > MAX_MANIFEST {
            return Err(Diagnostic::new(format!("the manifest is larger than {}", ByteSize(MAX_MANIFEST))));
        }
        self.read("system.toml", text, &absolute(&Path::new(".").join(folder))?, Document::SHAPE, Manifest::read)
    }

    /// Reads `admin.control` alone, so that a host can be reached without its variables, and while
    /// the rest of its file is broken.
    pub fn control_socket(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        self.read_file(path.as_ref(), |cx| {
            let control = Node::root(cx).child("admin").child("control");
            match control.is_set().then(|| PathBuf::read(&control)).transpose() {
                Ok(Some(socket)) => Ok(Some(socket)),
                // A syntax error is the likelier reason why the key is missing or bad.
                other => cx.checkpoint().and(other),
            }
        })
    }

    fn read_file<T>(&self, path: &Path, extract: fn(&Context<'_>) -> Result<T>) -> Result<T> {
        let text = read_text(path, MAX_MANIFEST)
            .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", path.display())))?;
        let absolute = absolute(path)?;
        self.read(&path.display().to_string(), &text, absolute.parent().unwrap_or(&absolute), Document::SHAPE, extract)
    }

    /// `extract` takes a result from as much of the text as could be parsed. Its first syntax error has been reported.
    pub(crate) fn read<T>(
        &self,
        shown_path: &str,
        text: &str,
        folder: &Path,
        shape: Shape,
        extract: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        // Multi-line strings would otherwise keep the line ends of whoever saved the file.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (table, errors) = DeTable::parse_recoverable(&text);
        let document = &Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        let mut source = Source::new(shown_path, &text, document, shape);
        let first_error = errors.into_iter().min_by_key(|error| error.span().map_or(usize::MAX, |span| span.start));
        let errors = Vec::from_iter(first_error.map(|error| source.syntax_error(&error))).into();
        let (source, (warnings, expanded)) = (Arc::new(source), Default::default());
        extract(&Context { options: &self.0, folder, source, document, errors, warnings, expanded })
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Diagnostic::new(format!("cannot find {}: {error}", path.display())))
}

impl Manifest {
    /// Reads a file, with variables from the process's environment. [`Reader`] has the options.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Reader::new().load(path)
    }

    /// Reads text whose relative paths start from `folder`.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self> {
        Reader::new().parse(text, folder)
    }

    /// A system of one component, named after its file, with every default and `listen = "127.0.0.1:8080"`.
    pub fn for_wasm(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let wasm = match path.to_str().and_then(|text| text.strip_prefix("oci://")) {
            Some(reference) => Wasm::Oci(reference.to_owned()),
            None => Wasm::File(absolute(path)?),
        };
        let stem = path.file_stem().and_then(|stem| stem.to_str()?.split([':', '@']).next());
        let name = stem.filter(|stem| component::check_name(stem).is_ok()).unwrap_or("app");
        let settings = Settings { wasm, listen: Some((Ipv4Addr::LOCALHOST, 8080).into()), ..Settings::default() };
        let mut manifest = Self::parse("", ".")?;
        manifest.order = Order::Sequence(vec![Order::Component(name.to_owned())]);
        manifest.components = arrange(&manifest.order, [(name.to_owned(), settings)].into());
        (manifest.name, manifest.lone) = (name.to_owned(), true);
        Ok(manifest)
    }
}
