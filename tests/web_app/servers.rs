//! Scratch servers on loopback, from scripts/server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use cotillion_test_support::{Signal, eventually, free_port, repository};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

/// A process that ends with the test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Server {
    kind: &'static str,
    options: Vec<String>,
    pub port: u16,
    child: Option<Child>,
    folder: TempDir,
}

impl Server {
    /// The server runs in a folder that holds `files`. In an option, `@/` stands for that folder.
    fn launch(kind: &'static str, port: u16, files: &[(&str, &str)], options: &[&str]) -> Self {
        let folder = TempDir::with_prefix("cotillion-server-").unwrap();
        for (name, content) in files {
            fs::write(folder.path().join(name), content).unwrap();
            fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o600)).unwrap();
        }
        let options = options.iter().map(|option| option.replace("@/", &format!("{}/", folder.path().display())));
        let mut server = Server { kind, options: options.collect(), port, child: None, folder };
        server.start();
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn start(&mut self) {
        let log = self.folder.path().join("log");
        let file = File::create(&log).unwrap();
        let mut command = Command::new(repository().join("scripts/server"));
        command.arg(self.kind).arg(self.folder.path()).arg(self.port.to_string()).args(&self.options);
        let child = self.child.insert(command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap());
        eventually("the server to start", || {
            let ended = child.try_wait().unwrap().is_some();
            let log = fs::read_to_string(&log).unwrap();
            assert!(!ended, "{} did not start (has scripts/setup/servers run?):\n{log}", self.kind);
            ["ready to accept", "process up"].iter().any(|sign| log.to_lowercase().contains(sign)).then_some(())
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // These fail only if it has ended already.
            _ = kill_process(Pid::from_child(&child), Signal::INT);
            _ = kill_process(Pid::from_child(&child), Signal::CONT);
            _ = child.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

pub struct Postgres(Server);

impl Postgres {
    pub fn new() -> Self {
        Self::with(&[], &[])
    }

    pub fn with(files: &[(&str, &str)], options: &[&str]) -> Self {
        Postgres(Server::launch("postgres", free_port(), files, options))
    }

    /// A streaming replica of this server.
    pub fn standby(&self) -> Self {
        let mut standby = Self::new();
        standby.stop();
        let data = standby.folder.path().join("data");
        fs::remove_dir_all(&data).unwrap();
        let options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", &self.url(), "--pgdata"];
        output_of(Command::new("pg_basebackup").args(options).arg(data));
        standby.start();
        standby
    }

    /// PgBouncer in transaction mode, with so many connections to this server.
    pub fn pooled(&self, connections: u32) -> Self {
        Postgres(Server::launch("pgbouncer", free_port(), &[], &[&self.port.to_string(), &connections.to_string()]))
    }

    pub fn url(&self) -> String {
        format!("postgres://app:app-password@{}/postgres", self.address())
    }

    /// The output of a statement, from a client that is not ours.
    pub fn sql(&self, statement: &str) -> String {
        output_of(self.psql().args(["-c", statement]))
    }

    /// Locks a table until the result is dropped.
    pub fn lock(&self, table: &str) -> Process {
        let mut psql = Process(self.psql().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        writeln!(psql.0.stdin.as_mut().unwrap(), "begin; lock table {table}; select 'locked';").unwrap();
        let mut line = String::new();
        BufReader::new(psql.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "locked\n");
        psql
    }

    pub fn wait_until(&self, condition: &str) {
        eventually(condition, || (self.sql(&format!("select {condition}")) == "t").then_some(()));
    }

    pub fn wait_until_blocked(&self) {
        self.wait_until("exists (select from pg_locks where not granted)");
    }

    fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &self.url()]);
        psql
    }
}

pub struct Redis(Server);

impl Redis {
    pub fn new() -> Self {
        Self::with(free_port(), &[], &[])
    }

    pub fn with(port: u16, files: &[(&str, &str)], options: &[&str]) -> Self {
        Redis(Server::launch("redis", port, files, options))
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// The output of a command, from a client that is not ours.
    pub fn cli(&self, words: &[&str]) -> String {
        output_of(Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(words))
    }
}

macro_rules! is_a_server {
    ($($kind:ty),*) => {$(
        impl Deref for $kind {
            type Target = Server;

            fn deref(&self) -> &Server {
                &self.0
            }
        }

        impl DerefMut for $kind {
            fn deref_mut(&mut self) -> &mut Server {
                &mut self.0
            }
        }
    )*};
}

is_a_server!(Postgres, Redis);
