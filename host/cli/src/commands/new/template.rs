//! The templates inside the binary. guests/templates/README.md explains their layers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::ValueEnum;
use include_dir::{Dir, include_dir};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
    #[value(alias = "ts")]
    Typescript,
    C,
    #[value(alias = "golang")]
    Go,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    /// Answers calls from later components
    Service,
    /// Works in the background
    Worker,
    /// Serves HTTP requests
    Http,
    /// Runs once before the components after it, as a migration does
    Command,
    #[value(skip)]
    Plugin,
}

impl Language {
    /// The file that its user edits.
    pub fn source(self, kind: Kind) -> &'static str {
        match self {
            Self::Rust if kind == Kind::Command => "src/main.rs",
            Self::Rust => "src/lib.rs",
            Self::Python => "app.py",
            Self::Javascript => "app.js",
            Self::Typescript => "app.ts",
            Self::C => "main.c",
            Self::Go => "app.go",
        }
    }

    /// What its build reads, beside its WIT.
    fn watch(self) -> &'static str {
        match self {
            Self::Rust => r#""src", "Cargo.toml""#,
            Self::Python => r#""*.py", "templates", "static", "requirements.txt", "pyproject.toml""#,
            Self::Javascript | Self::Typescript => r#""*.js", "*.ts", "package.json""#,
            Self::C => r#""*.c", "*.h""#,
            Self::Go => r#""*.go", "go.mod""#,
        }
    }

    fn layers(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["any", "rust", "sdk"],
            Self::Python => &["any", "wit", "python"],
            Self::Javascript => &["any", "wit", "node", "javascript"],
            Self::Typescript => &["any", "wit", "node", "typescript"],
            Self::C => &["any", "wit", "native", "c"],
            Self::Go => &["any", "wit", "native", "go"],
        }
    }
}

/// The text of each file of a new project.
pub fn render(language: Language, kind: Kind, name: &str) -> anyhow::Result<BTreeMap<PathBuf, String>> {
    let value = kind.to_possible_value();
    let word = value.as_ref().map_or("plugin", |value| value.get_name());
    ensure!(
        matches!(kind, Kind::Service | Kind::Plugin) || !matches!(language, Language::C | Language::Go),
        "C and Go have only `--kind service`; `--kind {word}` is for rust, python, javascript and typescript"
    );
    let mut files = BTreeMap::new();
    // These two have no lifecycle.
    let is_bare = matches!(kind, Kind::Command | Kind::Plugin);
    for layer in language.layers().iter().filter(|it| !(is_bare && ["wit", "sdk"].contains(it))) {
        for part in ["all", word] {
            if let Some(folder) = TEMPLATES.get_dir(format!("{layer}/{part}")) {
                collect(folder, folder.path(), &mut files);
            }
        }
    }
    let fill = |text: &str| {
        text.replace("{{name}}", name)
            .replace("{{source}}", language.source(kind))
            .replace("{{watch}}", language.watch())
    };
    Ok(files.into_iter().map(|(path, text)| (path, fill(text))).collect())
}

fn collect(folder: &Dir<'static>, root: &Path, files: &mut BTreeMap<PathBuf, &'static str>) {
    // What is not text is not ours: Python leaves bytecode beside any source that it has run.
    for (file, text) in folder.files().filter_map(|file| Some((file.path(), file.contents_utf8()?))) {
        let path = file.strip_prefix(root).expect("a folder's files are under its root");
        files.insert(real_name(path), text);
    }
    for inner in folder.dirs() {
        collect(inner, root, files);
    }
}

/// Under their real names, these would take effect in the checkout and in `cargo package`.
fn real_name(path: &Path) -> PathBuf {
    match path.file_name().and_then(|name| name.to_str()) {
        Some("gitignore") => path.with_file_name(".gitignore"),
        Some("Cargo.toml.in") => path.with_file_name("Cargo.toml"),
        _ => path.to_owned(),
    }
}
