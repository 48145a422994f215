//! Runs the lint on the small crates in `fixtures/`.

use std::process::Command;

/// Whether the lint passed, and all that it printed.
fn lint(root: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cotillion-layers"));
    let output =
        command.arg(root).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_cycle_is_shown_with_the_place_of_each_import() {
    let expected = "\
cyclic/lib.rs: import cycle: a -> b -> c -> d -> e -> f -> a
  cyclic/a/inner.rs:2: a imports b
  cyclic/lib.rs:5: b imports c
  cyclic/lib.rs:8: c imports d
  cyclic/lib.rs:11: d imports e
  cyclic/lib.rs:15: e imports f
  cyclic/lib.rs:19: f imports a
";
    assert_eq!(lint("cyclic/lib.rs"), (false, expected.to_owned()));
}

#[test]
fn comments_strings_and_tests_are_not_imports() {
    assert_eq!(lint("acyclic/lib.rs"), (true, String::new()));
}

#[test]
fn a_glob_that_could_hide_a_cycle_is_rejected() {
    let (passed, output) = lint("glob.rs");
    assert!(!passed && output.contains("glob.rs:3: a glob import"), "{output}");
}
