//! Each language's project is made, built, started, used and stopped.
//!
//! An interpreter takes long to build, so Python, JavaScript and TypeScript build only some kinds here.
//! `COTILLION_ALL_KINDS=1` builds them all.

use cotillion_test_support::{Host, assert_contains};

use crate::scaffold::{Scaffold, call};

const KINDS: [&str; 4] = ["service", "worker", "http", "command"];

fn kinds(usual: &[&'static str]) -> Vec<&'static str> {
    if std::env::var_os("COTILLION_ALL_KINDS").is_some() { KINDS.into() } else { usual.into() }
}

fn builds_and_runs(language: &'static str, kinds: &[&str]) {
    for &kind in kinds {
        let scaffold = Scaffold::new(language, kind);
        let (built, output) = scaffold.try_run(scaffold.project.command(&["build", "app"]));
        assert!(built, "{output}");
        let check = scaffold.project.output(&["check", "app"]);
        assert!(check.code == 0 && !check.stderr.contains("warning"), "{check:?}");
        if kind == "command" {
            assert_contains(
                scaffold.project.output(&["run", "app", "--once"]).stderr,
                &[": ran\n", "the system started"],
            );
            continue;
        }
        scaffold.add_relay();
        let mut host = scaffold.start();
        let last_words = match kind {
            "service" => counts(&host),
            "worker" => ticks(&host),
            _ => greets(&host),
        };
        assert_eq!(host.stop(), 0);
        assert_eq!(host.names("component_stop_succeeded"), ["relay", "app"]);
        assert_contains(host.log(), last_words);
    }
}

fn counts(host: &Host) -> &'static [&'static str] {
    host.wait_log("counting from 10");
    assert_eq!(call(host, "add", "5").unwrap(), "15");
    call(host, "add", "five").unwrap_err();
    assert_contains(call(host, "subtract", "1").unwrap_err(), &["this component has: add"]);
    assert_eq!(call(host, "add", "-3").unwrap(), "12");
    let answer = host.project().output(&["ctl", "-f", "app", "call", "app", "call", "add", "[48]"]);
    assert_eq!(answer.stdout, "ok([49, 50])\n", "{answer:?}");
    &["counted to 12"]
}

fn ticks(host: &Host) -> &'static [&'static str] {
    host.wait_log("tick 2");
    &["stopped after "]
}

fn greets(host: &Host) -> &'static [&'static str] {
    assert_eq!(host.get("app", "/there?x=1").expect_ok(), "Hello from /there\n");
    assert_eq!(host.get("app", "/again").expect_ok(), "Hello from /again\n");
    &[]
}

#[test]
fn rust() {
    builds_and_runs("rust", &KINDS);
}

#[test]
fn python() {
    builds_and_runs("python", &kinds(&["service", "command"]));
}

#[test]
fn javascript() {
    builds_and_runs("javascript", &kinds(&["worker", "command"]));
}

#[test]
fn typescript() {
    builds_and_runs("typescript", &kinds(&["service"]));
}

#[test]
fn c() {
    builds_and_runs("c", &["service"]);
}

#[test]
fn go() {
    builds_and_runs("go", &["service"]);
}

#[test]
fn a_rust_project_with_no_component_line_says_so() {
    let scaffold = Scaffold::new("rust", "service");
    scaffold
        .project
        .write("app/src/lib.rs", scaffold.project.read("app/src/lib.rs").replace("cotillion_sdk::component!", "//"));
    scaffold.build();
    let run = scaffold.project.output(&["run", "app", "--once"]);
    assert_eq!(run.code, 2);
    assert_contains(run.stderr, &["cotillion_sdk::component!"]);
}
