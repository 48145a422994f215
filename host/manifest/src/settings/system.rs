//! `[system]`, `[admin]`, `[shutdown]` and `[engine]`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use toml::de::DeValue;

use super::order::Order;
use super::signal::Signal;
use crate::diagnostic::Result;
use crate::parse::Node;
use crate::parse::declare::{choice, table};

const MAX_NAME: usize = 128;

table! {
    /// The `[system]` table.
    pub struct System {
        /// Default: the name of the manifest's folder.
        name: Option<String> => name;
        /// A sequence; an array inside it is a parallel group, one inside that a sequence.
        /// Default: the order of the tables.
        [reloadable] order: Option<Order>;
        /// Limits on the whole start and the whole stop. Default: none.
        timeouts: Timeouts;
    }
}

fn name(node: &Node<'_>) -> Result<String> {
    let name = node.text()?;
    check_name(&name).map_err(|why| node.error(why))?;
    Ok(name)
}

pub fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() {
        Err("a name cannot be empty".to_owned())
    } else if name.len() > MAX_NAME {
        Err(format!("a name may be at most {MAX_NAME} bytes long"))
    } else if name.trim() != name || name.contains(char::is_control) {
        Err("a name cannot hold a control character, or begin or end with a space".to_owned())
    } else {
        Ok(())
    }
}

table! {
    /// Limits on a start and a stop, each above zero if set.
    #[derive(Copy, Eq)]
    pub struct Timeouts {
        /// The limit on the start.
        start: Option<Duration>;
        /// The limit on the stop.
        stop: Option<Duration>;
    } or Duration then one_for_both
}

fn one_for_both(timeouts: &mut Timeouts, node: &Node<'_>) -> Result<()> {
    if !node.value().is_some_and(DeValue::is_table) {
        timeouts.start = Some(node.positive_duration()?);
        timeouts.stop = timeouts.start;
    }
    Ok(())
}

table! {
    /// The `[admin]` table.
    #[derive(Eq)]
    pub struct Admin {
        /// Serve health, status and metrics at this address. Default: off.
        listen: Option<SocketAddr>;
        /// The path of the Unix socket for `ctl`. Default: off.
        control: Option<PathBuf>;
        /// Passing probes in a row before ready. Default: 1.
        ready_passes: u32 = 1 => |it| it.count(1..=1000);
    }
}

table! {
    /// The `[shutdown]` table. No signal is in both `exit_on` and `stop_on`.
    #[derive(Eq)]
    pub struct Shutdown {
        /// Signals that stop the system and exit. Default: SIGTERM and SIGINT.
        exit_on: BTreeSet<Signal> = [Signal::Term, Signal::Int].into();
        /// Signals that stop the system and keep the process. Default: none.
        stop_on: BTreeSet<Signal>;
        /// Signals that, during a shutdown, exit at once. Default: SIGINT.
        force_on: BTreeSet<Signal> = [Signal::Int].into();
        /// Keep serving this long after turning unready. Default: 0.
        flip_window: Duration => Node::duration;
        /// The wait for requests in flight. Default: 25s.
        drain_timeout: Duration = Duration::from_secs(25);
        /// For all the drain hooks together, and again for the shutdown hooks. Default: 20s.
        hooks_timeout: Duration = Duration::from_secs(20);
        /// What follows a failed stop before the exit. Default: continue.
        on_stop_failure: OnStopFailure;
    } then separate_signals
}

fn separate_signals(shutdown: &mut Shutdown, table: &Node<'_>) -> Result<()> {
    if !table.child("exit-on").is_set() {
        shutdown.exit_on = &shutdown.exit_on - &shutdown.stop_on;
    }
    let Some(signal) = shutdown.exit_on.intersection(&shutdown.stop_on).next() else { return Ok(()) };
    Err(table.child("stop-on").error(format!("{signal} is in both `stop-on` and `exit-on`")).help("take it out of one"))
}

choice! {
    /// What follows a failed stop before the process exits.
    pub enum OnStopFailure {
        /// Kill that component and stop the rest.
        Continue = "continue",
        /// Skip the rest.
        Halt = "halt",
    }
}

table! {
    /// The `[engine]` table.
    #[derive(Copy, Eq, Hash)]
    pub struct Engine {
        /// With baseline, a cache filled on one machine serves on another. Default: native.
        cpu: Cpu;
        /// Address space reserved for each linear memory. Default: 4GiB.
        reservation: u64 = 4 << 30;
        /// The memory that compiling one component may take. Default: 3GiB.
        compile_memory: u64 = 3 << 30 => |it| it.size(128 << 20);
    }
}

choice! {
    /// Which processors the compiled code is for.
    pub enum Cpu {
        /// This one, with all its features.
        Native = "native",
        /// Any of this architecture.
        Baseline = "baseline",
    }
}
