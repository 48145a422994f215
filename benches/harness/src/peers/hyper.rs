//! The hello guest's answer from hyper alone: the ceiling for a host that is built on it.

use std::convert::Infallible;
use std::io;
use std::process::Command;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

pub const HELLO: &str = "Hello, world!\n";

/// Runs [`serve`] in a process of its own, as the other contenders have.
pub fn command() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--serve-hyper");
    command
}

#[tokio::main]
pub async fn serve() -> io::Result<()> {
    let listener = listen().await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let hello = service_fn(|_| async { Ok::<_, Infallible>(Response::new(Full::new(Bytes::from(HELLO)))) });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), hello));
    }
}

pub async fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("http://{}/", listener.local_addr()?);
    Ok(listener)
}
