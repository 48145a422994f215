//! What the host is compared with.

pub mod bare;
pub mod composed;
pub mod hyper;
pub mod unguarded;
pub mod workerd;

use std::net::SocketAddr;
use std::process::Command;

use cotillion_test_support::{Host, Project, guest, repository};

use crate::rig::Rig;

/// A running HTTP server, killed when dropped.
pub struct Server {
    pub address: SocketAddr,
    pub process: Host,
}

impl Server {
    /// The host, once it is ready, at the address of its component `api`.
    pub fn host(project: &Project) -> Self {
        let process = project.start();
        Server { address: process.address("api"), process }
    }

    /// A program that writes its URL to standard error once it listens.
    pub fn peer(folder: &Project, command: Command) -> Self {
        let process = folder.spawn(command);
        let line = process.wait_log("http://");
        let address = line.split_once("http://").unwrap().1.trim_end_matches('/').parse().unwrap();
        Server { address, process }
    }
}

/// `wasmtime serve` with a guest, unless the run does without it.
pub fn wasmtime_serve(rig: &Rig, name: &str, options: &[&str]) -> Option<Command> {
    let mut command = Command::new(rig.wasmtime()?);
    // The standard library of wasm32-wasip2 imports wasi:cli.
    command.args(["serve", "-Scli", "--addr=127.0.0.1:0"]).args(options).arg(guest(name));
    command.env("XDG_CACHE_HOME", repository().join("target/test-cache"));
    Some(command)
}
