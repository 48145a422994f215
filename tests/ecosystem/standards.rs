//! `wasi:config` and `wasi:logging`, for a guest that knows nothing of this host.

use cotillion_test_support::{Host, Value, assert_contains};

use crate::{api, lone};

const LEVELS: [&str; 6] = ["trace", "debug", "info", "warn", "error", "critical"];

fn start(keys: &str, args: &[&str]) -> Host {
    let project = lone("config_and_logging", keys).env("COLOUR", "blue");
    project.write("password", "sesame\n").run_with(args)
}

/// Logs at each level, and gives the level in the log of each entry that came through.
fn logged_levels(args: &[&str]) -> Vec<String> {
    let mut host = start("", &[&["--log-format", "json"], args].concat());
    for level in LEVELS {
        host.script("api", &format!("log-at {level} billing an entry"));
    }
    assert_eq!(host.stop(), 0);
    let log = host.log();
    let entries = log.lines().map(|line| line.parse::<Value>().unwrap()).filter(|line| line["message"] == "an entry");
    let level = |entry: Value| {
        assert_eq!([&entry["component"], &entry["context"]], ["api", "billing"]);
        entry["level"].as_str().unwrap().to_owned()
    };
    entries.map(level).collect()
}

#[test]
fn config_is_the_components_own_table() {
    let mut host = start(
        "config = { colour = '${COLOUR}', count = 3, empty = '', password = { file = 'password' } }
         env.variable = 'not config'
         [components.other]
         wasm = 'plain.wasm'
         config.value = 'not its own'",
        &["--log-level", "trace"],
    );
    assert_eq!(host.script("api", "config colour; config empty"), "Some(\"blue\")\nSome(\"\")");
    assert_eq!(host.script("api", "config value; config variable"), "None\nNone");
    let all = r#"[("colour", "blue"), ("count", "3"), ("empty", ""), ("password", "sesame")]"#;
    assert_eq!(host.script("api", "all-config"), all);
    assert_eq!(host.stop(), 0);
    assert!(!host.log().contains("sesame"));
}

#[test]
fn entries_keep_their_level_and_context() {
    assert_eq!(logged_levels(&["--log-level", "trace"]), ["trace", "debug", "info", "warn", "error", "error"]);
}

#[test]
fn the_hosts_log_level_filters_them() {
    assert_eq!(logged_levels(&[]), ["info", "warn", "error", "error"]);
    assert_eq!(logged_levels(&["--log-level", "error"]), ["error", "error"]);
}

#[test]
fn an_entry_cannot_pass_for_another_or_steer_a_terminal() {
    let mut host = start("", &[]);
    host.script("api", "log-at info $(char 27) one $(char 10) ERROR host: forged $(char 27) [2J");
    assert_eq!(host.stop(), 0);
    assert_contains(host.wait_log("forged"), &["INFO", "api"]);
    assert!(!host.log().contains('\x1b'));
}

#[test]
fn entries_count_against_the_log_rate() {
    let mut host = start("limits.log-rate = '8KiB'", &[]);
    host.script("api", "repeat 2000 (log-at info $(bytes 1000) $(bytes 1000))");
    assert_eq!(host.stop(), 0);
    assert!(host.log().len() < 1_000_000, "{} bytes were logged", host.log().len());
    host.wait_log_with(&["api", "limits.log-rate"]);
}

#[test]
fn an_async_guest_has_both_too() {
    let host = api("config.colour = 'green'").start();
    host.script("api", "standard-log the colour is $(standard-config colour)");
    assert_contains(host.wait_log("the colour is green"), &["WARN", "api"]);
}
