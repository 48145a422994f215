//! Plugin sets: members come and go while the system runs, and each can harm only itself.

mod calls;
mod changes;
mod check;
mod folder;
mod idle;
mod isolation;
mod manage;
mod replacing;
#[allow(dead_code, reason = "only Redis is used here")]
#[path = "../web_app/servers.rs"]
mod servers;

use std::thread;

use cotillion_test_support::{Host, Outcome, Project, Value, eventually, project};

const ADMIN: &str = "admin = { listen = '127.0.0.1:0', control = 'control.sock' }\n";
const LINK: &str = "links.'test:application/members' = { set = 'hooks', export = 'test:scripted/things' }";
const EXPORTS: &str = "exports = ['test:scripted/things', 'cotillion:lifecycle/callable']";

/// The set `hooks` with these keys, and `api`, which calls and manages it.
fn manifest(application: &str, set_keys: &str) -> String {
    format!(
        "[plugins.hooks]\nfolder = 'plugins'\n{EXPORTS}\n{set_keys}\n\
         [components.api]\nwasm = '{application}.wasm'\nlisten = '127.0.0.1:0'\ninstances = 4\nuses = ['hooks']\n{LINK}\n\
         allow = {{ plugins = ['hooks'], read.'/uploads' = 'uploads' }}\n"
    )
}

fn system(application: &str, set_keys: &str) -> Project {
    let project = project!("{ADMIN}{}", manifest(application, set_keys));
    project.write("uploads/1.wasm", numbered(1)).write("uploads/2.wasm", numbered(2));
    project.copy_guest("scripted", "uploads/scripted.wasm");
    project
}

/// Starts the system once its members are compiled, which an unoptimised host may not do within a call.
fn start(project: &Project) -> Host {
    assert_eq!(project.output(&["compile"]).code, 0);
    project.start()
}

/// Runs `test` with a plain application and member and with async ones, side by side.
fn with_each_guest(test: impl Fn(&'static str, &'static str) + Sync) {
    thread::scope(|scope| {
        for (application, member) in [("application", "scripted"), ("async_application", "async_scripted")] {
            let test = &test;
            thread::Builder::new()
                .name(application.to_owned())
                .spawn_scoped(scope, move || test(application, member))
                .unwrap();
        }
    });
}

/// A tiny member. `module` has the function `number`, and `result` is its type in WIT.
fn tiny(module: &str, result: &str, interface: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (core module $m {module}) (core instance $i (instantiate $m))
            (func $number (result {result}) (canon lift (core func $i "number")))
            (instance $e (export "number" (func $number))) (export "{interface}" (instance $e)))"#
    );
    wat::parse_str(text).unwrap()
}

/// A member whose `number` gives this one.
fn numbered(number: u32) -> Vec<u8> {
    tiny(&format!(r#"(func (export "number") (result i32) i32.const {number})"#), "u32", "test:scripted/things@1.0.0")
}

fn try_plugin(host: &Host, args: &str) -> Outcome {
    host.project().output(&Vec::from_iter(["ctl", "plugin"].into_iter().chain(args.split(' '))))
}

/// The standard output of a `ctl plugin` command that must succeed.
#[track_caller]
fn plugin(host: &Host, args: &str) -> String {
    let outcome = try_plugin(host, args);
    assert_eq!(outcome.code, 0, "{args}: {}", outcome.stderr);
    outcome.stdout
}

#[track_caller]
fn json(host: &Host, args: &str) -> Value {
    serde_json::from_str(&plugin(host, &format!("{args} --json"))).unwrap()
}

/// What `api` gets from a script, or `error: ` and its error.
#[track_caller]
fn ask(host: &Host, script: &str) -> String {
    host.script("api", &format!("try ({script})"))
}

#[track_caller]
fn wait_for(host: &Host, script: &str, answer: &str) {
    eventually(&format!("`{script}` to give {answer}"), || ask(host, script).contains(answer).then_some(()));
}

#[track_caller]
fn ctl(host: &Host, args: &[&str]) {
    let outcome = host.project().output(&[&["ctl"], args].concat());
    assert_eq!(outcome.code, 0, "{args:?}: {}", outcome.stderr);
}
