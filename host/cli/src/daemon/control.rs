//! The host's end of the control socket.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use cotillion_runtime::Change;
use futures::TryFutureExt;
use futures::future::OptionFuture;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixSocket, UnixStream};

use super::admin::ACCEPT_PAUSE;
use super::process::Process;
use super::{plugins, reload, status};
use crate::output::text::json_line;
use crate::protocol::{Member, Reply, Request, at_socket};

/// It has room for a member's settings.
const MAX_REQUEST: u64 = 512 << 10;

/// The socket's file, which is removed when this is dropped.
pub struct ControlSocket {
    path: PathBuf,
    inode: u64,
}

impl ControlSocket {
    pub fn open(path: &Path, process: Arc<Process>) -> anyhow::Result<Self> {
        let failed = || format!("cannot open the control socket {}", path.display());
        let listener = bind(path).with_context(failed)?;
        let inode = fs::metadata(path).with_context(failed)?.ino();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(serve(stream, process.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(Self { path: path.to_owned(), inode })
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Replaces a socket that a killed host left behind, and nothing else.
fn bind(path: &Path) -> io::Result<UnixListener> {
    if let Ok(file) = fs::symlink_metadata(path) {
        if !file.file_type().is_socket() {
            return Err(io::Error::other("a file that is not a socket is in the way"));
        }
        match at_socket(path, |path| std::os::unix::net::UnixStream::connect(path)) {
            Ok(_) => return Err(io::Error::other("another host is using it")),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error),
        }
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let socket = UnixSocket::new_stream()?;
    at_socket(path, |path| socket.bind(path))?;
    // Nobody can connect until it listens, so the mode is right before the first does.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(128)
}

async fn serve(mut stream: UnixStream, process: Arc<Process>) -> io::Result<()> {
    let (mut line, mut reader) = (Vec::new(), BufReader::new(&mut stream));
    (&mut reader).take(MAX_REQUEST).read_until(b'\n', &mut line).await?;
    let reply = match serde_json::from_slice(&line) {
        Ok(request) => handle(request, &process, reader).await,
        Err(error) => Reply::Failed(format!("the host does not understand this request: {error}")),
    };
    stream.write_all(json_line(&reply).as_bytes()).await
}

async fn handle(request: Request, process: &Process, rest: impl AsyncRead + Unpin) -> Reply {
    const REASON: &str = "ctl";
    process.activity.notify_one();
    let (result, done) = match (request, process.host().map(|host| (host, host.system()))) {
        (Request::Status, running) => {
            OptionFuture::from(running.map(|(_, system)| system.run_checks())).await;
            return Reply::Status(status::status(process));
        }
        (_, None) => return Reply::Failed("the host is still compiling; try again when it has started".to_owned()),
        (Request::Reload { name }, Some((host, _))) => {
            return reload::reload(process, host.next_reload(name.as_deref()).await)
                .await
                .map_or_else(Reply::Failed, Reply::Done);
        }
        (Request::Plugin(request), Some((host, _))) => {
            return plugins::handle(request, host, rest).await.unwrap_or_else(|error| Reply::Failed(error.to_string()));
        }
        (Request::Call { name, invocation }, Some((host, _))) => {
            let result = host.call(&name, &invocation.function, &invocation.arguments).await;
            return result.map_or_else(|it| Reply::Failed(it.details()), |it| Reply::Status(json!({ "result": it })));
        }
        (Request::Run { name }, Some((host, _))) => (host.run(&name).await, format!("ran {name}")),
        (Request::Start, Some((_, system))) => (system.start().and_then(|_| system.warmed()).await, "started".into()),
        (Request::Stop, Some((_, system))) => (system.stop_because(REASON).await, "stopped".into()),
        (Request::Drain, Some((_, system))) => (system.drain(REASON).await, "draining".into()),
        (Request::Restart { name: None }, Some((_, system))) => {
            (system.restart().and_then(|_| system.warmed()).await, "restarted".into())
        }
        (Request::Restart { name: Some(name) }, Some((host, _)))
            if let Some(member) = name.parse().ok().filter(|it: &Member| host.plugins(&it.set).is_some()) =>
        {
            let reply = plugins::carry_out(host, member, Change::Restart, "restarted").await;
            return reply.unwrap_or_else(|error| Reply::Failed(error.to_string()));
        }
        (Request::Restart { name: Some(name) }, Some((_, system))) => {
            (system.restart_component(&name).await, format!("restarted {name}"))
        }
    };
    result.map_or_else(|error| Reply::Failed(error.details()), |()| Reply::Done(done))
}
