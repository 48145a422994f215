//! The `cotillion-host` command. Each layer imports only those listed before it.
//!
//! | Layer | Job |
//! |---|---|
//! | `failure`, `protocol`, `shutdown_time` | Plain data that the other layers share |
//! | `output` | Text, stdout, and the log on stderr |
//! | `load` | Finds a manifest, and shows the progress of its load |
//! | `telemetry` | Turns events into log lines, files, metrics, traces and notices for systemd |
//! | `daemon` | The process of `run`: signals, reloads, the admin listener and the control socket |
//! | `commands` | The command line, and the commands that end by themselves |

mod commands;
mod daemon;
mod failure;
mod load;
mod output;
mod protocol;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use output::log::Log;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Command::parse();
    let log = match Log::install(command.log_options()) {
        Ok(log) => log,
        Err(error) => {
            eprintln!("error: cannot set up the log: {error}");
            return ExitCode::FAILURE;
        }
    };
    let outcome = command.run(&log).inspect_err(|failure| log.failure(failure));
    log.close();
    outcome.map_or_else(|failure| failure.exit_code(), |()| ExitCode::SUCCESS)
}
