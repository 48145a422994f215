//! Each language's project is made, built, started, used and stopped.
//!
//! An interpreter takes long to build and to compile, so Python, JavaScript and TypeScript build one
//! kind each here. `COTILLION_ALL_KINDS=1` builds all three.

use cotillion_test_support::{Host, assert_contains};

use crate::scaffold::{Scaffold, call};

const KINDS: [&str; 3] = ["service", "worker", "http"];

fn kinds(usual: &'static str) -> Vec<&'static str> {
    if std::env::var_os("COTILLION_ALL_KINDS").is_some() { KINDS.into() } else { vec![usual] }
}

fn builds_and_runs(language: &'static str, kinds: &[&str]) {
    for &kind in kinds {
        let scaffold = Scaffold::new(language, kind);
        scaffold.build();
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
    builds_and_runs("python", &kinds("service"));
}

#[test]
fn javascript() {
    builds_and_runs("javascript", &kinds("worker"));
}

#[test]
fn typescript() {
    builds_and_runs("typescript", &kinds("service"));
}

#[test]
fn c() {
    builds_and_runs("c", &["service"]);
}

#[test]
fn go() {
    builds_and_runs("go", &["service"]);
}
