//! The command itself, with nothing built.

use std::fs;

use cotillion_test_support::{assert_contains, project, repository};

#[test]
fn every_project_has_its_wit_its_name_and_its_timeouts() {
    let project = project!();
    let lifecycle = fs::read_to_string(repository().join("wit/lifecycle.wit")).unwrap();
    let scripted = ["rust", "python", "javascript", "typescript"];
    let pairs =
        scripted.into_iter().flat_map(|language| ["service", "worker", "http", "command"].map(|kind| (language, kind)));
    for (language, kind) in pairs.chain([("c", "service"), ("go", "service")]) {
        let name = format!("{language}-{kind}");
        let made = project.output(&["new", &name, "--lang", language, "--kind", kind]);
        assert_eq!(made.code, 0, "{}", made.stderr);
        assert_contains(made.stdout, &[&format!("cd {name}"), "cotillion-host dev"]);

        let wit = if language == "rust" { "sdk/wit/lifecycle.wit" } else { "wit/deps/lifecycle.wit" };
        assert!(kind == "command" || project.read(format!("{name}/{wit}")) == lifecycle);
        assert_contains(project.read(format!("{name}/.gitignore")), &["/app.wasm"]);
        assert_contains(project.read(format!("{name}/system.toml")), &[&format!("[components.{name}]"), "timeouts"]);
        assert!(!project.read(format!("{name}/README.md")).contains("{{"));
    }
}

#[test]
fn a_path_or_an_empty_repository_will_do() {
    let project = project!();
    project.write("cloned/.git/HEAD", "ref: refs/heads/main\n");
    for (folder, name) in [("services/billing/", "billing"), ("cloned", "cloned")] {
        assert_eq!(project.output(&["new", folder, "--lang", "py"]).code, 0);
        assert_contains(project.read(format!("{folder}/system.toml")), &[&format!("[components.{name}]")]);
    }
}

#[test]
fn existing_work_is_left_alone() {
    let project = project!();
    project.write("shop/app.py", "mine").write("notes", "also mine");
    for (name, why) in [("shop", "already has files"), ("notes", "cannot make the folder notes")] {
        let refused = project.output(&["new", name, "--lang", "python"]);
        assert_eq!(refused.code, 2);
        assert_contains(refused.stderr, &[why]);
    }
    assert_eq!(project.read("shop/app.py"), "mine");
    assert_eq!(fs::read_dir(project.path("shop")).unwrap().count(), 1);
}

#[test]
fn bad_usage_says_what_would_work_and_writes_nothing() {
    let project = project!();
    let (long, shop) = ("a".repeat(65), repository().join("tests/languages/wit/shop.wit"));
    let shop = shop.to_str().unwrap();
    project.write("typo.wit", "package a:b;\nworld w { export f: func(a: u33); }");
    project.write("own.wit", "package a:b; interface i { resource r { constructor(); } } world w { export i; }");
    project.write("empty.wit", "package a:b; world w { import wasi:keyvalue/store@0.2.0-draft; }");
    project.write("lonely.wit", "package a:b; world w { export c:d/e; }");
    for (name, options, advice) in [
        ("my shop", ["--lang", "rust"].as_slice(), "letters, digits"),
        ("a\"]", &["--lang", "rust"], "letters, digits"),
        ("v1.2", &["--lang", "rust"], "letters, digits"),
        (&long, &["--lang", "rust"], "up to 64"),
        ("admin", &["--lang", "rust"], "reserved"),
        ("shop", &["--lang", "go", "--kind", "http"], "only `--kind service`"),
        ("shop", &["--lang", "cobol"], "typescript"),
        ("shop", &[], "--lang"),
        ("shop", &["--lang", "c", "--wit", shop], "acme:shop/application"),
        ("shop", &["--lang", "c", "--wit", shop, "--world", "plugins"], "`plugins`"),
        ("shop", &["--lang", "c", "--wit", "absent"], "cannot read absent"),
        ("shop", &["--lang", "c", "--wit", "gates"], "no .wit file"),
        ("shop", &["--lang", "c", "--wit", "typo.wit"], "typo.wit:2"),
        ("shop", &["--lang", "c", "--wit", "own.wit"], "cannot export a resource"),
        ("shop", &["--lang", "c", "--wit", "empty.wit"], "exports no function"),
        ("shop", &["--lang", "c", "--wit", "lonely.wit"], "c:d"),
    ] {
        let refused = project.output(&[&["new", name], options].concat());
        assert_eq!(refused.code, 2, "{name}");
        assert_contains(refused.stderr, &[advice]);
        assert!(!project.path(name).exists());
    }
}
