//! Links are resolved before anything starts, and a refusal names both sides.

use cotillion_test_support::{Project, assert_contains, project};

const DOUBLE: &str = r#"(param "n" u32) (result u32)"#;

/// Exports one function that doubles an `i32`, under any name and any type that lowers to it.
fn provider(version: &str, function: &str, signature: &str) -> String {
    format!(
        r#"(component
            (core module $m (func (export "f") (param i32) (result i32) (i32.mul (local.get 0) (i32.const 2))))
            (core instance $i (instantiate $m))
            (func $f {signature} (canon lift (core func $i "f")))
            (instance $maths (export "{function}" (func $f)))
            (export "test:sums/maths@{version}" (instance $maths)))"#
    )
}

/// A command that succeeds if twice 21 is 42.
fn consumer(version: &str) -> String {
    format!(
        r#"(component
            (import "test:sums/maths@{version}" (instance $maths (export "double" (func {DOUBLE}))))
            (core func $double (canon lower (func $maths "double")))
            (core module $m
                (import "maths" "double" (func $double (param i32) (result i32)))
                (func (export "run") (result i32) (i32.ne (call $double (i32.const 21)) (i32.const 42))))
            (core instance $i (instantiate $m (with "maths" (instance (export "double" (func $double))))))
            (func $run (result (result)) (canon lift (core func $i "run")))
            (instance $command (export "run" (func $run)))
            (export "wasi:cli/run@0.2.0" (instance $command)))"#
    )
}

/// A project with `provider.wat` and `consumer.wat`, which fit each other.
fn system(manifest: &str) -> Project {
    let project = project!("{manifest}");
    project.write("provider.wat", provider("1.0.0", "double", DOUBLE)).write("consumer.wat", consumer("1.0.0"));
    project
}

const PAIR: &str = r#"
    components.doubler.wasm = "provider.wat"
    components.client.wasm = "consumer.wat"
"#;

/// Asserts that `check` and `run` both exit 2 with nothing started. `parts` must be in the message itself,
/// and not only in the lines of the manifest that it quotes.
#[track_caller]
fn assert_refused(project: &Project, parts: &[&str]) {
    for args in [&["check"][..], &["run", "--events", "-"]] {
        let outcome = project.output(args);
        assert_eq!(outcome.code, 2, "{}", outcome.stderr);
        assert!(!outcome.stdout.contains("component_start"));
        assert_contains(&outcome.stderr, &["system.toml:"]);
        let is_quoted =
            |line: &&str| line.split_once('|').is_some_and(|(margin, _)| margin.trim().parse::<u32>().is_ok());
        assert_contains(outcome.stderr.lines().filter(|line| !is_quoted(line)).collect::<Vec<_>>().join("\n"), parts);
    }
}

#[track_caller]
fn assert_runs(project: &Project) {
    let outcome = project.output(&["run", "--once"]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

#[test]
fn check_prints_the_link() {
    let outcome = system(PAIR).output(&["check"]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert!(outcome.stdout.lines().any(|line| line.contains("test:sums/maths") && line.contains("doubler")));
}

#[test]
fn compatible_versions_link_and_others_do_not() {
    let project = system(PAIR);
    let versions = |exported, imported| {
        project.write("provider.wat", provider(exported, "double", DOUBLE)).write("consumer.wat", consumer(imported))
    };
    for (exported, imported) in [("1.0.0", "1.0.0"), ("1.4.2", "1.0.0"), ("1.0.0", "1.4.2"), ("0.2.9", "0.2.1")] {
        assert_runs(versions(exported, imported));
    }
    for (exported, imported) in [("2.0.0", "1.0.0"), ("0.3.0", "0.2.0"), ("0.0.2", "0.0.1")] {
        assert_refused(versions(exported, imported), &["client", "doubler", exported, imported]);
    }
}

#[test]
fn a_missing_provider() {
    assert_refused(&system(r#"components.client.wasm = "consumer.wat""#), &["client", "test:sums/maths", "double"]);
}

#[test]
fn two_providers_until_links_or_uses_chooses() {
    let with = |keys: &str| {
        let project = system(&format!("components.spare.wasm = 'spare.wat'\n{PAIR}\n{keys}"));
        project.write("spare.wat", provider("1.0.0", "double", DOUBLE).replace("i32.mul", "i32.add"));
        project
    };
    assert_refused(&with(""), &["client", "doubler", "spare", "test:sums/maths", "links"]);
    assert_runs(&with(r#"components.client.links."test:sums/maths" = "doubler""#));
    assert_runs(&with(r#"components.client.links."test:sums/maths@1.0.0" = "doubler""#));
    assert_runs(&with(r#"components.client.uses = ["doubler"]"#));
    let wrong_sum = with(r#"components.client.links."test:sums/maths" = "spare""#);
    assert_eq!(wrong_sum.output(&["run", "--once"]).code, 1);
}

#[test]
fn a_later_provider() {
    let project = system(&format!("system.order = ['client', 'doubler']\n{PAIR}"));
    assert_refused(&project, &["client", "doubler", "test:sums/maths", "order"]);
}

#[test]
fn a_provider_in_a_sibling_branch_but_not_one_in_the_same_sequence() {
    let project = system(&format!("system.order = [['doubler', 'client']]\n{PAIR}"));
    assert_refused(&project, &["client", "doubler", "test:sums/maths", "order"]);
    assert_runs(&system(&format!("system.order = [[['doubler', 'client']]]\n{PAIR}")));
}

#[test]
fn a_provider_outside_uses() {
    assert_refused(&system(&format!("{PAIR}\ncomponents.client.uses = []")), &["client", "doubler", "uses"]);
}

#[test]
fn a_guarded_provider_until_it_is_named() {
    let guarded = format!("{PAIR}\ncomponents.doubler.allow.read.'/gates' = 'gates'");
    assert_refused(&system(&guarded), &["client", "doubler", r#"uses = ["doubler"]"#]);
    assert_runs(&system(&format!("{guarded}\ncomponents.client.uses = ['doubler']")));
}

#[test]
fn a_provider_without_the_function_or_with_another_type() {
    for (function, signature) in [
        ("triple", DOUBLE),
        ("double", r#"(param "n" s32) (result u32)"#),
        ("double", r#"(param "n" u32) (result bool)"#),
    ] {
        let project = system(PAIR);
        project.write("provider.wat", provider("1.0.0", function, signature));
        assert_refused(&project, &["client", "doubler", "test:sums/maths", "`double`"]);
    }
}

#[test]
fn a_links_entry_that_fits_nothing() {
    let project = system(&format!("{PAIR}\ncomponents.client.links.'test:sums/other' = 'doubler'"));
    assert_refused(&project, &["client", "test:sums/other"]);

    let manifest =
        format!("components.plain.wasm = 'plain.wasm'\n{PAIR}\ncomponents.client.links.'test:sums/maths' = 'plain'");
    assert_refused(&system(&manifest), &["client", "plain", "test:sums/maths"]);
}
