//! The command line.

mod call;
mod check;
mod ctl;
mod deploy;
mod inspect;
mod new;
mod wit;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use cotillion_runtime::manifest::{Diagnostic, json_schema};
use tokio::runtime::{Builder, Runtime};

use crate::load::{self, SystemArgs};
use crate::output::log::{self, Log};
use crate::{build, daemon, output};

/// Runs a system of sandboxed WebAssembly components: starts them in order, and stops them in reverse.
#[derive(Parser)]
#[command(name = "cotillion-host", version)]
pub enum Command {
    /// Run a system until a signal stops it
    Run(daemon::Args),
    /// Run each component's `build` command
    Build(SystemArgs),
    /// Build and run a system, and rebuild and reload it at each change
    Dev(daemon::Args),
    /// Start a lone component, call one of its exports, and print the result
    Call(call::Args),
    /// Validate, compile and link a system, and show its order, links and grants
    Check(check::Args),
    /// Fill the cache, so that a later run compiles nothing
    Compile(SystemArgs),
    /// Show a component's exports, imports, digest and the grants it may need
    Inspect(inspect::Args),
    /// Write a project that builds and runs
    New(new::Args),
    /// List the WIT packages that the host provides, or print one
    Wit { package: Option<String> },
    /// Steer a running host
    Ctl(ctl::Args),
    /// Print Kubernetes objects or a systemd unit
    Deploy(deploy::Args),
    /// Print the JSON Schema of system.toml
    Schema,
    /// Print a shell's completion script
    Completions { shell: Shell },
}

impl Command {
    pub fn log_options(&self) -> log::Options {
        match self {
            Self::Run(args) | Self::Dev(args) => args.log,
            _ => log::Options::default(),
        }
    }

    pub fn run(self, log: &Log) -> anyhow::Result<()> {
        match self {
            Self::Run(args) => daemon::run(args, log, runtime()?),
            Self::Build(args) => runtime()?.block_on(build::once(&args, log)),
            Self::Dev(args) => daemon::run(args.for_dev(), log, runtime()?),
            Self::Call(args) => runtime()?.block_on(call::run(args, log)),
            Self::Wit { package } => wit::run(package.as_deref()),
            Self::Check(args) => runtime()?.block_on(check::run(args, log)),
            Self::Compile(args) => {
                // An image is built where there are no secrets.
                let manifest = load::manifest(&args.file, &args.variables.reader()?.skip_secrets())?;
                Ok(runtime()?.block_on(load::loader(&args.cache, log).compile(&manifest))?)
            }
            Self::Inspect(args) => runtime()?.block_on(inspect::run(args, log)),
            Self::New(args) => new::run(args).map_err(|error| Diagnostic::new(format!("{error:#}")).into()),
            Self::Ctl(args) => ctl::run(args),
            Self::Deploy(args) => deploy::run(args, log),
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
