//! Values from files and the environment reach the guest, and nothing that the host writes.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Project, assert_contains, project};

const SECRETS: [&str; 5] = ["from-a-file", "second-line", "from-the-environment", "url-password", "in-arguments"];
const TELL: &str = "$(config key) $(env TOKEN) $(config url) $(args)";

/// `plugin` holds the secrets, and `neighbour` is given none.
fn system(keys: &str) -> Project {
    let project = project!(
        r#"
        admin.listen = "127.0.0.1:0"
        admin.control = "control.sock"

        [components.plugin]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        config.key = {{ file = "key" }}
        config.url = "${{URL}}"
        env.TOKEN = "Bearer ${{TOKEN}}"
        args = ["${{ARGUMENT}}"]
        {keys}

        [components.neighbour]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        "#
    );
    project.write("key", "from-a-file\nsecond-line\n");
    let project = project.env("URL", "postgres://app:url-password@db/orders");
    project.env("TOKEN", "from-the-environment").env("ARGUMENT", "in-arguments")
}

#[track_caller]
fn assert_redacted(text: &str) {
    assert!(text.contains("<redacted>"), "{text}");
    assert_absent(text);
}

#[track_caller]
fn assert_absent(text: &str) {
    for secret in SECRETS {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
}

#[test]
fn a_guest_gets_its_own_secrets_and_no_others() {
    let host = system("").start();
    assert_contains(host.script("plugin", &format!("say {TELL}")), &SECRETS);
    assert_absent(&host.script("neighbour", "try config key; try env TOKEN; env; args"));
}

#[test]
fn what_a_guest_prints_reports_or_dies_with_is_redacted_everywhere() {
    let hooks = format!("register readiness told (error {TELL}) critical false; register shutdown told (say {TELL})");
    let project = system(&format!("config.start = '{hooks}'\nconfig.stop = 'error {TELL}'"));
    let mut host = project.run_with(&["--log-level", "trace", "--timeline", "timeline.svg"]);
    host.wait_event("system_ready");

    host.script("plugin", &format!("log {TELL}; warn {TELL}; print from-a; print -file; log; log url-password"));
    host.script("plugin", "try lookup from-the-environment.test");
    host.script("neighbour", "log $(call plugin env TOKEN)");
    assert_redacted(&host.get("admin", "/health/ready").body);
    for (nth, end) in [(1, "panic"), (2, "fail")] {
        _ = Request::script(host.address("plugin"), &format!("{end} {TELL}")).try_send();
        assert_redacted(host.wait_nth_event("component_failed plugin", nth).message());
        host.wait_nth_event("component_restarted plugin", nth);
    }
    for path in ["/status", "/metrics", "/health/live"] {
        assert_absent(&host.get("admin", path).body);
    }
    assert_eq!(host.stop(), 1);
    assert_redacted(host.wait_event("component_stop_failed plugin").message());
    assert_redacted(&host.log());
    assert_redacted(&host.stdout());
    assert_absent(&project.read("timeline.svg"));
}

#[test]
fn a_rotated_secret_and_its_former_value_are_redacted_whoever_repeats_them() {
    let mut host = system("").start();
    host.script("neighbour", "set former $(call plugin config key)");
    host.project().write("key", "rotated-value");
    assert_eq!(host.project().output(&["ctl", "reload"]).code, 0);
    host.script("neighbour", "log $(call plugin config key)");
    host.script("plugin", "log second-line");
    _ = Request::script(host.address("neighbour"), "fail $(call plugin config key) $(get former)").try_send();
    host.wait_event("component_restarted neighbour");
    let status = host.get("admin", "/status").body;
    assert_eq!(host.stop(), 0);
    for text in [status, host.log(), host.stdout()] {
        assert_redacted(&text);
        assert!(!text.contains("rotated-value"), "{text}");
    }
}

#[test]
fn a_reload_is_refused_while_a_file_is_empty_unless_it_was_before() {
    let project = system("config.optional = { file = 'optional' }");
    let host = project.write("optional", "").start();
    for unfinished in ["", "\n", "\u{feff}\r\n"] {
        let refused = project.write("key", unfinished).output(&["ctl", "reload"]);
        assert_eq!(refused.code, 1);
        assert_contains(refused.stderr, &["this file is empty", "system.toml:8"]);
        assert_eq!(host.script("plugin", "config key"), "from-a-file\nsecond-line");
    }
    assert_eq!(project.write("key", "complete").output(&["ctl", "reload"]).code, 0);
    assert_eq!(host.script("plugin", "config key"), "complete");
}

#[test]
fn a_failed_start_is_redacted() {
    let mut host = system(&format!("config.start = 'error {TELL}'")).run();
    assert_eq!(host.wait_exit(), 1);
    assert_redacted(&host.log());
    assert_redacted(&host.stdout());
}

#[test]
fn a_secret_is_not_split_by_the_end_of_a_long_line_or_error() {
    let mut host = system("config.stop = 'error $(bytes 4078) $(env TOKEN) more'").start();
    host.script("plugin", "print $(bytes 16367); log $(env TOKEN) $(bytes 100)");
    assert_eq!(host.stop(), 1);
    for text in [host.log(), host.stdout()] {
        assert_contains(&text, &["Bearer <redacted>"]);
        assert!(!text.contains("from-the") && !text.contains("vironment"));
    }
}

#[test]
fn check_shows_no_secret_whether_it_passes_or_not() {
    for (keys, code) in [("", 0), ("instances = '${TOKEN}'", 2), ("allow.connect = ['${URL}']", 2)] {
        let outcome = system(keys).output(&["check"]);
        assert_eq!(outcome.code, code, "{}", outcome.stderr);
        assert_absent(&(outcome.stdout + &outcome.stderr));
    }
}
