//! The `cotillion-host` command. Each layer imports only those listed before it.
//!
//! | Layer | Job |
//! |---|---|
//! | `protocol` | The messages between `ctl` and the daemon |
//! | `output` | Text, stdout, and the log on stderr |
//! | `load` | Finds a manifest, and shows the progress of its load |
//! | `build` | Runs the `build` commands |
//! | `telemetry` | Turns events into log lines, files, metrics, traces and notices for systemd |
//! | `daemon` | The process of `run`: signals, reloads, the admin listener and the control socket |
//! | `commands` | The command line, and the commands that end by themselves |

mod build;
mod commands;
mod daemon;
mod load;
mod output;
mod protocol;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;
use cotillion_runtime::Diagnostic;

use commands::Command;
use output::log::Log;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == load::COMPILER_ARGUMENT) {
        return cotillion_runtime::compile_for_parent();
    }
    let command = Command::parse();
    let log = match Log::install(command.log_options()) {
        Ok(log) => log,
        Err(error) => {
            eprintln!("error: cannot set up the log: {error}");
            return ExitCode::FAILURE;
        }
    };
    let code = command.run(&log).map_or_else(|error| report(&error, &log), |()| ExitCode::SUCCESS);
    log.close();
    code
}

/// A `Diagnostic` means that the input was bad and nothing was started. Any other error means that the work failed.
fn report(error: &anyhow::Error, log: &Log) -> ExitCode {
    if let Some(diagnostic) = error.downcast_ref::<Diagnostic>() {
        log.diagnostic(tracing::Level::ERROR, diagnostic);
        return ExitCode::from(2);
    }
    tracing::error!("{error:#}");
    ExitCode::FAILURE
}
