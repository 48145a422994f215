//! `cotillion-host new`: writes a project that builds and runs.

mod plugin;
mod template;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use template::{Kind, Language};

const MAX_NAME: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make. The component takes its name
    #[arg(value_name = "NAME", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, ignore_case = true)]
    lang: Language,
    /// What it does. C and Go have only `service`
    #[arg(long, ignore_case = true, default_value = "service")]
    kind: Kind,
    /// Write a plugin for someone else's world: a .wit file, or a folder of them with any `deps`
    #[arg(long, value_name = "PATH", conflicts_with = "kind")]
    wit: Option<PathBuf>,
    /// That world, if its package has several
    #[arg(long, requires = "wit")]
    world: Option<String>,
}

pub fn run(Args { folder, lang, kind, wit, world }: Args) -> anyhow::Result<()> {
    let name = component_name(&folder)?;
    let mut files = template::render(lang, if wit.is_some() { Kind::Plugin } else { kind }, &name)?;
    files.extend(wit.as_ref().map(|wit| plugin::files(lang, wit, world.as_deref())).transpose()?.into_iter().flatten());
    let shown = folder.display();

    fs::create_dir_all(&folder).with_context(|| format!("cannot make the folder {shown}"))?;
    // A fresh clone or `git init` counts as empty.
    let mut entries = fs::read_dir(&folder).with_context(|| format!("cannot read the folder {shown}"))?;
    if !entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git")) {
        bail!("{shown} already has files in it: choose another name");
    }
    for (path, text) in files {
        let path = folder.join(path);
        write(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    }

    fs::create_dir_all(folder.join("wit/deps")).with_context(|| format!("cannot make a folder in {shown}"))?;

    let source = folder.join(lang.source(kind));
    let quote = if folder.to_string_lossy().contains(' ') { "'" } else { "" };
    let next =
        format!("  cd {quote}{shown}{quote}\n  {}", if wit.is_some() { "./test.sh" } else { "cotillion-host dev" });
    // The project is written, whether or not anyone is reading.
    let _ = writeln!(io::stdout(), "Made {name}. Its code is in {}. To run it:\n\n{next}", source.display());
    Ok(())
}

/// The name goes into TOML keys and Markdown as it is, so only plain ones are taken.
fn component_name(folder: &Path) -> anyhow::Result<String> {
    let folder = std::path::absolute(folder).context("cannot find the current folder")?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        (1..=MAX_NAME).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
        "{name:?} cannot name a component: use up to {MAX_NAME} ASCII letters, digits, `-` and `_`"
    );
    ensure!(name != "admin", "the name `admin` is reserved for the admin listener: choose another");
    Ok(name.into_owned())
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mode = if text.starts_with("#!/") { 0o777 } else { 0o666 };
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}
