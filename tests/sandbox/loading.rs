//! What is loaded, and what is refused before any start.

use std::fs::File;
use std::process::Command;

use cotillion_test_support::{Outcome, Project, assert_contains, project};

/// A command that calls into one version of WASI, through interfaces that the host replaces in part.
pub fn command_on(version: &str) -> String {
    format!(
        r#"(component
            (import "wasi:random/random@{version}" (instance $random (export "get-random-u64" (func (result u64)))))
            (import "wasi:sockets/ip-name-lookup@{version}" (instance (export "resolve-address-stream" (type (sub resource)))))
            (import "wasi:filesystem/types@{version}" (instance (export "descriptor" (type (sub resource)))))
            (core func $random (canon lower (func $random "get-random-u64")))
            (core module $m
                (import "wasi" "random" (func $random (result i64)))
                (memory 1)
                (func (export "run") (result i32) (i64.eq (call $random) (call $random))))
            (core instance $i (instantiate $m (with "wasi" (instance (export "random" (func $random))))))
            (func $run (result (result)) (canon lift (core func $i "run")))
            (instance $command (export "run" (func $run)))
            (export "wasi:cli/run@{version}" (instance $command)))"#
    )
}

/// A system in which `first` would leave a mark in the log, were anything started.
fn after_first(file: &str, keys: &str) -> Project {
    project!(
        "components.first = {{ wasm = 'command.wasm', args = ['log it began'] }}
        [components.plugin]
        wasm = '{file}'
        {keys}"
    )
}

#[track_caller]
fn assert_refused(project: &Project, words: &[&str]) {
    let outcome = project.output(&["run", "--once", "--events", "-"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("stdout: it began"));
    assert_contains(outcome.stderr, words);
}

#[track_caller]
pub fn assert_ran(outcome: Outcome) {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

#[test]
fn guests_on_older_and_newer_wasi_0_2_run() {
    for version in ["0.2.0", "0.2.3", "0.2.12", "0.2.99"] {
        assert_ran(project!().write("guest.wat", command_on(version)).output(&["run", "--once", "guest.wat"]));
    }
}

#[test]
fn a_guest_on_a_wasi_that_the_host_lacks_is_refused_with_the_import() {
    let guest = command_on("0.2.0").replace("random@0.2.0", "random@0.9.0");
    assert_refused(after_first("guest.wat", "").write("guest.wat", guest), &["guest.wat", "wasi:random/random@0.9.0"]);
}

#[test]
fn a_core_module_is_refused_with_what_to_do() {
    let module = wat::parse_str(r#"(module (func (export "_start")))"#).unwrap();
    let words = ["module.wasm", "core WebAssembly module", "wasm32-wasip2"];
    assert_refused(after_first("module.wasm", "").write("module.wasm", module), &words);
}

#[test]
fn what_is_not_a_whole_component_is_refused() {
    let whole = wat::parse_str(command_on("0.2.0")).unwrap();
    let project = after_first("guest.wasm", "");
    assert_refused(&project, &["guest.wasm", "No such file"]);
    for content in [&b""[..], b"<html>Not Found</html>", b"\x7fELF\x02\x01\xff", &whole[..whole.len() / 2]] {
        assert_refused(project.write("guest.wasm", content), &["guest.wasm", "system.toml:3"]);
    }
    File::create(project.path("guest.wasm")).unwrap().set_len(1 << 40).unwrap();
    assert_refused(&project, &["guest.wasm", "larger than 512.0 MiB"]);
}

#[test]
fn sha256_admits_one_content_only() {
    let guest = command_on("0.2.0");
    let scratch = project!();
    let sum = Command::new("sha256sum").arg(scratch.write("guest.wat", &guest).path("guest.wat")).output().unwrap();
    let digest = String::from_utf8(sum.stdout[..64].to_vec()).unwrap();

    let project = after_first("guest.wat", &format!("sha256 = '{digest}'"));
    assert_ran(project.write("guest.wat", &guest).output(&["run", "--once"]));
    assert_refused(project.write("guest.wat", guest + " "), &["guest.wat", "sha256", &digest]);
}

#[test]
fn with_little_address_space_the_error_names_the_setting_that_lets_it_start() {
    let run = |keys: &str| {
        let project = project!("{keys}\ncomponents.plugin = {{ wasm = 'scripted.wasm', instances = 4 }}");
        let mut host = project.spawn(project.command_under(&["prlimit", "--as=3000000000"], &["run", "--once"]));
        (host.wait_exit(), host.log())
    };
    let (code, log) = run("");
    assert_eq!(code, 1, "{log}");
    assert_contains(log, &["plugin", "address space", "engine.reservation"]);
    let (code, log) = run("engine.reservation = '16MiB'");
    assert_eq!(code, 0, "{log}");
}
