//! Live reload, on the real binary with real guests.

mod changes;
mod load;
mod replacing;
mod signals;

use cotillion_test_support::{Host, Outcome, project};

const CONTROL: &str = "admin.control = 'control.sock'\n";

fn start(manifest: &str) -> Host {
    project!("{CONTROL}{manifest}").start()
}

fn rewrite(host: &Host, manifest: &str) {
    host.project().manifest(&format!("{CONTROL}{manifest}"));
}

fn try_reload(host: &Host, manifest: &str) -> Outcome {
    rewrite(host, manifest);
    host.project().output(&["ctl", "reload"])
}

#[track_caller]
fn reload(host: &Host, manifest: &str) {
    let outcome = try_reload(host, manifest);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

/// What the guests logged after `@`, in order.
fn marks(host: &Host) -> Vec<String> {
    host.log().lines().filter_map(|line| Some(line.split_once(" @")?.1.to_owned())).collect()
}

/// A scripted component that marks its start and its stop with its name and version.
fn marked(name: &str, version: u32, keys: &str) -> String {
    format!(
        "[components.{name}]
        wasm = 'scripted.wasm'
        config.start = 'log @start {name}{version}; say {name}{version}'
        config.stop = 'log @stop {name}{version}'
        config.version = {version}
        {keys}\n"
    )
}

const LISTEN: &str = "listen = '127.0.0.1:0'";
