//! The messages of the control socket. A connection carries one line of JSON each way.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(clap::Subcommand, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Request {
    /// Show each component's state
    Status {
        /// Print what /status answers
        #[arg(long)]
        #[serde(skip)]
        json: bool,
    },
    /// Start a stopped system
    Start,
    /// Drain and stop the system, and keep the process
    Stop,
    /// Stop and start the system, or one component
    Restart { name: Option<String> },
    /// Read the manifest and components again, and replace what changed, or one component
    Reload { name: Option<String> },
    /// Turn unready and run the drain hooks, and keep serving
    Drain,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Status(Value),
    Done(String),
    Failed(String),
}
