//! `ctl`: sends one request to a running host's control socket, and prints the reply.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use cotillion_runtime::manifest::Diagnostic;
use serde_json::{Value, json};

use crate::load::{DEFAULT_FILE, VariableArgs};
use crate::output::{self, text};
use crate::protocol::{PluginRequest, Reply, Request, at_socket};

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
    /// Print JSON. For `status`, that is what /status answers
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    variables: VariableArgs,
    #[command(subcommand)]
    request: Request,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let file = if args.file.is_dir() { args.file.join(DEFAULT_FILE) } else { args.file };
    let socket = match args.socket {
        Some(socket) => socket,
        None => args.variables.reader()?.control_socket(&file)?.ok_or_else(|| {
            Diagnostic::new(format!("{} names no control socket", file.display()))
                .help("add `control = \"control.sock\"` to `[admin]`, and start the host again")
        })?,
    };
    let mut upload = None;
    if let Request::Plugin(PluginRequest::Put { file, size, .. }) = &mut args.request {
        let open = || -> io::Result<_> {
            let length = Some(file.metadata()?)
                .filter(|it| it.is_file())
                .ok_or_else(|| io::Error::other("it is not a file"))?
                .len();
            Ok((Some(File::open(&file)?), length))
        };
        (upload, *size) =
            open().map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", file.display())))?;
    }
    let stream = at_socket(&socket, |path| UnixStream::connect(path))
        .with_context(|| format!("cannot reach a host at {}", socket.display()))?;
    match (exchange(stream, &args.request, upload).context("the host did not answer")?, args.request) {
        (Reply::Status(value), _) if args.json => output::print_json(&value),
        (Reply::Status(members), Request::Plugin(PluginRequest::List { .. })) => output::print(member_table(&members)),
        (Reply::Status(usage), Request::Plugin(PluginRequest::Usage(_))) => output::print(usage_table(&usage)),
        (Reply::Status(lines), Request::Plugin(_)) => output::print(
            items(&lines).map(|it| format!("{}\n", text::escaped(it.as_str().unwrap_or_default()))).collect::<String>(),
        ),
        (Reply::Status(answer), Request::Call { .. }) => {
            output::print(answer["result"].as_str().map(|value| format!("{value}\n")).unwrap_or_default())
        }
        (Reply::Status(status), _) => output::print(table(&status)),
        (Reply::Done(message), _) if args.json => output::print_json(&json!({ "ok": true, "message": message })),
        (Reply::Done(message), _) => output::print(message + "\n"),
        (Reply::Failed(message), _) => {
            args.json.then(|| output::print_json(&json!({ "ok": false, "error": message }))).transpose()?;
            Err(anyhow::Error::msg(message))
        }
    }
}

fn exchange(mut stream: UnixStream, request: &Request, upload: Option<File>) -> anyhow::Result<Reply> {
    stream.write_all(text::json_line(request).as_bytes())?;
    // The host answers without reading a file that is too large, and says so if one comes short.
    _ = upload.map(|mut file| io::copy(&mut file, &mut stream).and(stream.shutdown(Shutdown::Write)));
    let line = BufReader::new(stream).lines().next().context("it has exited")??;
    Ok(serde_json::from_str(&line)?)
}

fn member_table(members: &Value) -> String {
    let row = |it: &Value| {
        let (name, sha256) =
            (format!("{}/{}", line(&it["set"]), line(&it["name"])), format!("{:.12}", line(&it["sha256"])));
        [name, line(&it["state"]), sha256, line(&it["error"])]
    };
    let head = ["MEMBER", "STATE", "SHA256", "ERROR"].map(String::from);
    text::table(&Vec::from_iter([head].into_iter().chain(items(members).map(row))))
}

fn usage_table(usage: &Value) -> String {
    let [calls, failures] = ["calls", "failures"].map(|key| number(&usage[key]).to_string());
    let (cpu, memory) = (time(&usage["cpuMs"]), ByteSize(number(&usage["memoryBytes"])).to_string());
    let head = ["CALLS", "FAILURES", "CPU", "MEMORY", "LAST FAILURE"].map(String::from);
    text::table(&[head, [calls, failures, cpu, memory, line(&usage["lastFailure"]["message"])]])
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
        if let Some(counts) = component["members"].as_object() {
            let counts =
                counts.iter().filter(|(_, count)| **count != 0).map(|(state, count)| format!(", {count} {state}"));
            let total = text::count(
                component["members"].as_object().into_iter().flatten().map(|(_, it)| number(it)).sum(),
                "member",
            );
            notes.push(format!("{}: {total}{}", line(&component["name"]), counts.collect::<String>()));
        }
        notes.extend(
            component
                .get("nextRun")
                .map(|next| format!("{}: the next run is at {}", line(&component["name"]), line(next))),
        );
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
