//! A guest's stdout and stderr in the log.

use cotillion_test_support::{Host, Value, assert_contains, json};

use crate::plugin::{plugin, raw};

/// Runs a script as the start, in a log of the given format, to the host's exit.
fn run(script: &str, keys: &str, format: &str) -> Host {
    let project = plugin(&format!("config.start = '''{script}'''\n{keys}"));
    let mut host = project.run_with(&["--once", "--log-format", format]);
    assert_eq!(host.wait_exit(), 0);
    host
}

/// The entries of a JSON log that a guest wrote.
fn guest_entries(host: &Host) -> Vec<Value> {
    let entries = host.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    entries.into_iter().filter(|entry| entry.get("stream").is_some()).collect()
}

fn messages(host: &Host) -> Vec<String> {
    guest_entries(host).iter().map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_line_names_its_component_instance_and_stream() {
    let host = run("print one; warn two; log $(char 13); print three", "instances = 2", "json");
    let entries = guest_entries(&host);
    for instance in [0, 1] {
        let own = entries.iter().filter(|entry| entry["component"] == "plugin" && entry["instance"] == instance);
        let own: Vec<_> = own.map(|entry| json!([entry["stream"], entry["message"]])).collect();
        assert_eq!(own, [json!(["stderr", "two"]), json!(["stdout", "one"]), json!(["stdout", "three"])]);
    }
}

#[test]
fn a_guest_cannot_forge_a_line_or_an_event() {
    let forged = r#"{"event":"system_stop_failed","component":"bank"}"#;
    let breaks = [10, 13, 8, 11, 12, 27, 0x85, 0x9b, 0x2028, 0x2029, 0x202e];
    let script = breaks.map(|code| format!("print a; print $(char {code}); log {forged}")).join("; ");

    let host = run(&script, "", "text");
    assert!(host.events_like("system_stop_failed").is_empty());
    let log = host.log();
    let lines: Vec<_> = log.split('\n').filter(|line| line.contains("bank")).collect();
    assert_eq!(lines.len(), breaks.len());
    for line in lines {
        assert_contains(line, &[" plugin[0] stdout: "]);
        assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line:?}");
    }

    let host = run(&script, "", "json");
    assert!(guest_entries(&host).iter().all(|entry| entry["component"] == "plugin" && entry.get("event").is_none()));
    assert_eq!(messages(&host).iter().filter(|message| message.ends_with(forged)).count(), breaks.len());
}

#[test]
fn a_guests_error_cannot_forge_a_line_either() {
    let mut host = plugin("config.start = 'error bad $(char 10) INFO bank: paid $(char 27)'").run();
    assert_eq!(host.wait_exit(), 1);
    let log = host.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("bank")).collect();
    assert!(!lines.is_empty() && lines.iter().all(|line| line.contains("ERROR")), "{log}");
    assert!(!log.contains('\u{1b}'));
}

#[test]
fn a_long_line_is_split_between_characters_and_nothing_is_lost() {
    let host = run("print $(bytes 16383); print é; log $(bytes 20000)", "", "json");
    let lines = messages(&host);
    assert_eq!(lines.iter().map(String::len).collect::<Vec<_>>(), [16383, 16384, 3618]);
    assert_eq!(lines.concat(), format!("{}é{}", "x".repeat(16383), "x".repeat(20000)));
}

#[test]
fn output_over_the_rate_is_dropped_and_counted_and_costs_no_neighbour_a_line() {
    let neighbour = "[components.neighbour]\nwasm = 'scripted.wasm'\nlisten = '127.0.0.1:0'";
    let mut host = plugin(&format!("limits.log-rate = '4KiB'\n{neighbour}\n[admin]\nlisten = '127.0.0.1:0'")).start();
    host.script("plugin", "flood 1000000");
    host.script("neighbour", "repeat 100 log heard");
    let dropped = host.metric("cotillion_dropped_log_lines") as usize;
    assert_eq!(host.stop(), 0);

    let log = host.log();
    assert_eq!(log.matches("stdout: flood").count() + dropped, 1000);
    assert!((500..=996).contains(&dropped), "{dropped}");
    assert_eq!(log.matches("heard").count(), 100);
    host.wait_log_with(&["WARN", "plugin", "limits.log-rate (4.0 KiB a second)"]);
}

#[test]
fn neither_empty_lines_nor_denials_get_round_the_rate() {
    let host = run("repeat 5000 log", "limits.log-rate = '1KiB'", "json");
    assert!((1..2500).contains(&messages(&host).len()));
    let host = run("repeat 5000 try lookup refused.test", "", "text");
    assert!((1..2500).contains(&host.log().matches("was denied").count()));
}

#[test]
fn a_guest_cannot_make_the_hosts_libraries_flood_the_log() {
    let outcome = raw("repeat 1000 bad-request", "").output(&["run", "--once"]);
    assert_eq!(outcome.code, 0);
    assert!(outcome.stderr.lines().count() < 100, "{} lines", outcome.stderr.lines().count());
}
