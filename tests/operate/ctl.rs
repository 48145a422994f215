use std::os::unix::fs::PermissionsExt;

use cotillion_test_support::{Project, Signal, Value, assert_contains, project};

use crate::{fail, succeed};

fn manifest(db: &str) -> String {
    format!(
        r#"
        [admin]
        listen = "127.0.0.1:0"
        control = "run/control.sock"

        [components.db]
        wasm = "scripted.wasm"
        {db}

        [components.api]
        wasm = "scripted.wasm"
        uses = ["db"]
        listen = "127.0.0.1:0"
        "#
    )
}

fn system(db: &str) -> Project {
    project!("{}", manifest(db))
}

fn state(project: &Project) -> Value {
    serde_json::from_str::<Value>(&succeed(project, &["ctl", "status", "--json"])).unwrap()["state"].take()
}

#[test]
fn status_is_a_table_and_the_socket_is_private() {
    let project = system("instances = 3");
    let mut host = project.start();
    let table = succeed(&project, &["ctl", "status"]);
    let rows: Vec<Vec<_>> = table.lines().skip(2).map(|row| row.split_whitespace().take(4).collect()).collect();
    assert_eq!(
        rows,
        [
            ["COMPONENT", "STATE", "INSTANCES", "RESTARTS"],
            ["db", "running", "3/3", "0"],
            ["api", "running", "1/1", "0"]
        ]
    );
    assert_eq!(project.path("run/control.sock").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(host.stop(), 0);
    assert!(!project.path("run/control.sock").exists());
    assert_contains(fail(&project, 1, &["ctl", "status"]), &["cannot reach a host", "control.sock"]);
}

#[test]
fn stop_start_restart_and_drain_steer_the_system() {
    let project = system("");
    let mut host = project.start();
    assert_eq!(succeed(&project, &["ctl", "stop"]), "stopped\n");
    assert_eq!(state(&project), "stopped");
    assert_eq!(host.get("admin", "/health/live").status, 503);

    succeed(&project, &["ctl", "start"]);
    assert_eq!(host.get("admin", "/health/ready").status, 200);

    succeed(&project, &["ctl", "drain"]);
    assert_eq!(state(&project), "draining");
    assert_eq!(host.get("admin", "/health/ready").status, 503);

    succeed(&project, &["ctl", "restart"]);
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_start_succeeded"), ["db", "api"].repeat(3));
    assert_eq!(host.names("component_stop_succeeded"), ["api", "db"].repeat(3));
}

#[test]
fn restart_with_a_name_touches_only_that_component() {
    let project = system("");
    let host = project.start();
    let counts = || host.script("api", "say $(count n) $(call db (count n))");
    assert_eq!(counts(), "1 1");
    succeed(&project, &["ctl", "restart", "db"]);
    assert_eq!(counts(), "2 1");
    assert_contains(fail(&project, 1, &["ctl", "restart", "nobody"]), &["nobody"]);
}

#[test]
fn a_failed_stop_halts_and_the_next_carries_on() {
    let project = system("config.stop = 'if $(count stops) 1 (error still busy) (say done)'");
    let _host = project.start();
    assert_contains(fail(&project, 1, &["ctl", "stop"]), &["still busy"]);
    fail(&project, 1, &["ctl", "start"]);
    succeed(&project, &["ctl", "stop"]);
    succeed(&project, &["ctl", "start"]);
}

#[test]
fn two_stops_at_once_are_one_stop() {
    let project = system("allow.read.'/gates' = 'gates'\nconfig.stop = 'gate stop'");
    let mut host = project.start();
    let mut clients = [(); 2].map(|()| project.spawn(project.command(&["ctl", "stop"])));
    host.wait_log("waiting at gate stop");
    assert_eq!(state(&project), "draining");
    project.open_gate("stop");
    assert_eq!(clients.each_mut().map(|client| client.wait_exit()), [0, 0]);
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_stop_initiated"), ["api", "db"]);
}

#[test]
fn reload_says_what_changed_and_a_broken_file_changes_nothing() {
    let project = system("config.version = 1");
    let host = project.start();
    let version = || host.script("api", "call db (config version)");
    assert_eq!(succeed(&project, &["ctl", "reload"]), "nothing has changed\n");

    project.manifest(&manifest("config.version = 2"));
    assert_contains(succeed(&project, &["ctl", "reload"]), &["reloaded db"]);
    assert_eq!(version(), "2");

    project.manifest(&manifest("timeouts = 5s"));
    assert_contains(fail(&project, 1, &["ctl", "reload"]), &["not valid TOML", "system.toml:8"]);
    host.wait_event("component_reload_failed");
    assert_eq!(version(), "2");

    project.manifest(&manifest("config.version = 3"));
    host.signal(Signal::HUP);
    host.wait_nth_event("component_reloaded db", 2);
    assert_eq!(version(), "3");
}

#[test]
fn a_stale_socket_is_replaced_but_a_live_one_or_a_file_is_not() {
    let project = project!("admin.control = 'control.sock'");
    let first = project.start();
    assert_contains(fail(&project, 1, &["run"]), &["another host is using it"]);
    assert_eq!(state(&project), "ready");

    drop(first);
    assert!(project.path("control.sock").exists());
    assert_eq!(project.start().stop(), 0);

    project.write("control.sock", "notes");
    assert_contains(fail(&project, 1, &["run"]), &["not a socket"]);
    assert_eq!(project.read("control.sock"), "notes");
}

#[test]
fn it_needs_a_socket_but_none_of_the_hosts_variables() {
    let project = project!("admin.control = 'control.sock'\nsystem.name = '${{NAME}}'");
    let _host = project.clone().env("NAME", "orders").start();
    assert!(succeed(&project, &["ctl", "-f", "system.toml", "status"]).starts_with("orders: ready"));

    project.manifest("");
    assert_contains(fail(&project, 2, &["ctl", "status"]), &["names no control socket", "[admin]"]);
    succeed(&project, &["ctl", "status", "--socket", "control.sock"]);
}
