//! Every key of `system.toml`. The JSON Schema, the check for unknown keys and the masking of
//! secrets all follow this one tree.

use super::{Cpu, OnFailure, OnStopFailure, Reload, Run};

pub(super) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Flag,
    Count,
    Duration,
    Size,
    Choice(&'static [&'static str]),
    /// A scalar, which is never shown, or a table of [`FILE`].
    Secret,
    /// A duration, or a table of [`TIMEOUTS`].
    Timeouts,
    Order,
    List(&'static Shape),
    /// A table whose keys the user chooses.
    Map(&'static Shape),
    Table(&'static [Key]),
}

impl Shape {
    /// The keys that a table of this shape may have.
    pub(super) fn keys(self) -> &'static [Key] {
        match self {
            Self::Table(keys) => keys,
            Self::Timeouts => TIMEOUTS,
            Self::Secret => FILE,
            _ => &[],
        }
    }
}

/// An enum that is written as one of a few words.
pub(super) trait Choice: Copy + 'static {
    const WORDS: &[&str];
    /// In the order of `WORDS`.
    const VALUES: &[Self];
}

impl Choice for Run {
    const WORDS: &[&str] = &["once", "background"];
    const VALUES: &[Self] = &[Self::Once, Self::Background];
}

impl Choice for OnFailure {
    const WORDS: &[&str] = &["restart", "restart-dependents", "restart-system", "exit", "ignore"];
    const VALUES: &[Self] = &[Self::Restart, Self::RestartDependents, Self::RestartSystem, Self::Exit, Self::Ignore];
}

impl Choice for Reload {
    const WORDS: &[&str] = &["overlap", "stop-first"];
    const VALUES: &[Self] = &[Self::Overlap, Self::StopFirst];
}

impl Choice for OnStopFailure {
    const WORDS: &[&str] = &["continue", "halt"];
    const VALUES: &[Self] = &[Self::Continue, Self::Halt];
}

impl Choice for Cpu {
    const WORDS: &[&str] = &["native", "baseline"];
    const VALUES: &[Self] = &[Self::Native, Self::Baseline];
}

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

use Shape::{Count, Duration, Flag, List, Map, Secret, Size, Table, Text, Timeouts};

#[rustfmt::skip]
pub(super) const ROOT: Shape = Table(&[
    key("system", Table(SYSTEM), "The system as a whole."),
    key("components", Map(&Table(COMPONENT)), "One table for each component."),
    key("admin", Table(ADMIN), "Health, status, metrics and control."),
    key("shutdown", Table(SHUTDOWN), "Signals and the drain."),
    key("engine", Table(ENGINE), "How components are compiled."),
]);

#[rustfmt::skip]
const SYSTEM: &[Key] = &[
    key("name", Text, "Default: the name of the manifest's folder."),
    key("order", Shape::Order, "A sequence; an array inside it is a parallel group, one inside that a sequence. Default: the order of the tables."),
    key("timeouts", Timeouts, "Limits on the whole start and the whole stop. Default: none."),
];

#[rustfmt::skip]
const COMPONENT: &[Key] = &[
    key("wasm", Text, "A .wasm or .wat component, or oci://registry/name:tag."),
    key("sha256", Text, "Refuse any other content."),
    key("timeouts", Timeouts, "Limits on its start and its stop. Default: none."),
    key("abortable", Flag, "Overrides the guest's abortable export."),
    key("abort-grace", Duration, "From the abort signal to the kill. Default: 500ms."),
    key("config", Map(&Secret), "Values for the guest. Never logged."),
    key("env", Map(&Secret), "The guest's environment. Never logged."),
    key("args", List(&Secret), "The guest's arguments. Never logged."),
    key("uses", List(&Text), "The earlier components that it may see, call and link to. Default: every earlier one that is not guarded."),
    key("links", Map(&Text), "Which component provides an interface, where several export it."),
    key("instances", Count, "The size of its pool. Default: 1."),
    key("listen", Text, "Serve its wasi:http handler at this address. Port 0 picks a free one."),
    key("run", Shape::Choice(Run::WORDS), "For a wasi:cli/run command. Default: once."),
    key("on-failure", Shape::Choice(OnFailure::WORDS), "What follows a failure after the start. Default: restart."),
    key("restart", Table(RESTART), "The pace of restarts, and when to give up."),
    key("reload", Shape::Choice(Reload::WORDS), "How a new version takes over. Default: overlap."),
    key("critical", Flag, "Whether it affects the system's health. Default: true."),
    key("allow", Table(ALLOW), "Grants. A component with any is guarded."),
    key("limits", Table(LIMITS), "What one instance may take."),
    key("tls", Table(TLS), "Trust for allow.http and wasi:tls."),
];

#[rustfmt::skip]
const TIMEOUTS: &[Key] = &[
    key("start", Duration, "The limit on the start."),
    key("stop", Duration, "The limit on the stop."),
];

#[rustfmt::skip]
const FILE: &[Key] = &[
    key("file", Text, "A file whose text, less one final newline, is the value."),
];

#[rustfmt::skip]
const RESTART: &[Key] = &[
    key("backoff", Duration, "The first delay. Default: 100ms."),
    key("max-backoff", Duration, "The longest delay. Default: 30s."),
    key("limit", Count, "Give up after this many restarts. Default: never."),
    key("within", Duration, "Count only restarts this recent toward the limit."),
];

#[rustfmt::skip]
const ALLOW: &[Key] = &[
    key("connect", List(&Text), "Where it may connect: host:port, *.example.com:443, [::1]:5432, 10.0.0.0/8:*."),
    key("bind", List(&Text), "Where it may bind, written as for connect."),
    key("http", List(&Text), "Origins for outgoing wasi:http, such as https://api.example.com."),
    key("read", Map(&Text), "Folders that it may read, from the guest's path to the host's."),
    key("write", Map(&Text), "Folders that it may read and write, from the guest's path to the host's."),
];

#[rustfmt::skip]
const LIMITS: &[Key] = &[
    key("memory", Size, "Over all an instance's memories and tables. Default: 256MiB."),
    key("call", Duration, "An instance's time on one call. Default: 30s."),
    key("queue", Count, "Callers waiting for an instance. Default: 1024."),
    key("handles", Count, "Resources that one instance holds. Default: 10000."),
    key("message", Size, "Data passed in one call. Default: 16MiB."),
    key("log-rate", Size, "Output a second; the rest is dropped and counted. Default: 1MiB."),
];

#[rustfmt::skip]
const TLS: &[Key] = &[
    key("ca", Text, "A PEM file of certificate authorities."),
];

#[rustfmt::skip]
const ADMIN: &[Key] = &[
    key("listen", Text, "Serve health, status and metrics at this address. Default: off."),
    key("control", Text, "The path of the Unix socket for ctl. Default: off."),
    key("ready-passes", Count, "Passing probes in a row before ready. Default: 1."),
];

#[rustfmt::skip]
const SHUTDOWN: &[Key] = &[
    key("exit-on", List(&Text), "Signals that stop the system and exit. Default: SIGTERM and SIGINT."),
    key("stop-on", List(&Text), "Signals that stop the system and keep the process. Default: none."),
    key("force-on", List(&Text), "Signals that, during a shutdown, exit at once. Default: SIGINT."),
    key("flip-window", Duration, "Keep serving this long after turning unready. Default: 0."),
    key("drain-timeout", Duration, "The wait for requests in flight. Default: 25s."),
    key("hooks-timeout", Duration, "For all the drain hooks together, and again for the shutdown hooks. Default: 20s."),
    key("on-stop-failure", Shape::Choice(OnStopFailure::WORDS), "What follows a failed stop before the exit. Default: continue."),
];

#[rustfmt::skip]
const ENGINE: &[Key] = &[
    key("cpu", Shape::Choice(Cpu::WORDS), "With baseline, a cache filled on one machine serves on another. Default: native."),
    key("reservation", Size, "Address space reserved for each linear memory. Default: 4GiB."),
];
