//! The command line.

mod check;
mod ctl;
mod deploy;
mod inspect;
mod new;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use cotillion_runtime::manifest::{Diagnostic, Reader, json_schema};
use tokio::runtime::{Builder, Runtime};

use crate::load::{self, SystemArgs};
use crate::output::log::{self, Log};
use crate::{daemon, output};

/// Runs a system of sandboxed WebAssembly components: starts them in order, and stops them in reverse.
#[derive(Parser)]
#[command(name = "cotillion-host", version)]
pub enum Command {
    /// Run a system until a signal stops it
    Run(daemon::Args),
    /// Validate, compile and link a system, and show its order, links and grants
    Check(check::Args),
    /// Fill the cache, so that a later run compiles nothing
    Compile(SystemArgs),
    /// Show a component's exports, imports, digest and the grants it may need
    Inspect(inspect::Args),
    /// Write a project that builds and runs
    New(new::Args),
    /// Steer a running host
    Ctl(ctl::Args),
    /// Print Kubernetes objects or a systemd unit
    #[command(subcommand)]
    Deploy(deploy::Target),
    /// Print the JSON Schema of system.toml
    Schema,
    /// Print a shell's completion script
    Completions { shell: Shell },
}

impl Command {
    pub fn log_options(&self) -> log::Options {
        match self {
            Self::Run(args) => args.log,
            _ => log::Options::default(),
        }
    }

    pub fn run(self, log: &Log) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => daemon::run(args, log, runtime()?),
            Self::Check(args) => runtime()?.block_on(check::run(args, log)),
            Self::Compile(args) => {
                // An image is built where there are no secrets.
                let manifest = load::manifest(&args.file, &Reader::new().skip_secrets())?;
                Ok(runtime()?.block_on(load::loader(&args.cache, log).compile(&manifest))?)
            }
            Self::Inspect(args) => runtime()?.block_on(inspect::run(args, log)),
            Self::New(args) => new::run(args).map_err(|error| Diagnostic::new(format!("{error:#}")).into()),
            Self::Ctl(args) => ctl::run(args),
            Self::Deploy(target) => deploy::run(target, log),
            Self::Schema => output::print_json(&json_schema()),
            Self::Completions { shell } => output::print(completions(shell)),
        }
    }
}

/// The runtime is never dropped, since that would wait for any compilation or blocked file operation.
fn runtime() -> anyhow::Result<&'static Runtime> {
    let runtime = Builder::new_multi_thread().enable_all().build().context("cannot start the host's threads")?;
    Ok(Box::leak(Box::new(runtime)))
}

fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "cotillion-host", &mut script);
    // clap_complete 4.6 spells a name with a hyphen in two ways, so that bash would match no subcommand.
    String::from_utf8_lossy(&script).replace("cotillion__subcmd__host", "cotillion__host")
}
