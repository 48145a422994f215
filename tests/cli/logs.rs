//! The log: its formats, its terminal view, and a reader that does not read.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use cotillion_test_support::{Event, Signal, Value, assert_contains, eventually, http, project};
use rustix::process::{Pid, kill_process};

const NOISY: &str = r#"
    [components.a]
    wasm = "scripted.wasm"
    config.start = "log red $(char 27) $(char 13) $(char 155) end"
    config.stop = "error first $(char 10) second"
"#;

#[test]
fn a_guests_text_cannot_pass_for_a_line_of_its_own() {
    let log = project!("{NOISY}").output(&["run", "--once"]).stderr;
    assert_contains(&log, &[r"a[0] stdout: red \u{1b} \r \u{9b} end", "ERROR a|  second"]);
    assert!(!log.contains(|c: char| c.is_control() && c != '\n'), "{log:?}");
    assert!(log.lines().all(|line| humantime::parse_rfc3339(&line[..24]).is_ok()), "{log}");
}

#[test]
fn in_json_every_line_is_an_object_that_names_its_component() {
    let project = project!("{NOISY}");
    let lines = |args: &[&str]| -> Vec<Value> {
        let log = project.output(&[&["run", "--once", "--log-format", "json"], args].concat()).stderr;
        assert!(!log.contains(|c: char| c.is_control() && c != '\n'), "{log:?}");
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let log = lines(&[]);
    assert!(log.iter().all(|line| ["time", "level", "component", "message"].iter().all(|key| line[key].is_string())));
    let printed = log.iter().find(|line| line["stream"] == "stdout").unwrap();
    assert_eq!(printed["component"], "a");
    assert_eq!(printed["message"], "red \u{1b} \r \u{9b} end");

    assert!(lines(&["--log-level", "error"]).iter().all(|line| line["level"] == "error"));
    assert_contains(lines(&["absent.toml"])[0]["message"].as_str().unwrap(), &["cannot read absent.toml"]);
}

#[test]
fn a_trap_shows_the_panic_and_a_backtrace_with_names() {
    let outcome =
        project!("[components.a]\nwasm = 'scripted.wasm'\nconfig.start = 'panic out of cheese'").output(&["run"]);
    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stderr, &["out of cheese"]);
    assert!(
        outcome.stderr.lines().any(|line| line.contains("ERROR a| ") && line.contains("script::")),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_terminal_gets_colour_and_progress() {
    let project = project!("[components.a]\nwasm = 'plain.wasm'");
    let run = format!("'{}' run --once --cache-dir cold", env!("CARGO_BIN_EXE_cotillion-host"));
    let mut terminal = Command::new("script");
    terminal.args(["--quiet", "--return", "--command", &run, "/dev/null"]).current_dir(project.path("."));
    terminal.env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR");
    let mut session = project.spawn(terminal);
    assert_eq!(session.wait_exit(), 0);
    assert_contains(session.stdout(), &["compiling a", "\u{1b}[32mINFO", "compiled in ", "started in "]);
    assert!(!session.stdout().split_once("started in ").unwrap().1.contains("compiling"), "the spinner is left behind");
}

#[test]
fn an_unread_stderr_blocks_neither_probes_nor_the_exit_and_its_losses_are_counted() {
    let project = project!(
        r#"
        [components.a]
        wasm = "scripted.wasm"
        config.start = "flood 10000000"
        limits.log-rate = "1GiB"
        [admin]
        listen = "127.0.0.1:0"
        "#
    );
    let mut command = project.command(&["run", "--events", "-"]);
    let mut host = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(host.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| Event(serde_json::from_str(&line.unwrap()).unwrap()));
    let admin = events.next().unwrap()["address"].as_str().unwrap().parse().unwrap();
    events.find(|event| event.is("system_ready")).unwrap();

    let (ready, metrics) =
        (http::Request::get(admin, "/health/ready").send(), http::Request::get(admin, "/metrics").send());
    kill_process(Pid::from_child(&host), Signal::TERM).unwrap();
    eventually("the host to exit", || host.try_wait().unwrap());
    assert!(host.wait().unwrap().success());
    assert_eq!(ready.status, 200);
    let dropped =
        metrics.body.lines().find_map(|line| line.strip_prefix("cotillion_dropped_log_lines_total{component=\"a\"} "));
    assert!(dropped.unwrap().parse::<u64>().unwrap() > 0);
    assert!(events.last().unwrap().is("system_stop_succeeded"));
}
