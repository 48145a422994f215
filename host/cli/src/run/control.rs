//! The host's end of the control socket.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cotillion_lifecycle::Error;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixSocket, UnixStream};

use super::admin::ACCEPT_PAUSE;
use super::narrate::in_full;
use super::{Process, reload, status};
use crate::ctl::{Reply, Request};
use crate::failure::Failure;
use crate::text::json_line;

const MAX_REQUEST: u64 = 4096;

/// The socket's file, which is removed when this is dropped.
pub struct ControlSocket {
    path: PathBuf,
    inode: u64,
}

impl ControlSocket {
    pub async fn open(path: &Path, process: Arc<Process>) -> Result<Self, Failure> {
        let refused = |error| Failure::Operation(format!("cannot open the control socket {}: {error}", path.display()));
        let listener = bind(path).await.map_err(refused)?;
        let inode = fs::metadata(path).map_err(refused)?.ino();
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
async fn bind(path: &Path) -> io::Result<UnixListener> {
    if let Ok(file) = fs::symlink_metadata(path) {
        if !file.file_type().is_socket() {
            return Err(io::Error::other("a file that is not a socket is in the way"));
        }
        match UnixStream::connect(path).await {
            Ok(_) => return Err(io::Error::other("another host is using it")),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error),
        }
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    // Nobody can connect until it listens, so the mode is right before the first does.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(128)
}

async fn serve(mut stream: UnixStream, process: Arc<Process>) -> io::Result<()> {
    let mut line = Vec::new();
    BufReader::new((&mut stream).take(MAX_REQUEST)).read_until(b'\n', &mut line).await?;
    let reply = match serde_json::from_slice(&line) {
        Ok(request) => perform(request, &process).await,
        Err(error) => Reply::Failed(format!("the host does not understand this request: {error}")),
    };
    stream.write_all(json_line(&reply).as_bytes()).await
}

async fn perform(request: Request, process: &Process) -> Reply {
    const REASON: &str = "ctl";
    let reply = |result: Result<(), Error>, done: &str| match result {
        Ok(()) => Reply::Done(done.to_owned()),
        Err(error) => Reply::Failed(in_full(&error)),
    };
    process.waits.expect_some();
    match (request, process.host().map(|host| (host, host.system()))) {
        (Request::Status { .. }, _) => Reply::Status(status::status(process)),
        (_, None) => Reply::Failed("the host is still compiling; try again when it has started".to_owned()),
        (Request::Start, Some((_, system))) => reply(
            async {
                system.start().await?;
                system.warmed().await
            }
            .await,
            "started",
        ),
        (Request::Stop, Some((_, system))) => reply(system.stop_because(REASON).await, "stopped"),
        (Request::Drain, Some((_, system))) => reply(system.drain(REASON).await, "draining"),
        (Request::Restart { name: None }, Some((_, system))) => reply(
            async {
                system.restart().await?;
                system.warmed().await
            }
            .await,
            "restarted",
        ),
        (Request::Restart { name: Some(name) }, Some((_, system))) => {
            reply(system.restart_component(&name).await, &format!("restarted {name}"))
        }
        (Request::Reload { name }, Some((host, _))) => {
            reload::reload(process, host, name.as_deref()).await.map_or_else(Reply::Failed, Reply::Done)
        }
    }
}
