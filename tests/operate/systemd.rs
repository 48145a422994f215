//! The unit, and the notify protocol.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use cotillion_test_support::{PATIENCE, Project, Signal, assert_contains, project};

use crate::{fail, succeed};

/// The unit for a manifest, which `systemd-analyze verify` accepts without a word.
fn verified_unit(project: &Project, manifest: &str) -> String {
    let unit = succeed(project, &["deploy", "systemd", manifest]);
    project.write("orders.service", &unit);
    let verdict = Command::new("systemd-analyze").arg("verify").arg(project.path("orders.service")).output().unwrap();
    assert!(
        verdict.status.success() && !String::from_utf8_lossy(&verdict.stderr).contains("orders.service"),
        "{verdict:?}\n{unit}"
    );
    unit
}

#[test]
fn the_unit_follows_the_manifest_and_systemd_accepts_it() {
    let project = project!().env("PASSWORD", "hunter2").env("PORT", "80");
    project.write(
        "100% \"mine\" $HOME/system.toml",
        r#"
        system.name = "Orders"
        admin.control = "/run/orders/control.sock"
        shutdown.exit-on = ["SIGINT"]
        [components.api]
        wasm = "api.wasm"
        listen = "0.0.0.0:${PORT}"
        config.password = "${PASSWORD}"
        allow.write = { "/a" = "/var/lib/orders", "/b" = "up loads" }
    "#,
    );
    let unit = verified_unit(&project, "100% \"mine\" $HOME/system.toml");
    assert_contains(
        &unit,
        &[
            "Type=notify\n",
            "/100%% \\\"mine\\\" $$HOME/system.toml\"\n",
            "/100%% \\\"mine\\\" $HOME/up loads\"\n",
            "system.toml\" reload\n",
            "Environment=PORT=80\n",
            "EnvironmentFile=/etc/cotillion/orders.env\n",
            "KillSignal=SIGINT\n",
            "RuntimeDirectory=orders\n",
            "StateDirectory=orders\n",
            "AmbientCapabilities=CAP_NET_BIND_SERVICE\n",
        ],
    );
    assert!(!unit.contains("hunter2"));

    project.manifest("system.name = 'orders'");
    assert_contains(
        verified_unit(&project, "system.toml"),
        &["ExecReload=/bin/kill -HUP $MAINPID\n", "AmbientCapabilities=\n"],
    );
    project.manifest("shutdown.exit-on = []");
    assert_contains(fail(&project, 2, &["deploy", "systemd"]), &["add \"SIGTERM\""]);
}

#[test]
fn the_unit_outlasts_an_outage_and_never_runs_as_an_existing_user() {
    let project = project!("system.name = 'root'\ncomponents.a.wasm = 'a.wasm'");
    let unit = verified_unit(&project, "system.toml");
    assert_contains(
        unit,
        &["User=cotillion-root\n", "RestartSec=5\n", "StartLimitIntervalSec=0\n", "RestartPreventExitStatus=2\n"],
    );
    project.manifest("components.a.wasm = 'oci://localhost/a:1'");
    assert!(!verified_unit(&project, "system.toml").contains("RestartPreventExitStatus"));
}

/// The test's stand-in for systemd. It reads on a thread, since a full socket would block the host.
struct Manager(std::sync::mpsc::Receiver<String>);

impl Manager {
    fn new(project: &Project) -> Self {
        let socket = UnixDatagram::bind(project.path("notify.sock")).unwrap();
        let (sender, messages) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length) = socket.recv(&mut buffer) {
                _ = sender.send(String::from_utf8_lossy(&buffer[..length]).into_owned());
            }
        });
        Self(messages)
    }

    /// The messages up to and including the next that holds `text`.
    fn until(&self, text: &str) -> String {
        let (mut seen, deadline) = (String::new(), std::time::Instant::now() + PATIENCE);
        while !seen.contains(text) {
            let message = self.0.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()));
            seen += &message.unwrap_or_else(|_| panic!("no {text} after:\n{seen}"));
        }
        seen
    }
}

#[test]
fn it_tells_systemd_when_it_is_ready_reloading_and_stopping() {
    let project = project!(
        r#"
        admin.control = "control.sock"
        [components.a]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config.start = "gate start"
        "#
    );
    let manager = Manager::new(&project);
    let mut host = project.clone().env("NOTIFY_SOCKET", project.path("notify.sock")).run();
    assert!(!manager.until("STATUS=still waiting for a to start").contains("READY=1"));
    project.open_gate("start");
    manager.until("READY=1");

    host.signal(Signal::HUP);
    assert_contains(manager.until("READY=1"), &["RELOADING=1", "MONOTONIC_USEC="]);

    succeed(&project, &["ctl", "restart"]);
    assert!(!manager.until("READY=1").contains("STOPPING=1"));

    project.manifest("broken =");
    host.signal(Signal::HUP);
    assert_contains(manager.until("READY=1"), &["RELOADING=1", "reload failed"]);

    assert_eq!(host.stop(), 0);
    manager.until("STOPPING=1");
}

#[test]
fn the_watchdog_is_fed_only_while_the_system_is_live() {
    let project = project!(
        r#"
        [components.a]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        config.start = "set health good; register liveness pulse (log check $(get health); if $(get health) good (say ok) (error ill))"
        "#
    );
    let manager = Manager::new(&project);
    let project = project.clone().env("NOTIFY_SOCKET", project.path("notify.sock")).env("WATCHDOG_USEC", "150000");
    let with_pid = ["sh", "-c", "WATCHDOG_PID=$$ exec \"$0\" \"$@\""];
    let host = project.spawn(project.command_under(&with_pid, &["run", "--events", "-"]));
    manager.until("READY=1");
    manager.until("WATCHDOG=1");

    host.script("a", "set health bad");
    host.wait_nth_log("check bad", 3);
    manager.0.try_iter().for_each(drop);
    host.wait_nth_log("check bad", 8);
    assert_eq!(manager.0.try_iter().collect::<String>(), "");

    host.script("a", "set health good");
    manager.until("WATCHDOG=1");
}
