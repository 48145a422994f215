//! From a file or text to a [`Manifest`].

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::read::{self, Context};
use super::source::Source;
use super::{Component, Diagnostic, Manifest, Order, Settings, Wasm};

const MAX_MANIFEST: u64 = 4 << 20;

/// Reads manifests, with options that [`Manifest::load`] leaves at their defaults.
#[derive(Clone, Default)]
pub struct Reader {
    pub(super) natives: BTreeSet<String>,
    pub(super) variables: Option<HashMap<String, String>>,
    pub(super) skip_secrets: bool,
}

impl Reader {
    /// One that takes variables from the process's environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares native components that start before the manifest's own, so that `uses` may name them.
    #[must_use]
    pub fn natives(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.natives.extend(names.into_iter().map(Into::into));
        self
    }

    /// Takes variables from here in place of the environment.
    #[must_use]
    pub fn variables(mut self, variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.variables = Some(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// Reads no variable or file for `config`, `env` and `args`, which then hold empty text in their place.
    /// The result can be compiled or deployed where the secrets are not, but is not fit to run.
    #[must_use]
    pub fn skip_secrets(mut self) -> Self {
        self.skip_secrets = true;
        self
    }

    /// Reads a file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Manifest, Diagnostic> {
        let (text, absolute) = open(path.as_ref())?;
        let manifest =
            self.read(&path.as_ref().display().to_string(), &text, absolute.parent().unwrap_or(&absolute))?;
        Ok(Manifest { path: Some(absolute), ..manifest })
    }

    /// Reads text whose relative paths start from `folder`. Diagnostics call it `system.toml`.
    pub fn parse(&self, text: &str, folder: impl AsRef<Path>) -> Result<Manifest, Diagnostic> {
        if text.len() as u64 > MAX_MANIFEST {
            return Err(Diagnostic::new(format!("the manifest is larger than {}", ByteSize(MAX_MANIFEST))));
        }
        self.read("system.toml", text, &absolute(&Path::new(".").join(folder))?)
    }

    /// Reads `admin.control` alone, so that a host can be reached without its variables, and while
    /// the rest of its file is broken.
    pub fn control_socket(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>, Diagnostic> {
        let (text, absolute) = open(path.as_ref())?;
        let text = normalized(&text);
        let (root, error) = parse_toml(&text);
        let source = || Source::new(&path.as_ref().display().to_string(), &text, &root);
        let context = Context::new(self, Arc::new(source()), absolute.parent().unwrap_or(&absolute));
        match (read::control_socket(&context, &root), error) {
            (Ok(None) | Err(_), Some(error)) => Err(source().syntax_error(&error)),
            (socket, _) => socket,
        }
    }

    fn read(&self, shown_path: &str, text: &str, folder: &Path) -> Result<Manifest, Diagnostic> {
        let text = normalized(text);
        let (root, error) = parse_toml(&text);
        let source = Source::new(shown_path, &text, &root);
        match error {
            Some(error) => Err(source.syntax_error(&error)),
            None => read::manifest(&Context::new(self, Arc::new(source), folder), &root),
        }
    }
}

/// Multi-line strings would otherwise keep the line ends of whoever saved the file.
fn normalized(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// As much as can be parsed, and the first error.
fn parse_toml(text: &str) -> (Spanned<DeValue<'_>>, Option<toml::de::Error>) {
    let (root, errors) = DeTable::parse_recoverable(text);
    let first = errors.into_iter().min_by_key(|error| error.span().map_or(usize::MAX, |span| span.start));
    (Spanned::new(root.span(), DeValue::Table(root.into_inner())), first)
}

fn open(path: &Path) -> Result<(String, PathBuf), Diagnostic> {
    let text = read_text(path, MAX_MANIFEST)
        .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", path.display())))?;
    Ok((text, absolute(path)?))
}

fn absolute(path: &Path) -> Result<PathBuf, Diagnostic> {
    std::path::absolute(path).map_err(|error| Diagnostic::new(format!("cannot find {}: {error}", path.display())))
}

/// Reads UTF-8, and no further than `limit` bytes into an endless file.
pub(super) fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {}", ByteSize(limit))));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

pub(super) fn lone(path: &Path) -> Result<Manifest, Diagnostic> {
    let wasm = match path.to_str().and_then(|text| text.strip_prefix("oci://")) {
        Some(reference) => Wasm::Oci(reference.to_owned()),
        None => Wasm::File(absolute(path)?),
    };
    let stem = path.file_stem().and_then(|stem| stem.to_str()?.split([':', '@']).next());
    let name = stem.filter(|stem| read::check_component_name(stem).is_ok()).unwrap_or("app").to_owned();
    let settings = Settings { listen: Some((Ipv4Addr::LOCALHOST, 8080).into()), ..Settings::new(wasm) };
    let component = Component { name: name.clone(), guarded: false, settings, position: Default::default() };
    Ok(Manifest {
        lone: true,
        order: Order::Sequence(vec![Order::Component(name.clone())]),
        components: [(name.clone(), component)].into(),
        name,
        source: Arc::default(),
        ..Manifest::parse("", ".")?
    })
}
