//! `allow.read` and `allow.write`.

use std::fs;
use std::os::unix::fs::symlink;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, assert_contains};

use crate::plugin::{plugin, refused};

/// `/in` may be read and `/out` written. `private` lies beside them.
fn start() -> Host {
    let project = plugin("allow.read.'/in' = 'données in'\nallow.write.'/out' = 'out'");
    project.write("données in/note", "public").write("out/old", "old").write("private/key", "private");
    project.start()
}

#[test]
fn a_guest_with_no_grant_has_no_files_and_nothing_of_the_hosts_environment() {
    let host = plugin("env.GIVEN = 'yes'\nargs = ['one']").env("WITHHELD", "no").start();
    for path in ["system.toml", "./system.toml", host.project().path("system.toml").to_str().unwrap()] {
        refused(&host, &format!("read {path}"));
    }
    refused(&host, "write new text");
    assert_eq!(host.script("plugin", "env; args"), "GIVEN\nplugin one");
}

#[test]
fn a_write_grant_allows_every_change_inside_its_folder() {
    let host = start();
    host.script("plugin", "make-folder /out/sub; write /out/new text; rename /out/new /out/sub/new; remove /out/old");
    assert_eq!(host.project().read("out/sub/new"), "text");
    assert!(!host.project().path("out/old").exists());
    assert_eq!(host.script("plugin", "symlink /out link sub/new; read /out/link"), "text");
}

#[test]
fn a_read_grant_allows_no_change() {
    let host = start();
    for change in [
        "write /in/note changed",
        "write /in/new text",
        "append /in/note more",
        "remove /in/note",
        "make-folder /in/sub",
        "symlink /in link note",
        "rename /in/note /in/moved",
        "rename /in/note /out/moved",
        "rename /out/old /in/note",
        // It could then be written under its new name.
        "hard-link /in/note /out/alias",
    ] {
        refused(&host, change);
    }
    assert_eq!(host.script("plugin", "read /in/note"), "public");
    assert_eq!(fs::read_dir(host.project().path("données in")).unwrap().count(), 1);
}

#[test]
fn no_path_leads_out_of_a_folder() {
    let host = start();
    let key = host.project().path("private/key");
    for folder in ["/in", "/out"] {
        refused(&host, &format!("keep-open {folder} ../private/key"));
        refused(&host, &format!("keep-open {folder} {}", key.display()));
        refused(&host, &format!("read {folder}/../private/key"));
    }
    refused(&host, "write /out/../private/key changed");
    refused(&host, "rename /out/old /out/../private/key");
    host.script("plugin", "make-folder /out/sub; keep-open /out sub/../old");
    assert_eq!(host.project().read("private/key"), "private");
}

#[test]
fn no_symbolic_link_leads_out_of_a_folder() {
    let host = start();
    let project = host.project();
    symlink("../private/key", project.path("out/relative")).unwrap();
    symlink(project.path("private/key"), project.path("out/absolute")).unwrap();
    symlink("../private", project.path("out/folder")).unwrap();
    symlink("old", project.path("out/inside")).unwrap();
    for path in ["relative", "absolute", "folder/key"] {
        refused(&host, &format!("read /out/{path}"));
        refused(&host, &format!("write /out/{path} changed"));
    }
    assert_eq!(host.script("plugin", "read /out/inside"), "old");
    assert_eq!(project.read("private/key"), "private");
}

#[test]
fn a_guest_cannot_plant_a_link_for_its_next_instance_to_be_granted() {
    let project = plugin("allow.write.'/out' = 'out'\nallow.read.'/settings' = 'out/settings'");
    let host = project.write("out/settings/key", "own").write("private/key", "private").start();
    host.script("plugin", "rename /out/settings /out/aside");
    for target in ["../private", "aside/../../private", project.path("private").to_str().unwrap()] {
        refused(&host, &format!("symlink /out settings {target}"));
    }
    host.wait_log_with(&["plugin", "denied a symbolic link"]);

    host.script("plugin", "symlink /out settings aside");
    assert_eq!(Request::script(host.address("plugin"), "trap").send().status, 500);
    host.wait_event("component_restarted plugin");
    assert_eq!(host.script("plugin", "read /settings/key"), "own");
}

#[test]
fn a_write_grant_that_covers_the_compile_cache_is_refused() {
    let project = plugin("");
    project.write("state/cache/keep", "").write("other/keep", "");
    symlink("state", project.path("alias")).unwrap();
    project.write("idle.wat", crate::loading::command_on("0.2.0"));
    let check = |grant: &str| {
        project.manifest(&format!("[components.plugin]\nwasm = 'idle.wat'\n{grant}"));
        project.output(&["check", "--cache-dir", "state/cache"])
    };
    for folder in [".", "state", "state/cache", "other/../state", "alias"] {
        let outcome = check(&format!("allow.write.'/out' = '{folder}'"));
        assert_eq!(outcome.code, 2, "{folder}");
        assert_contains(outcome.stderr, &["allow.write", "compile cache", "system.toml:3"]);
    }
    assert_eq!(check("allow.write.'/out' = 'other'").code, 0);
    assert_eq!(check("allow.read.'/in' = 'state'").code, 0);
}

#[test]
fn so_is_one_that_covers_any_other_file_that_the_host_trusts() {
    let project = plugin("");
    for folder in ["code", "data", "secrets", "sockets", "settings", "links"] {
        project.write(format!("{folder}/keep"), "");
    }
    project.write("code/idle.wat", crate::loading::command_on("0.2.0")).write("secrets/key", "secret");
    symlink("../secrets/key", project.path("links/key")).unwrap();
    let check = |folder: &str| {
        let manifest = format!(
            "admin.control = '../sockets/control'
            components.own = {{ wasm = '../code/idle.wat', config.key.file = '../links/key' }}
            components.plugin = {{ wasm = '../code/idle.wat', allow.write.'/out' = '{folder}' }}"
        );
        project.write("settings/system.toml", manifest).output(&["check", "settings/system.toml"])
    };
    let binary = env!("CARGO_BIN_EXE_cotillion-host");
    for (folder, what, file) in [
        (".", "the manifest", "settings/system.toml"),
        ("../code", "a component", "code/idle.wat"),
        ("../secrets", "the file of a secret", "links/key"),
        ("../links", "the file of a secret", "links/key"),
        ("../sockets", "the control socket", "sockets/control"),
        (binary.rsplit_once('/').unwrap().0, "the host's binary", "/cotillion-host"),
    ] {
        let outcome = check(folder);
        assert_eq!(outcome.code, 2, "{folder}");
        assert_contains(outcome.stderr, &["allow.write", &format!("covers {what}"), file, "system.toml:3"]);
    }
    assert_eq!(check("../data").code, 0);
}

#[test]
fn a_reload_of_one_component_is_checked_against_the_grants_that_the_others_still_have() {
    let manifest = |grant: &str, wasm: &str| {
        format!(
            "admin.control = 'control.sock'
            components.plugin = {{ wasm = 'scripted.wasm', {grant} }}
            components.own.wasm = '{wasm}'"
        )
    };
    let project = plugin("");
    project.write("out/keep", "").copy_guest("scripted", "out/own.wasm");
    let _host = project.manifest(&manifest("allow.write.'/out' = 'out'", "scripted.wasm")).start();
    let refused =
        project.manifest(&manifest("allow.read.'/out' = 'out'", "out/own.wasm")).output(&["ctl", "reload", "own"]);
    assert_eq!(refused.code, 1);
    assert_contains(refused.stderr, &["covers a component", "out/own.wasm"]);
}

#[test]
fn a_folder_that_is_missing_is_refused_before_any_start() {
    let outcome = plugin("allow.read.'/in' = 'nowhere'").output(&["run", "--events", "-"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""));
    assert_contains(outcome.stderr, &["cannot open the folder", "nowhere"]);
}
