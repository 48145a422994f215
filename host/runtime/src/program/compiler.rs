//! Compiling in a child process, which can be bounded and killed. Cranelift aborts when it runs out of memory.
//!
//! The child reads a line of JSON and then the file. It writes an [`Artifact`], or a [`Rejection`] in JSON.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Engines;
use super::artifact::{Artifact, Rejection, Unit};
use super::engine::Options;

/// The child's status when its output is a rejection.
const REJECTED: u8 = 3;
/// It then gets about a quarter of a core that a request wants too.
const NICENESS: i32 = 5;

/// A program that calls [`compile_for_parent`], and its arguments.
#[derive(Clone)]
pub(crate) struct Compiler(pub PathBuf, pub Vec<OsString>);

#[derive(Serialize, Deserialize)]
struct Header {
    options: Options,
    unit: Unit,
    length: usize,
}

impl Compiler {
    /// Dropping the future kills the child.
    pub(super) async fn run(&self, options: Options, file: &[u8], unit: Unit) -> Result<Artifact, Rejection> {
        let failed = |error: io::Error| Rejection { problem: format!("cannot be compiled: {error}"), help: None };
        let mut command = Command::new(&self.0);
        // In a group of its own, it does not take a Ctrl-C that is meant for the host.
        command.args(&self.1).env_clear().process_group(0).kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
        // The child ends when this closes, as it does if the host is killed.
        let mut input = child.stdin.take().expect("it is piped");
        let header = format!("{}\n", serde_json::json!(Header { options, unit, length: file.len() }));
        // If it dies before it has read all this, its status says why.
        let send = async { input.write_all(header.as_bytes()).await.and(input.write_all(file).await) };
        let output = futures::future::join(send, child.wait_with_output()).await.1.map_err(failed)?;
        match output.status.code() {
            Some(0) => Ok(Artifact(output.stdout)),
            Some(code) if code == i32::from(REJECTED) => {
                Err(serde_json::from_slice(&output.stdout).map_err(|it| failed(it.into()))?)
            }
            _ => {
                let said = String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
                let help = format!(
                    "the usual cause is that it needs more memory than `engine.compile-memory`, {}, or than the process may have",
                    ByteSize(options.compile_memory)
                );
                Err(Rejection::new(
                    format!("cannot be compiled: the compiler ended with {}: {said:.200}", output.status),
                    &help,
                ))
            }
        }
    }
}

/// Is the child process of a host whose loader has a [`compiler`](crate::Loader::compiler). Return its result from `main`.
pub fn compile_for_parent() -> ExitCode {
    serve().unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

fn serve() -> io::Result<ExitCode> {
    let (mut line, mut output) = (String::new(), io::stdout().lock());
    io::stdin().lock().read_line(&mut line)?;
    let Header { options, unit, length } = serde_json::from_str(&line)?;
    let limit = getrlimit(Resource::Data).current.unwrap_or(u64::MAX).min(options.compile_memory);
    setrlimit(Resource::Data, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // Either may be denied in a sandbox. The second has the kernel end this process rather than the host.
    _ = (nice(NICENESS), std::fs::write("/proc/self/oom_score_adj", "1000"));

    let mut file = vec![0; length];
    io::stdin().read_exact(&mut file)?;
    std::thread::Builder::new().spawn(|| {
        _ = io::stdin().read(&mut [0]);
        std::process::exit(1)
    })?;
    let (bytes, status) = match Artifact::compile(&Engines::new(options), &file, unit) {
        Ok(artifact) => (artifact.0, 0),
        Err(rejection) => (serde_json::to_vec(&rejection)?, REJECTED),
    };
    output.write_all(&bytes).and_then(|()| output.flush())?;
    Ok(status.into())
}
