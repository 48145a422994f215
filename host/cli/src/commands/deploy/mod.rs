//! `deploy`: what Kubernetes or systemd needs to run a system, worked out from its manifest.

mod kubernetes;
mod systemd;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use cotillion_runtime::manifest::{Diagnostic, Manifest};

use super::runtime;
use crate::load::VariableArgs;
use crate::output::log::Log;
use crate::{load, output};

/// The host needs this long after a shutdown to write its last logs, events and spans.
const EXIT_MARGIN: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
enum Target {
    /// Print a Deployment, and the objects that go with it
    Kubernetes(kubernetes::Args),
    /// Print a service unit
    Systemd(systemd::Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    target: Target,
    #[command(flatten)]
    variables: VariableArgs,
}

pub fn run(Args { target, variables }: Args, log: &Log) -> anyhow::Result<()> {
    output::print(match target {
        Target::Kubernetes(args) => {
            runtime()?.block_on(kubernetes::render(&read(&args.file, &variables)?, &args, log))?
        }
        Target::Systemd(args) => systemd::render(&read(&args.file, &variables)?, &args)?,
    })
}

/// No secret is read, so none can be printed.
fn read(file: &Path, variables: &VariableArgs) -> Result<Manifest, Diagnostic> {
    let manifest = load::manifest(file, &variables.reader()?.skip_secrets())?;
    if manifest.lone {
        return Err(Diagnostic::new("`deploy` takes a system.toml, which says where the component listens"));
    }
    Ok(manifest)
}

/// How long the supervisor should wait before it kills the host.
fn grace_seconds(manifest: &Manifest) -> u64 {
    (cotillion_runtime::shutdown_time(manifest).longest() + EXIT_MARGIN).as_secs_f64().ceil() as u64
}

/// The variables that hold no secret, with the values that they have here. The deployment needs
/// the same ones, since its ports and limits were worked out from them.
fn plain_variables(manifest: &Manifest) -> impl Iterator<Item = (&str, String)> {
    let names = manifest.inputs.variables.difference(&manifest.inputs.secret_variables);
    names.filter_map(|name| Some((name.as_str(), manifest.inputs.values.get(name)?.expose().to_owned())))
}

/// The folders that the host or a guest writes to.
fn written_folders(manifest: &Manifest) -> BTreeSet<&Path> {
    data_folders(manifest).chain(manifest.admin.control.as_deref().and_then(Path::parent)).collect()
}

/// Those of them that must outlast the process.
fn data_folders(manifest: &Manifest) -> impl Iterator<Item = &Path> {
    manifest.components.values().flat_map(|it| it.settings.written_folders()).map(|(_, folder)| folder)
}

/// Where components and listeners serve HTTP, each with its name.
fn addresses(manifest: &Manifest) -> impl Iterator<Item = (&String, SocketAddr)> {
    let own = manifest.components.iter().filter_map(|(name, it)| Some((name, it.settings.listen?)));
    own.chain(manifest.listeners.iter().map(|(name, it)| (name, it.listen)))
}

fn has_privileged_port(manifest: &Manifest) -> bool {
    let settings = || manifest.components.values().map(|component| &component.settings);
    let listeners = addresses(manifest).map(|(_, address)| address).chain(manifest.admin.listen).map(|it| it.port());
    let bound = settings().flat_map(|it| &it.allow.bind).filter_map(|grant| grant.port);
    listeners.chain(bound).any(|port| (1..1024).contains(&port))
}

/// A name that suits both a Kubernetes object and a Unix user, if `name` has a letter to begin it.
fn label(name: &str) -> Option<String> {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let joined = words.join("-").to_ascii_lowercase();
    let label = format!("{:.31}", joined.trim_start_matches(|c: char| !c.is_ascii_alphabetic()));
    (!label.is_empty()).then(|| label.trim_end_matches('-').to_owned())
}

fn system_label(manifest: &Manifest) -> Result<String, Diagnostic> {
    label(&manifest.name).ok_or_else(|| {
        let error =
            manifest.system_diagnostic("system.name", "the system's name has no ASCII letter to name a service with");
        error.help("set `name` in `[system]`, such as `name = \"orders\"`")
    })
}
