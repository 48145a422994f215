//! What `check`, `inspect` and `compile` make of async components.

use std::fs;
use std::path::Path;

use cotillion_test_support::{Project, assert_contains, project};

use crate::{ASYNC_CALLS_PLAIN, PLAIN_CALLS_ASYNC, pair};

/// A provider of one function, and a command that imports it. Its parameter lowers to `core_parameters`.
fn link(parameter: &str, core_parameters: &str) -> Project {
    let project = project!("components.source.wasm = 'source.wat'\ncomponents.sink.wasm = 'sink.wat'");
    let signature = format!(r#"(param "data" {parameter})"#);
    let source = format!(
        r#"(component
            (core module $m (func (export "f") (param {core_parameters})))
            (core instance $i (instantiate $m))
            (func $f {signature} (canon lift (core func $i "f")))
            (instance $pipe (export "pour" (func $f)))
            (export "test:pipes/pipe" (instance $pipe)))"#
    );
    let sink = format!(
        r#"(component
            (import "test:pipes/pipe" (instance (export "pour" (func {signature}))))
            (core module $m (func (export "run") (result i32) (i32.const 0)))
            (core instance $i (instantiate $m))
            (func $run (result (result)) (canon lift (core func $i "run")))
            (instance $command (export "run" (func $run)))
            (export "wasi:cli/run@0.2.0" (instance $command)))"#
    );
    project.write("source.wat", source).write("sink.wat", sink);
    project
}

#[test]
fn a_stream_or_a_future_in_a_link_is_refused_before_anything_starts() {
    assert_eq!(link("(option u32)", "i32 i32").output(&["run", "--once"]).code, 0);
    for (parameter, core_parameters, what) in [
        ("(stream u8)", "i32", "a stream"),
        ("(future u32)", "i32", "a future"),
        ("(option (stream u8))", "i32 i32", "a stream"),
    ] {
        for args in [&["check"][..], &["run", "--events", "-"]] {
            let outcome = link(parameter, core_parameters).output(args);
            assert_eq!(outcome.code, 2, "{parameter}");
            assert!(!outcome.stdout.contains("component_start"));
            assert_contains(outcome.stderr, &["sink", "from source", "`pour`", "`data`", what, "cannot cross a link"]);
        }
    }
}

#[test]
fn a_link_between_an_async_function_and_a_plain_one_is_listed() {
    for pairing in [ASYNC_CALLS_PLAIN, PLAIN_CALLS_ASYNC] {
        let outcome = pair(pairing, "", "").output(&["check"]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        assert!(outcome.stdout.lines().any(|line| line.contains("test:scripted/things") && line.contains("db")));
    }
}

#[test]
fn inspect_names_the_async_interfaces_and_the_grants_of_wasi_0_3() {
    let outcome = project!().copy_guest("async-scripted", "app.wasm").output(&["inspect", "app.wasm"]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert_contains(outcome.stdout, &["cotillion:lifecycle-async/lifecycle", "wasi:http/handler@0.3", "allow.http"]);
}

fn compiled_files(folder: &Path) -> usize {
    let count =
        |path: &Path| if path.is_dir() { compiled_files(path) } else { usize::from(path.extension().is_none()) };
    fs::read_dir(folder).unwrap().map(|entry| count(&entry.unwrap().path())).sum()
}

/// Support for concurrency makes every call dearer. It is part of the cache's key, so code that
/// is not compiled again is code that runs without it.
#[test]
fn a_plain_guest_keeps_its_engine_beside_an_async_one() {
    let (plain, with_stream) = (link("u32", "i32"), link("(stream u8)", "i32"));
    let compile = || {
        let outcome = plain.output(&["compile", "--cache-dir", "cache"]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        compiled_files(&plain.path("cache"))
    };
    let before = compile();
    plain.write("async.wat", with_stream.read("source.wat").replace("pipes", "hoses"));
    plain.manifest(&format!("components.first.wasm = 'async.wat'\n{}", plain.read("system.toml")));
    assert_eq!(compile(), before + 1);
}
