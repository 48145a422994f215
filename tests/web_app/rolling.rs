//! Two hosts behind HAProxy, each replaced several times under steady writes.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};

use cotillion_test_support::{Signal, eventually, free_port};
use tempfile::TempDir;

use crate::app::{manifest, order, web_app};
use crate::servers::{Postgres, Process, Redis};

const ROUNDS: usize = 3;
const WRITERS: usize = 4;

struct Balancer {
    address: SocketAddr,
    _process: Process,
    folder: TempDir,
}

impl Balancer {
    /// Each backend is the port of its API and that of its admin listener.
    fn start(backends: &[(u16, u16)]) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), SocketAddr::from(([127, 0, 0, 1], free_port())));
        let mut config = format!(
            "global
                maxconn 100
                stats socket {}
            listen orders
                bind {address}
                mode http
                retries 0
                retry-on none
                http-reuse always
                timeout connect 30s
                timeout client 60s
                timeout server 60s
                timeout check 30s
                option httpchk GET /health/ready
                default-server check inter 100ms fall 1 rise 1\n",
            folder.path().join("stats").display()
        );
        for (index, (api, admin)) in backends.iter().enumerate() {
            config += &format!("server host{index} 127.0.0.1:{api} port {admin}\n");
        }
        fs::write(folder.path().join("haproxy.cfg"), config).unwrap();
        let mut haproxy = Command::new("haproxy");
        haproxy.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin");
        let process = haproxy.args(["-q", "-db", "-f"]).arg(folder.path().join("haproxy.cfg")).spawn();
        Balancer { address, _process: Process(process.expect("scripts/setup/servers installs HAProxy")), folder }
    }

    fn wait_for(&self, index: usize, status: &str) {
        eventually(&format!("HAProxy to see host{index} {status}"), || {
            let mut socket = UnixStream::connect(self.folder.path().join("stats")).ok()?;
            let mut table = String::new();
            socket.write_all(b"show stat\n").and_then(|()| socket.read_to_string(&mut table)).ok()?;
            let row = table.lines().find(|row| row.starts_with(&format!("orders,host{index},")))?;
            row.split(',').any(|field| field == status).then_some(())
        });
    }
}

#[derive(Default)]
struct Tally {
    acknowledged: BTreeSet<u64>,
    failures: Vec<String>,
}

/// Ends the writers, also when the test fails.
pub struct RaiseOnDrop<'a>(pub &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Replaces each host `ROUNDS` times, ending it with `signal`, and then gives the writers' tally to `judge`.
fn roll(signal: Signal, judge: impl FnOnce(Tally, &Postgres, &Redis)) {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let ports = [(free_port(), free_port()), (free_port(), free_port())];
    let apps = ports.map(|(api, admin)| {
        let app = web_app(&postgres, &redis);
        // One host serves through a listener, and the other on the component's own port.
        if api == ports[0].0 {
            let listener = "[listeners.web]\nlisten = '${API_ADDRESS}'\ntrusted-proxies = ['127.0.0.1']\nroutes = [{ to = 'api' }]";
            app.manifest(&(manifest().replace("listen = \"${API_ADDRESS", "# ") + listener));
        }
        app.env("API_ADDRESS", format!("127.0.0.1:{api}"))
            .env("ADMIN_ADDRESS", format!("127.0.0.1:{admin}"))
            .env("FLIP_WINDOW", "2s")
    });
    // Side by side, so that their migrations race.
    let mut hosts = apps.each_ref().map(|app| app.run());
    for host in &hosts {
        host.wait_event("system_ready");
    }
    let balancer = Balancer::start(&ports);
    (0..2).for_each(|index| balancer.wait_for(index, "L7OK"));

    let (tally, done) = (Mutex::new(Tally::default()), AtomicBool::new(false));
    let write = || {
        while !done.load(Ordering::Relaxed) {
            let outcome = order(balancer.address, "teapot").try_send();
            let mut tally = tally.lock().unwrap();
            match outcome {
                Ok(answer) if answer.status == 201 => {
                    _ = tally.acknowledged.insert(answer.json()["id"].as_u64().unwrap())
                }
                other => tally.failures.push(format!("{other:?}")),
            }
        }
    };
    let wait_for_traffic = || {
        let goal = tally.lock().unwrap().acknowledged.len() + 40;
        eventually("more orders", || (tally.lock().unwrap().acknowledged.len() >= goal).then_some(()));
    };
    thread::scope(|scope| {
        let _done = RaiseOnDrop(&done);
        for _ in 0..WRITERS {
            scope.spawn(write);
        }
        for index in (0..2).cycle().take(2 * ROUNDS) {
            wait_for_traffic();
            hosts[index].signal(signal);
            if signal == Signal::TERM {
                assert_eq!(hosts[index].wait_exit(), 0);
            }
            eventually("the host to end", || (!hosts[index].is_running()).then_some(()));
            balancer.wait_for(index, "DOWN");
            hosts[index] = apps[index].start();
            balancer.wait_for(index, "UP");
        }
        wait_for_traffic();
    });
    judge(tally.into_inner().unwrap(), &postgres, &redis);
}

fn assert_all_stored(tally: &Tally, postgres: &Postgres) {
    let stored: BTreeSet<u64> = postgres.sql("select id from orders").lines().map(|id| id.parse().unwrap()).collect();
    assert_eq!(tally.acknowledged.difference(&stored).collect::<Vec<_>>(), [&0; 0]);
    println!("{} orders were acknowledged, and {} requests failed", tally.acknowledged.len(), tally.failures.len());
}

#[test]
fn a_rolling_restart_fails_no_request_and_runs_every_job_once() {
    roll(Signal::TERM, |tally, postgres, redis| {
        assert_eq!(tally.failures, [""; 0]);
        assert_all_stored(&tally, postgres);
        eventually("the queue to empty", || (redis.cli(&["xlen", "orders"]) == "0").then_some(()));
        let placed = tally.acknowledged.len();
        let counts = "select (select count(*) from orders), count(*), sum(times_requested) from shipments";
        assert_eq!(postgres.sql(counts), format!("{placed}|{placed}|{placed}"));
    });
}

#[test]
fn the_same_run_with_sigkill_does_fail_requests() {
    roll(Signal::KILL, |tally, postgres, _| {
        assert!(!tally.failures.is_empty());
        assert_all_stored(&tally, postgres);
    });
}
