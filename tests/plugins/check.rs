//! `check` and `deploy`, of systems with sets.

use cotillion_test_support::assert_contains;

use crate::*;

#[test]
fn check_shows_a_set_and_says_whether_it_would_accept_a_file() {
    let project = system("application", "allow.write.'/data' = 'data/{plugin}'");
    assert_contains(
        project.output(&["check"]).stdout,
        &["hooks (plugin set, guarded)", "members export test:scripted/things"],
    );
    let check = |file| project.output(&["check", "--plugin", "hooks", file]);
    assert_eq!(check("uploads/scripted.wasm").stdout, "hooks would accept uploads/scripted.wasm\n");
    project.copy_guest("linked", "linked.wasm").write("uploads/1.toml", "limits.queue = 9");
    for (file, error) in [
        ("linked.wasm", "which plugins here may not"),
        ("uploads/1.wasm", "`queue` is above"),
        ("absent.wasm", "cannot read"),
    ] {
        assert_eq!(check(file).code, 2);
        assert_contains(check(file).stderr, &[error]);
    }
    assert!(!project.path("plugins").exists() && !project.path("data").exists());
}

#[test]
fn check_refuses_what_could_not_work_or_would_leak() {
    let sound = manifest("application", "");
    let things = "[plugins.hooks]\nfolder = 'plugins'\nexports = ['test:scripted/things']\n\
                  [components.api]\nwasm = 'linked.wasm'\nuses = ['hooks']\nlinks.'test:scripted/things' = 'hooks'";
    let witness = things
        .replace("linked.wasm", "asker.wasm")
        .replace("links.'test:scripted/things'", "links.'test:native/oracle'");
    for (text, error) in [
        (things.to_owned(), "`thing` is a resource"),
        (witness, "`ask` must take a member's name first, and fail with `call-error`"),
        (sound.replace(LINK, "links.'test:application/members' = 'hooks'"), "not clear which of the set's `exports`"),
        (sound.replace(LINK, ""), "to call the members of hooks, add `links"),
        (sound.replace("uses = ['hooks']", ""), "uses"),
        (
            manifest("application", "imports = ['acme:shop/prices']"),
            "the members of hooks cannot import acme:shop/prices",
        ),
        (manifest("application", "allow.read.'/all' = '.'"), "could read the others' secrets"),
        (manifest("application", "allow.write.'/own' = 'plugins/{plugin}'"), "covers the folder of a plugin set"),
        (format!("[plugins.twin]\nfolder = 'plugins'\n{sound}"), "have the same folder"),
    ] {
        let outcome = system("application", "").manifest(&text).output(&["check"]);
        assert_eq!(outcome.code, 2, "{text}");
        assert_contains(outcome.stderr, &[error]);
    }
}

#[test]
fn every_replica_mounts_one_volume_for_a_set() {
    let project = project!(
        "system.name = 'shop'\nadmin.listen = '0.0.0.0:9090'\n[plugins.hooks]\nfolder = 'plugins'\nlimits = {{ active = 10, memory = '32MiB' }}"
    );
    let objects = project.output(&["deploy", "kubernetes", "--replicas", "3"]).stdout;
    assert_contains(
        objects,
        &["kind: PersistentVolumeClaim", "ReadWriteMany", "mountPath: /app/plugins", "memory: 576Mi"],
    );
    assert_contains(project.output(&["deploy", "systemd"]).stdout, &["ReadWritePaths=", "/plugins"]);
}

#[test]
fn a_sets_ca_file_is_checked_before_any_member_needs_it() {
    assert_contains(
        system("application", "tls.ca = 'absent.pem'").output(&["check"]).stderr,
        &["cannot use the CA file"],
    );
}
