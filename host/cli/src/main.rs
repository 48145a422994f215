//! The `cotillion-host` command.

mod args;
mod check;
mod compile;
mod ctl;
mod deploy;
mod failure;
mod inspect;
mod load;
mod log;
mod new;
mod outbox;
mod run;
mod shutdown_time;
mod text;

use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::{Builder, Runtime};

use args::{Cli, Command};
use failure::Failure;
use log::Log;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    let log = match Log::install(command.log_options()) {
        Ok(log) => log,
        Err(error) => {
            eprintln!("error: cannot set up the log: {error}");
            return ExitCode::FAILURE;
        }
    };
    let outcome = perform(command, &log).inspect_err(|failure| log.failure(failure));
    log.close();
    outcome.map_or_else(|failure| failure.exit_code(), |()| ExitCode::SUCCESS)
}

fn perform(command: Command, log: &Log) -> Result<(), Failure> {
    match command {
        Command::Run(args) => run::run(args, log),
        Command::Check(args) => runtime()?.block_on(check::run(args, log)),
        Command::Compile(args) => runtime()?.block_on(compile::run(args, log)),
        Command::Inspect(args) => runtime()?.block_on(inspect::run(args, log)),
        Command::New(args) => new::run(args).map_err(|error| Failure::input(format!("{error:#}"))),
        Command::Ctl(args) => ctl::run(args),
        Command::Deploy(target) => deploy::run(target, log),
        Command::Schema => text::print_json(&cotillion_runtime::manifest::json_schema()),
        Command::Completions { shell } => text::print(args::completions(shell)),
    }
}

/// It is never dropped, since that would wait for any compilation or blocked file operation.
fn runtime() -> Result<&'static Runtime, Failure> {
    let runtime = Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Operation(format!("cannot start the host's threads: {error}")))?;
    Ok(Box::leak(Box::new(runtime)))
}
