//! A component harms only itself, and the operator sees what is wrong.

mod compiling;
mod cores;
mod optional;
mod recycle;
mod seeing;
mod time;

use std::thread;

use cotillion_test_support::http::{Pending, Request};
use cotillion_test_support::{Host, Project, Value, eventually, project};

const PLAIN_AND_ASYNC: [&str; 2] = ["scripted", "async_scripted"];
const ADMIN: &str = "admin = { listen = '127.0.0.1:0', control = 'control.sock' }\n";

/// A component that takes scripts over HTTP and can wait at gates.
fn component(name: &str, guest: &str, keys: &str) -> String {
    format!(
        "[components.{name}]\nwasm = '{guest}.wasm'\nlisten = '127.0.0.1:0'\nallow.read.'/gates' = 'gates'\n{keys}\n"
    )
}

fn system(tables: &[String]) -> Project {
    project!("{ADMIN}{}", tables.concat())
}

/// Runs `test` with a plain guest and an async one, side by side.
fn with_each_guest(test: impl Fn(&'static str) + Sync) {
    thread::scope(|scope| {
        for guest in PLAIN_AND_ASYNC {
            let test = &test;
            thread::Builder::new().name(guest.to_owned()).spawn_scoped(scope, move || test(guest)).unwrap();
        }
    });
}

/// Runs `test` on a provider `db` and its caller `api`, in each pairing of plain and async guests.
fn with_each_pair(db_keys: &str, api_keys: &str, test: impl Fn(Host) + Sync) {
    with_each_guest(|provider| {
        for caller in ["linked", "async_linked"] {
            println!("{caller} calls {provider}");
            let api = component("api", caller, &format!("uses = ['db']\n{api_keys}"));
            test(system(&[component("db", provider, db_keys), api]).start());
        }
    });
}

/// Sends a script without waiting for its answer.
fn begin(host: &Host, name: &str, script: &str) -> Pending {
    Request::script(host.address(name), script).begin()
}

/// A component's part of `/status`.
fn status(host: &Host, name: &str) -> Value {
    let all = host.get("admin", "/status").json();
    all["components"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

/// Waits until a component is busy with so many calls and reservations, and gives them.
#[track_caller]
fn wait_busy(host: &Host, name: &str, count: usize) -> Vec<Value> {
    let busy = || status(host, name)["busy"].as_array().cloned().filter(|busy| busy.len() == count);
    eventually(&format!("{name} to be busy with {count}"), busy)
}

/// The standard output of a `ctl` command that must succeed.
#[track_caller]
fn ctl(host: &Host, args: &[&str]) -> String {
    let outcome = host.project().output(&[&["ctl"], args].concat());
    assert_eq!(outcome.code, 0, "{args:?}: {}", outcome.stderr);
    outcome.stdout
}

#[track_caller]
fn assert_ends_with_no_failure(host: &mut Host) {
    assert_eq!(host.stop(), 0);
    assert_eq!(host.events_like("component_failed"), []);
}
