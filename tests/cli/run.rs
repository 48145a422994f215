//! `run`: its flags, and what it does before there is a system.

use std::net::TcpListener;
use std::process::Command;

use cotillion_test_support::{Event, Project, Signal, assert_contains, guest, project};

const PLAIN: &str = "[components.a]\nwasm = 'plain.wasm'\n";

#[test]
fn once_starts_and_stops_and_says_how_long_each_step_took() {
    let outcome = project!("{PLAIN}").output(&["run", "--once"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (0, ""));
    assert_contains(outcome.stderr, &["a: started in ", ": ready", "a: stopped in ", "the system stopped in "]);
}

#[test]
fn once_exits_1_when_the_start_fails() {
    let outcome =
        project!("[components.a]\nwasm = 'scripted.wasm'\nconfig.start = 'error no luck'").output(&["run", "--once"]);
    assert_eq!(outcome.code, 1);
    assert_contains(outcome.stderr, &["a: failed to start after ", "no luck"]);
}

#[test]
fn events_are_appended_to_a_file() {
    let project = project!("{PLAIN}");
    for _ in 0..2 {
        assert_eq!(project.output(&["run", "--once", "--events", "events.jsonl"]).code, 0);
    }
    let text = project.read("events.jsonl");
    let events: Vec<_> = text.lines().map(|line| Event(serde_json::from_str(line).unwrap())).collect();
    assert_eq!(events.iter().filter(|event| event.is("component_start_succeeded a")).count(), 2);
    assert!(events.last().unwrap().is("system_stop_succeeded"));
}

#[test]
fn bad_usage_exits_2_before_anything_starts() {
    let project = project!("{PLAIN}");
    for (args, message) in [
        (&["run", "absent.toml"][..], "cannot read absent.toml"),
        (&["run", "absent.wasm"], "absent.wasm"),
        (&["run", "--events", "absent/events"], "cannot write events to absent/events"),
        (&["run", "--timeline", "absent/chart.svg"], "cannot write the timeline to absent/chart.svg"),
        (&["run", "--log-format", "xml"], "text, json"),
        (&["run", "--once", "--watch"], "cannot be used with"),
        (&["run", "--listen", "127.0.0.1:0"], "lone component"),
    ] {
        let outcome = project.output(args);
        assert_eq!(outcome.code, 2, "{args:?}");
        assert_contains(&outcome.stderr, &[message]);
        assert!(!outcome.stderr.contains("started"), "{}", outcome.stderr);
    }
}

#[test]
fn a_folder_stands_for_its_manifest() {
    let project = project!();
    project.copy_guest("plain", "mes données/plain.wasm").write("mes données/system.toml", PLAIN);
    assert_eq!(project.output(&["run", "--once", "mes données"]).code, 0);
}

#[test]
fn a_lone_component_runs_with_no_manifest() {
    let project = project!();
    assert_eq!(project.output(&["run", "--once", guest("plain").to_str().unwrap()]).code, 0);

    let mut host = project.run_with(&[guest("stock_http").to_str().unwrap(), "--listen", "127.0.0.1:0"]);
    assert_eq!(host.script("stock_http", "say hello"), "hello");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_taken_admin_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let outcome = project!("{PLAIN}[admin]\nlisten = '{address}'").output(&["run"]);
    assert_eq!(outcome.code, 1);
    assert_contains(outcome.stderr, &["admin listener", &address]);
}

/// A system whose load cannot end: its component comes from a registry that never answers.
fn stuck_loading(more: &str) -> (Project, TcpListener) {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = registry.local_addr().unwrap();
    (project!("[components.slow]\nwasm = 'oci://{address}/slow:1'\n[admin]\nlisten = '127.0.0.1:0'\n{more}"), registry)
}

#[test]
fn while_loading_it_is_live_and_unready_and_a_signal_ends_it_cleanly() {
    let (project, _registry) = stuck_loading("control = 'control.sock'");
    let mut host = project.run();
    assert_eq!(host.get("admin", "/health/live").status, 200);
    let ready = host.get("admin", "/health/ready");
    assert_eq!(ready.status, 503);
    assert_eq!(ready.json()["state"], "starting");
    assert_eq!(ready.json()["waitingFor"][0], "slow");
    assert_contains(host.get("admin", "/metrics").expect_ok(), &["cotillion_system_state{state=\"starting\"} 1"]);

    host.wait_log("still waiting for slow to load");
    assert_contains(project.output(&["ctl", "status"]).stdout, &["starting", "slow"]);
    let refused = project.output(&["ctl", "stop"]);
    assert_eq!(refused.code, 1);
    assert_contains(refused.stderr, &["still compiling"]);

    host.signal(Signal::HUP);
    assert_eq!(host.stop(), 0);
    assert!(host.events_like("system_start_initiated").is_empty());
    assert!(!project.path("control.sock").exists());
}

#[test]
fn a_signal_in_the_middle_of_a_compilation_does_not_wait_for_it() {
    let project = project!("[components.a]\nwasm = 'scripted.wasm'");
    let mut host = project.run_with(&["--cache-dir", "cold", "--log-level", "debug"]);
    host.wait_log("a: compiling");
    assert_eq!(host.stop(), 0);
    assert!(!host.log().contains("compiled in") && host.events().is_empty(), "{}", host.log());
}

/// The first process of a namespace gets only the signals that it handles.
#[test]
fn as_pid_1_it_stops_on_sigterm() {
    let project = project!("{PLAIN}");
    let namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"];
    let mut host = project.spawn(project.command_under(&namespace, &["run", "--events", "-"]));
    host.wait_event("system_ready");
    let inner = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", host.pid())).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", inner.trim())).unwrap();
    assert!(status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1")), "{status}");
    assert!(Command::new("sh").args(["-c", &format!("kill {inner}")]).status().unwrap().success());
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(host.names("component_stop_succeeded"), ["a"]);
}

#[test]
fn the_signal_keys_choose_what_stops_exits_and_forces() {
    let project = project!(
        r#"
        [components.a]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config.stop = "gate stop"
        timeouts = "80s"
        [admin]
        control = "control.sock"
        [shutdown]
        stop-on = ["usr1"]
        exit-on = ["SIGHUP"]
        force-on = ["sigquit"]
        "#
    );
    project.open_gate("stop");
    let mut host = project.start();
    host.signal(Signal::QUIT);
    host.wait_log("SIGQUIT: ignored");
    host.signal(Signal::USR1);
    host.wait_event("system_stop_succeeded");
    assert_eq!(project.output(&["ctl", "start"]).code, 0);

    project.close_gate("stop");
    host.signal(Signal::HUP);
    host.wait_nth_event("component_stop_initiated a", 2);
    host.wait_log("still waiting for a to stop");
    host.signal(Signal::QUIT);
    assert_eq!(host.wait_exit(), 1);
    assert_contains(host.log().lines().last().unwrap(), &["ERROR", "a to stop"]);
}

#[test]
fn the_soft_limit_on_open_files_is_raised_to_the_hard_one() {
    let project = project!("{PLAIN}");
    let host = project.spawn(project.command_under(&["prlimit", "--nofile=100:900"], &["run", "--events", "-"]));
    host.wait_event("system_ready");
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", host.pid())).unwrap();
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert!(open_files.split_whitespace().eq(["900", "900", "files"]), "{open_files}");
}
