//! `cotillion:plugins/sets` and `manage`.

use cotillion_test_support::assert_contains;

use crate::*;

#[test]
fn an_application_installs_changes_and_removes_members() {
    with_each_guest(|application, _| {
        let host = system(application, "").start();
        let generation = || ask(&host, "plugin generation hooks").parse::<u64>().unwrap();
        let (empty, first) = (generation(), ask(&host, "plugin upload hooks a /uploads/1.wasm"));
        wait_for(&host, "plugin find hooks a", &format!("a running {first:.8} - test:scripted/things@1.0.0"));
        assert!(generation() > empty);
        let settled = generation();
        assert_eq!((ask(&host, "number a"), generation()), ("1".to_owned(), settled));
        assert_contains(ask(&host, "plugin rollback hooks a"), &["error: unknown: hooks/a has no earlier version"]);

        let second = ask(&host, "plugin upload hooks a /uploads/scripted.wasm config.v = 1");
        ask(&host, "plugin configure hooks a config.v = 2");
        wait_for(&host, "plugin find hooks a", &format!("a running {second:.8} - "));
        assert_eq!(
            ask(&host, "in a (log hello; config v); plugin logs hooks a; plugin usage hooks a"),
            "2\nhello\n2 0 true"
        );

        assert_eq!(ask(&host, "plugin disable hooks a; in a name"), "error: unavailable: hooks/a is disabled");
        ask(&host, "plugin enable hooks a; plugin rollback hooks a");
        wait_for(&host, "in a config v", "1");
        ask(&host, "plugin abandon hooks c /uploads/1.wasm; plugin upload hooks B /uploads/2.wasm");
        wait_for(&host, "number B", "2");
        assert!(ask(&host, "plugin members hooks").lines().map(|line| &line[..2]).eq(["B ", "a "]));

        ask(&host, "plugin remove hooks a; plugin upload hooks a /uploads/2.wasm; plugin remove hooks B");
        wait_for(&host, "number a", "2");
        wait_for(&host, "plugin find hooks B", "none");
        assert_eq!(ask(&host, "plugin logs hooks a"), "");
    });
}

#[test]
fn what_is_wrong_is_an_error_at_once_or_shows_in_the_member() {
    let project = system("application", "limits.size = '100kB'");
    project.write("uploads/bad.wasm", "not wasm");
    let host = project.start();
    for (script, error) in [
        ("upload other a /uploads/1.wasm", "denied: other is not in the `allow.plugins` of api"),
        ("upload hooks a.b /uploads/1.wasm", "refused: a plugin's name is"),
        ("upload hooks a /uploads/scripted.wasm", "refused: the file is larger than `limits.size`"),
        ("upload hooks a /uploads/1.wasm limits.memory = '1TiB'", "refused: a.toml, line 1: `memory` is above"),
        ("configure hooks a", "unknown: hooks has no member a"),
        ("usage hooks a", "unknown: "),
    ] {
        assert_contains(ask(&host, &format!("plugin {script}")), &[error]);
    }
    assert_eq!(ask(&host, "plugin members hooks; plugin members other"), "");

    ask(&host, "plugin upload hooks a /uploads/bad.wasm");
    wait_for(&host, "plugin find hooks a", "a failed - -  a.wasm is not WebAssembly");
    assert_eq!(ask(&host, "number a"), "error: unavailable: hooks/a has no version that has started");
    let good = ask(&host, "plugin upload hooks a /uploads/1.wasm");
    ask(&host, "plugin upload hooks a /uploads/bad.wasm");
    wait_for(&host, "plugin find hooks a", &format!("a running {good:.8} - test:scripted/things@1.0.0 a.wasm is not"));
    assert_contains(ask(&host, "plugin logs hooks a"), &["failed: a.wasm is not WebAssembly"]);

    project.manifest(&format!("{ADMIN}{}", manifest("application", "").replace("plugins = ['hooks'], ", "")));
    ctl(&host, &["reload"]);
    assert_contains(ask(&host, "plugin find hooks a"), &["a running"]);
    assert_contains(ask(&host, "plugin remove hooks a"), &["error: denied"]);
}
