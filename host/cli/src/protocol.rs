//! The messages of the control socket. A connection carries one line of JSON each way, and after that of a `put` its file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(clap::Subcommand, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Request {
    /// Show each component's state
    Status,
    /// Start a stopped system
    Start,
    /// Drain and stop the system, and keep the process
    Stop,
    /// Stop and start the system or one component, or renew the member SET/NAME
    Restart { name: Option<String> },
    /// Read the manifest and components again, and replace what changed, or one component
    Reload { name: Option<String> },
    /// Turn unready and run the drain hooks, and keep serving
    Drain,
    /// Run a scheduled command now, and wait until it ends
    Run { name: String },
    /// Call an export of a component, or of a member named SET/NAME, and print the result
    Call {
        name: String,
        #[command(flatten)]
        invocation: Invocation,
    },
    /// Change or look at the members of a plugin set
    #[command(subcommand)]
    Plugin(PluginRequest),
}

#[derive(clap::Subcommand, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum PluginRequest {
    /// Add or replace a member, and wait until it serves or has failed
    Put {
        #[arg(value_name = "SET/NAME")]
        member: Member,
        /// Its component
        #[arg(id = "wasm", value_name = "FILE")]
        #[serde(skip)]
        file: PathBuf,
        /// A value for its `config`. It keeps those that are not named
        #[arg(long, value_name = "K=V", value_parser = key_and_value)]
        config: Vec<(String, String)>,
        #[arg(skip)]
        size: u64,
    },
    /// Return a member to the version before, with its settings
    Rollback(Named),
    /// Stop a member, and refuse its calls
    Disable(Named),
    /// Let a disabled member take calls again
    Enable(Named),
    /// Stop a member, and delete its files
    Remove(Named),
    /// Show the members of every set, or of one
    List { set: Option<String> },
    /// Show what a member has used
    Usage(Named),
    /// Show a member's latest output and failures
    Logs(Named),
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct Invocation {
    /// Its name, after that of its interface if it has a namesake: `amount`, or `discount.amount`
    pub function: String,
    /// Values in WAVE, such as 3, "text", [1, 2] or {item: "tea"}
    #[arg(value_name = "ARGS", allow_negative_numbers = true)]
    pub arguments: Vec<String>,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct Named {
    #[arg(value_name = "SET/NAME")]
    pub member: Member,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub set: String,
    pub name: String,
}

impl FromStr for Member {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (set, name) = text.split_once('/').ok_or("name the set and the member, such as hooks/acme")?;
        Ok(Self { set: set.to_owned(), name: name.to_owned() })
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The answer to a request that changes nothing.
    Status(Value),
    Done(String),
    Failed(String),
}

/// Binds or connects to a socket, also one whose path is over the 108 bytes that an address can hold.
pub fn at_socket<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match path.parent().zip(path.file_name()).filter(|_| SocketAddr::from_pathname(path).is_err()) {
        Some((folder, name)) => {
            let folder = File::open(folder)?;
            act(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        None => act(path),
    }
}
