//! Cloudflare's workerd, with so many workers that say hello.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use cotillion_test_support::{Project, eventually, free_port};

use super::Server;

pub const WORKER: &str = r#"export default { fetch: () => new Response("Hello, world!\n") };"#;

/// The socket leads straight to the first worker, which spares it any routing.
pub fn start(program: &Path, folder: &Project, workers: usize) -> Server {
    let address = (Ipv4Addr::LOCALHOST, free_port()).into();
    let worker = r#"(modules = [(name = "app.js", esModule = embed "worker.js")], compatibilityDate = "2026-01-01")"#;
    let services: Vec<_> = (0..workers).map(|number| format!(r#"(name = "w{number}", worker = {worker})"#)).collect();
    let config = format!(
        r#"using Workerd = import "/workerd/workerd.capnp";
        const config :Workerd.Config = (services = [{}], sockets = [(name = "http", address = "{address}", service = "w0")]);"#,
        services.join(",")
    );
    folder.write("worker.js", WORKER).write("config.capnp", config);
    let mut command = Command::new(program);
    command.arg("serve").arg(folder.path("config.capnp"));
    let process = folder.spawn(command);
    eventually("workerd to listen", || TcpStream::connect(address).ok());
    Server { address, process }
}
