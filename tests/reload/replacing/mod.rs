//! Where reloads, restarts, crashes and signals meet, with plain and async guests on both sides of a link.
//!
//! Most systems here have a drain timeout of an hour, so a replacement that stalls fails its test.

mod long_calls;
mod reloads;
mod restarts;
mod shuffled;
mod signals;

use std::thread;

use cotillion_test_support::http::{Pending, Request};
use cotillion_test_support::{Host, Signal};

use crate::rewrite;

const PATIENT: &str = "shutdown.drain-timeout = '1h'\nadmin.listen = '127.0.0.1:0'\n";
const STOP_FIRST: &str = "reload = 'stop-first'";
const MODES: [&str; 2] = ["reload = 'overlap'", STOP_FIRST];

/// The guests of `db`, and of `api`, which serves HTTP and links to it.
#[derive(Clone, Copy, Debug)]
struct Guests {
    provider: &'static str,
    caller: &'static str,
}

impl Guests {
    fn db(self, version: u32, keys: &str) -> String {
        component("db", self.provider, version, keys)
    }

    fn api(self, version: u32, keys: &str) -> String {
        component("api", self.caller, version, &format!("listen = '127.0.0.1:0'\nuses = ['db']\n{keys}"))
    }
}

fn component(name: &str, guest: &str, version: u32, keys: &str) -> String {
    format!(
        "[components.{name}]
        wasm = '{guest}.wasm'
        allow.read.'/gates' = 'gates'
        config.version = {version}
        {keys}\n"
    )
}

/// A component that logs `reload N has begun`, ahead of whatever else that reload does.
fn herald(version: u32) -> String {
    format!(
        "components.herald = {{ wasm = 'scripted.wasm', timeouts = '2s', config.start = 'log reload {version} has begun' }}\n"
    )
}

/// Runs `test` for each pairing of plain and async guests, all at once.
fn with_each_pairing(test: impl Fn(Guests) + Sync) {
    thread::scope(|scope| {
        for provider in ["scripted", "async_scripted"] {
            for caller in ["linked", "async_linked"] {
                let (thread, test) = (thread::Builder::new().name(format!("{caller} calls {provider}")), &test);
                thread.spawn_scoped(scope, move || test(Guests { provider, caller })).unwrap();
            }
        }
    });
}

/// Sends a script to `api` without waiting for its answer.
fn begin(host: &Host, script: &str) -> Pending {
    Request::script(host.address("api"), script).begin()
}

/// Asks for a reload without waiting for it.
fn begin_reload(host: &Host, manifest: &str) {
    rewrite(host, manifest);
    host.signal(Signal::HUP);
}

/// Begins a `ctl` command without waiting for it.
fn begin_ctl(host: &Host, args: &[&str]) -> Host {
    host.project().spawn(host.project().command(&[&["ctl"], args].concat()))
}

#[track_caller]
fn assert_ends_with_no_failure(host: &mut Host) {
    assert_eq!(host.stop(), 0);
    assert_eq!(host.events_like("component_failed"), []);
}
