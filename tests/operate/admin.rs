//! `/status`, `/metrics` and the listener itself. The health rules have their tests in `run` and `http`.

use std::fs::File;
use std::net::TcpStream;
use std::process::Command;

use cotillion_test_support::http::Request;
use cotillion_test_support::{assert_contains, eventually, project, repository};

const SYSTEM: &str = r#"
    [components.db]
    wasm = "scripted.wasm"
    instances = 2
    config.password = "${SECRET}"

    [components.'odd "name" \']
    wasm = "plain.wasm"

    [components.api]
    wasm = "scripted.wasm"
    listen = "127.0.0.1:0"

    [admin]
    listen = "127.0.0.1:0"
"#;

#[test]
fn metrics_count_what_happened_and_promtool_accepts_them() {
    let project = project!("{SYSTEM}").env("SECRET", "hunter2");
    let host = project.start();
    for _ in 0..3 {
        host.script("api", "call db (say hello)");
    }
    assert_eq!(Request::script(host.address("api"), "trap").send().status, 500);
    host.wait_event("component_restarted api");

    let metrics = eventually("four requests to be counted", || {
        Some(host.get("admin", "/metrics"))
            .filter(|it| it.body.contains("duration_seconds_count{component=\"api\"} 4\n"))
    });
    assert_eq!(metrics.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    assert_contains(
        &metrics.body,
        &[
            "cotillion_system_state{state=\"ready\"} 1\n",
            "cotillion_system_state{state=\"draining\"} 0\n",
            "cotillion_state{component=\"db\",state=\"running\"} 1\n",
            "cotillion_instances{component=\"db\"} 2\n",
            "cotillion_calls_total{component=\"db\"} 3\n",
            "cotillion_restarts_total{component=\"api\"} 1\n",
            "cotillion_failures_total{component=\"api\"} 1\n",
            "cotillion_request_duration_seconds_bucket{component=\"api\",le=\"+Inf\"} 4\n",
            "cotillion_start_duration_seconds{component=\"odd \\\"name\\\" \\\\\"} ",
        ],
    );
    assert!(metrics.body.lines().all(|line| line.starts_with("# ") || line.starts_with("cotillion_")));

    project.write("metrics", &metrics.body);
    let mut promtool = Command::new("promtool");
    promtool.env("PATH", format!("{}:{}", std::env::var("PATH").unwrap(), repository().join("target/tools").display()));
    let verdict =
        promtool.args(["check", "metrics"]).stdin(File::open(project.path("metrics")).unwrap()).output().unwrap();
    assert!(verdict.status.success(), "{verdict:?}");
}

#[test]
fn status_has_each_component_and_no_secret() {
    let host = project!("{SYSTEM}").env("SECRET", "hunter2").start();
    let response = host.get("admin", "/status");
    assert_eq!(response.headers["cache-control"], "no-store");
    assert!(!response.body.contains("hunter2"));
    let db = &response.json()["components"][0];
    assert_eq!([&db["name"], &db["state"]], ["db", "running"]);
    assert_eq!([&db["instances"], &db["restarts"]], [2, 0]);
    assert!(db["memoryBytes"].as_u64().unwrap() >= 2 * 65_536);
}

#[test]
fn the_listener_is_read_only_and_idle_connections_cannot_shut_a_probe_out() {
    let mut host = project!("[admin]\nlisten = '127.0.0.1:0'").start();
    let admin = host.address("admin");
    assert_eq!(Request::new("POST", admin, "/status").send().status, 405);
    assert_eq!(Request::new("HEAD", admin, "/health/live").send().status, 200);
    let missing = host.get("admin", "/healthz");
    assert_eq!(missing.status, 404);
    assert_contains(missing.body, &["/health/live"]);

    let _idle: Vec<_> = (0..400).map(|_| TcpStream::connect(admin).unwrap()).collect();
    assert_eq!(host.get("admin", "/health/ready?from=probe").status, 200);
    assert_eq!(host.stop(), 0);
}
