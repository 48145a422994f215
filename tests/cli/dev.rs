//! `build`, `dev` and `--env-file`.

use cotillion_test_support::{Host, Load, Project, assert_contains, eventually, project};

/// The build runs `src/build`, which picks a guest and says what it answers.
fn system(build: &str) -> Project {
    let project = project!(
        "[components.api]\nwasm = 'api.wasm'\nlisten = '127.0.0.1:0'\nconfig.start.file = 'start'\n\
         build = {{ command = 'sh src/build', watch = ['src', '*.extra'] }}"
    );
    project.copy_guest("scripted", "plain.wasm").copy_guest("async_scripted", "async.wasm");
    project.write("start", "say none").write("src/build", build);
    project
}

fn version(guest: &str, name: &str) -> String {
    format!("cp {guest}.wasm new; mv new api.wasm; echo 'log {name} starts' >start; echo made {name}")
}

fn dev(project: &Project) -> Host {
    project.spawn(project.command(&["dev", "--events", "-"]))
}

#[test]
fn an_edit_is_built_and_served_and_a_bad_one_leaves_the_last_good_version() {
    let project = system(&version("plain", "one"));
    let mut host = dev(&project);
    host.wait_event("system_ready");
    let load = Load::begin(host.address("api"), "say fine", 2);

    project.write("src/build", "printf 'error: \\033[31mexpected\\033[0m `;`\\n' >&2; exit 3");
    host.wait_log("api: error: expected `;`");
    host.wait_log("the last good version stays");
    project.write("src/build", "echo rubbish >api.wasm");
    host.wait_event("component_reload_failed api");
    project.write("src/build", version("async", "two"));
    host.wait_event("component_reloaded api");
    host.wait_log("two starts");

    project.write("deep/inside/a.extra", "");
    host.wait_nth_log("made two", 2);
    load.expect_only("fine");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_first_build_or_start_that_fails_waits_for_the_next_edit() {
    let project = system("exit 1");
    let mut host = dev(&project);
    host.wait_log("waiting for a change");
    project.write("src/build", version("plain", "one") + "; echo 'error not yet' >start");
    host.wait_event("system_stop_succeeded");
    project.write("src/build", version("plain", "two"));
    host.wait_event("system_ready");
    assert_eq!(host.script("api", "say up"), "up");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_signal_ends_a_build_and_what_it_has_started() {
    for (command, is_first, code) in [("dev", true, 0), ("dev", false, 0), ("build", true, 1)] {
        let hang = "sleep 1000 & echo $! >pid; echo hanging; wait";
        let project = system(&if is_first { hang.to_owned() } else { version("plain", "one") });
        let mut host = project.spawn(project.command(&[command]));
        if !is_first {
            host.wait_log(": ready");
            project.write("src/build", hang);
        }
        host.wait_log("hanging");
        assert_eq!(host.stop(), code);
        let status = format!("/proc/{}/status", project.read("pid").trim());
        eventually("the build to end", || {
            (!std::fs::read_to_string(&status).is_ok_and(|it| it.contains("sleeping"))).then_some(())
        });
    }
}

#[test]
fn only_build_and_dev_run_a_build() {
    let project = system(&version("plain", "one"));
    for command in ["run", "check", "compile"] {
        assert_eq!(project.output(&[command]).code, 2);
    }
    assert_eq!(project.output(&["build"]).code, 0);
    assert_contains(project.output(&["run", "--once"]).stderr, &["one starts"]);

    let failed = project.write("src/build", "exit 3").output(&["build"]);
    assert_eq!(failed.code, 1);
    assert_contains(failed.stderr, &["cannot build api", "exit status: 3"]);
    assert_contains(project.manifest("").output(&["build"]).stderr, &["no component has a `build` key"]);
}

#[test]
fn variables_come_from_files_unless_they_are_set_and_a_reload_reads_them_again() {
    let project = project!(
        "admin.control = '${{SOCKET}}'\n[components.api]\nwasm = 'scripted.wasm'\nlisten = '127.0.0.1:0'\n\
         config.handler = 'say ${{A}} ${{B}} ${{C}}'"
    )
    .env("C", "set");
    project
        .write("one.env", "\u{feff}SOCKET=ctl.sock\r\nA=one\r\nB=one\r\nC=one\r\n")
        .write("two.env", "export B = 'two' # note");
    let files = ["--env-file", "one.env", "--env-file", "two.env"];
    let with_files = |words: &[&str]| project.output(&[words, &files].concat());
    let host = project.run_with(&files);
    host.wait_event("system_ready");
    assert_eq!(host.get("api", "/").body, "one two set");

    project.write("two.env", "\nB='a-secret");
    let refused = with_files(&["ctl", "--socket", "ctl.sock", "reload"]);
    assert_contains(&refused.stderr, &["line 2 of two.env", "never closed"]);
    assert!(!refused.stderr.contains("a-secret"));
    project.write("two.env", "B=three");
    for words in [&["ctl", "reload"][..], &["check"], &["compile"], &["deploy", "systemd"]] {
        assert_eq!(with_files(words).code, 0, "{words:?}");
    }
    assert_eq!(host.get("api", "/").body, "one three set");
    assert_contains(project.output(&["check", "--env-file", "absent"]).stderr, &["cannot read absent"]);
}
