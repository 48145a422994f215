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

/// `status` mentions what has kept an instance busy for this long.
const LONG_MS: u64 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest whose `admin.control` names the socket, or its folder
    #[arg(short, long, global = true, default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// The socket itself, in place of a manifest
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
    #[command(subcommand)]
    request: Request,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let file = if args.file.is_dir() { args.file.join(DEFAULT_FILE) } else { args.file };
    let socket = match args.socket {
        Some(socket) => socket,
        None => Reader::new().control_socket(&file)?.ok_or_else(|| {
            Diagnostic::new(format!("{} names no control socket", file.display()))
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
    let mut rows =
        vec![["COMPONENT", "STATE", "INSTANCES", "RESTARTS", "MEMORY", "CPU", "LAST ERROR"].map(String::from)];
    for component in items(&status["components"]) {
        rows.push([
            line(&component["name"]),
            line(&component["state"]),
            format!("{}/{}", number(&component["instances"]), number(&component["desiredInstances"])),
            number(&component["restarts"]).to_string(),
            ByteSize(number(&component["memoryBytes"])).to_string(),
            time(&component["cpuMs"]),
            line(&component["lastError"]["message"]),
        ]);
    }
    let state =
        if status["state"] == "ready" && status["ready"] == false { "unready".into() } else { line(&status["state"]) };
    let notes: String = notes(status).iter().map(|note| format!("\n{note}")).collect();
    let (name, uptime, end) =
        (line(&status["name"]), time(&status["uptimeMs"]), if notes.is_empty() { "" } else { "\n" });
    format!("{name}: {state}, up {uptime}\n\n{}{notes}{end}", text::table(&rows))
}

/// What is wrong, and who holds what.
fn notes(status: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    for kind in ["readiness", "liveness"] {
        for check in items(&status[format!("{kind}Checks")]).filter(|check| check["ok"] == false) {
            let [component, name, detail] = ["component", "name", "detail"].map(|key| line(&check[key]));
            notes.push(format!("{component}: the {kind} check {name} fails: {detail}"));
        }
    }
    for component in items(&status["components"]) {
        for busy in items(&component["busy"]).filter(|busy| number(&busy["elapsedMs"]) >= LONG_MS).take(5) {
            let caller = busy.get("caller").map(|caller| format!(" for {}", line(caller))).unwrap_or_default();
            let (name, with, elapsed) = (line(&component["name"]), line(&busy["with"]), time(&busy["elapsedMs"]));
            notes
                .push(format!("{name}: instance {} has been busy for {elapsed} with {with}{caller}", busy["instance"]));
        }
    }
    if let Some(failure) = status.get("lastReloadFailure") {
        let (name, time, error) = (line(&failure["name"]), line(&failure["time"]), line(&failure["error"]["message"]));
        notes.push(format!("{name}: the last reload failed at {time}: {error}"));
    }
    notes
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The start of a text that may be a guest's.
fn line(text: &Value) -> String {
    let first = text.as_str().and_then(|text| text.lines().next()).unwrap_or_default();
    first.chars().take(128).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}

fn number(value: &Value) -> u64 {
    value.as_f64().unwrap_or_default() as u64
}

fn time(millis: &Value) -> String {
    text::duration(Duration::from_millis(number(millis)))
}
