//! `call`, `ctl call` and `wit`.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, Signal, assert_contains, project};

const MATH: &str = r#"(component
    (import "acme:math/remote" (instance $remote (export "get" (func (result s32)))))
    (core func $get (canon lower (func $remote "get")))
    (core module $m (import "" "get" (func $get (result i32))) (func (export "get") (result i32) call $get)
        (func (export "sub") (param i32 i32) (result i32) (i32.sub (local.get 0) (local.get 1))))
    (core instance $i (instantiate $m (with "" (instance (export "get" (func $get))))))
    (func $sub (param "a" s32) (param "b" s32) (result s32) (canon lift (core func $i "sub")))
    (func (export "ask") (result s32) (canon lift (core func $i "get")))
    (instance $e (export "sub" (func $sub)))
    (export "acme:math/old" (instance $e)) (export "acme:math/new@2.0.0" (instance $e)))"#;

#[test]
fn a_lone_component_is_called_with_values_in_wave() {
    let project = project!();
    project.write("math.wat", MATH);
    let call = |words: &[&str]| project.output(&[&["call", "math.wat"], words].concat());
    for words in [&["old.sub", "-5", "2"][..], &["acme:math/new@2.0.0#sub", "0", "7"], &["new.sub(1, 8)"]] {
        let outcome = call(words);
        assert_eq!((outcome.code, &*outcome.stdout), (0, "-7\n"), "{outcome:?}");
    }
    for (words, why) in [
        (&["sub", "1", "2"][..], "name one of acme:math/old.sub, acme:math/new@2.0.0.sub"),
        (&["add"], "it has acme:math/old.sub"),
        (&["old.sub", "1"], "takes (a: s32, b: s32), but was given 1"),
        (&["old.sub", "1", "3000000000"], "cannot read `b`"),
        (&["ask"], "`get` of acme:math/remote, which no component provides"),
    ] {
        let outcome = call(words);
        assert_eq!((outcome.code, &*outcome.stdout), (1, ""));
        assert_contains(outcome.stderr, &[why]);
    }
}

#[test]
fn a_call_by_ctl_is_a_call_like_any_other() {
    for guest in ["scripted", "async_scripted"] {
        let project = project!(
            "admin.control = '{}/control.sock'\n[components.db]\nwasm = '{guest}.wasm'\nlisten = '127.0.0.1:0'",
            "deep/".repeat(30)
        );
        let command = |script: &str| {
            project.command(&["ctl", "call", "db", "callable.call", "any", &format!("{:?}", script.as_bytes())])
        };
        let call = |script: &str| String::from_utf8(command(script).output().unwrap().stdout).unwrap();
        let mut host = project.start();
        let load = Load::begin(host.address("db"), "say fine", 4);
        assert_eq!(call("say a"), "ok([97])\n");
        assert_eq!(call("error no"), "err(\"no\")\n");
        assert_contains(project.output(&["ctl", "call", "db", "stop"]).stderr, &["has no function `stop`"]);
        assert_contains(project.output(&["ctl", "call", "absent", "f"]).stderr, &["no component named absent"]);
        load.expect_only("fine");

        assert_eq!(call("panic oh no"), "");
        assert_eq!(Request::script(host.address("db"), "say back").send().expect_ok(), "back");
        let mut slow = project.spawn(command("log begun; sleep 500; say b"));
        host.wait_log("begun");
        host.signal(Signal::TERM);
        assert_eq!((slow.wait_exit(), host.wait_exit()), (0, 0));
        assert_eq!(slow.stdout().trim(), "ok([98])");
    }
}

#[test]
fn wit_lists_and_prints_the_hosts_packages() {
    let project = project!();
    let list = project.output(&["wit"]).stdout;
    let names: Vec<_> = list.lines().map_while(|line| line.split_whitespace().next()).collect();
    assert_eq!(names.len(), 10);
    for name in names {
        assert_contains(project.output(&["wit", name]).stdout, &[&format!("package {name};")]);
    }
    assert_eq!(project.output(&["wit", "postgres"]).stdout, include_str!("../../wit/postgres/postgres.wit"));
    let typo = project.output(&["wit", "cotillion:postgress"]);
    assert_eq!(typo.code, 2);
    assert_contains(typo.stderr, &["did you mean cotillion:postgres@0.1.0"]);
}
