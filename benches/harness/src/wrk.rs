//! HTTP load from `wrk`, on one thread and 32 connections.

use std::net::SocketAddr;
use std::process::Command;

use serde::Deserialize;

use crate::rig::Rig;

/// Has `wrk` end with a [`Report`]. An argument after the URL is a body to POST.
const SCRIPT: &str = r#"
    function init(args)
        if args[1] then
            wrk.method, wrk.body, wrk.headers["Content-Type"] = "POST", args[1], "application/json"
        end
    end

    function done(summary, latency)
        local failures = 0
        for _, count in pairs(summary.errors) do failures = failures + count end
        print(string.format('{"requests": %d, "seconds": %f, "p99": %f, "failures": %d}',
            summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e6, failures))
    end
"#;

#[derive(Deserialize)]
struct Report {
    requests: f64,
    seconds: f64,
    p99: f64,
    failures: u64,
}

/// Requests a second, and the 99th percentile of their latency. With a body, they are POSTs.
///
/// One failed request voids the run, so that no server gains by refusing.
pub fn load(rig: &Rig, address: SocketAddr, path: &str, body: Option<&str>) -> [f64; 2] {
    let folder = rig.project("");
    let script = folder.write("report.lua", SCRIPT).path("report.lua");
    let output = Command::new("wrk")
        .args(["--threads=1", "--connections=32", "--timeout=30s", "--duration", rig.size("3s", "1s"), "--script"])
        .arg(script)
        .arg(format!("http://{address}{path}"))
        .args(body)
        .output()
        .expect("wrk is installed");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "wrk failed: {text}{}", String::from_utf8_lossy(&output.stderr));
    let report: Report = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    assert_eq!(report.failures, 0, "requests failed:\n{text}");
    [report.requests / report.seconds, report.p99]
}
