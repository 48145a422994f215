//! `ctl`: sends one request to a running host's control socket, and prints the reply.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use cotillion_runtime::manifest::{Diagnostic, Reader};
use serde_json::Value;

use crate::load::DEFAULT_FILE;
use crate::output::{self, text};
use crate::protocol::{Reply, Request};

#[derive(clap::Args)]
pub struct Args {
    /// The manifest whose `admin.control` names the socket
    #[arg(short, long, global = true, default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// The socket itself, in place of a manifest
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
    #[command(subcommand)]
    request: Request,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let socket = match args.socket {
        Some(socket) => socket,
        None => Reader::new().control_socket(&args.file)?.ok_or_else(|| {
            Diagnostic::new(format!("{} names no control socket", args.file.display()))
                .help("add `control = \"control.sock\"` to `[admin]`, and start the host again")
        })?,
    };
    let stream =
        UnixStream::connect(&socket).with_context(|| format!("cannot reach a host at {}", socket.display()))?;
    match (exchange(stream, &args.request).context("the host did not answer")?, args.request) {
        (Reply::Status(status), Request::Status { json: true }) => output::print_json(&status),
        (Reply::Status(status), _) => output::print(table(&status)),
        (Reply::Done(message), _) => output::print(message + "\n"),
        (Reply::Failed(message), _) => Err(anyhow::Error::msg(message)),
    }
}

fn exchange(mut stream: UnixStream, request: &Request) -> anyhow::Result<Reply> {
    stream.write_all(text::json_line(request).as_bytes())?;
    let line = BufReader::new(stream).lines().next().context("it has exited")??;
    Ok(serde_json::from_str(&line)?)
}

fn table(status: &Value) -> String {
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let mut rows = vec![["COMPONENT", "STATE", "INSTANCES", "RESTARTS", "MEMORY", "LAST ERROR"].map(String::from)];
    for component in status["components"].as_array().into_iter().flatten() {
        rows.push([
            word(&component["name"]),
            word(&component["state"]),
            format!("{}/{}", number(&component["instances"]), number(&component["desiredInstances"])),
            number(&component["restarts"]).to_string(),
            ByteSize(number(&component["memoryBytes"])).to_string(),
            word(&component["lastError"]["message"]).lines().next().unwrap_or_default().chars().take(100).collect(),
        ]);
    }
    let uptime = Duration::from_millis(status["uptimeMs"].as_f64().unwrap_or_default() as u64);
    format!(
        "{}: {}, up {}\n\n{}",
        word(&status["name"]),
        word(&status["state"]),
        text::duration(uptime),
        text::table(&rows)
    )
}
