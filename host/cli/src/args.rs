//! The command line.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::{check, compile, ctl, deploy, inspect, log, new, run};

/// Runs a system of sandboxed WebAssembly components: starts them in order, and stops them in reverse.
#[derive(Parser)]
#[command(name = "cotillion-host", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a system until a signal stops it
    Run(run::Args),
    /// Validate, compile and link a system, and show its order, links and grants
    Check(check::Args),
    /// Fill the cache, so that a later run compiles nothing
    Compile(compile::Args),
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
}

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cotillion-host", &mut script);
    // clap_complete 4.6 spells a name with a hyphen in two ways, so that bash would match no subcommand.
    String::from_utf8_lossy(&script).replace("cotillion__subcmd__host", "cotillion__host")
}

/// The manifest that a command reads if it is given none.
pub const DEFAULT_FILE: &str = "system.toml";

#[derive(clap::Args)]
pub struct CacheArgs {
    /// Where compiled and pulled components are kept [default: cotillion-host in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "COTILLION_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
}
