//! `check`: what it prints, warns of and refuses.

use cotillion_test_support::{Project, Value, assert_contains, json, project};

const ORDERS: &str = r#"
    [system]
    name = "orders"
    order = ["db", [["migrate", "mail"], 'end "sms"'], "api", "web"]
    timeouts.stop = "15s"

    [components.db]
    wasm = "scripted.wasm"
    instances = 4
    config.password = "${PASSWORD}"
    allow.connect = ["localhost:5432", "*.example.com:443"]
    allow.read."/etc" = "/etc"

    [components.migrate]
    wasm = "command.wasm"

    [components.mail]
    wasm = "plain.wasm"

    [components.'end "sms"']
    wasm = "plain.wasm"

    [components.api]
    wasm = "linked.wasm"
    uses = ["db", "mail"]
    listen = "127.0.0.1:8080"

    [components.web]
    wasm = "stock_http.wasm"
    listen = "127.0.0.1:8081"

    [shutdown]
    flip-window = "5s"
"#;

fn orders() -> Project {
    project!("{ORDERS}").env("PASSWORD", "hunter2")
}

#[track_caller]
fn check(project: &Project, flags: &[&str]) -> String {
    let outcome = project.output(&[&["check"], flags].concat());
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert!(!outcome.stdout.contains("hunter2") && !outcome.stderr.contains("hunter2"));
    outcome.stdout
}

fn check_json(project: &Project) -> Value {
    serde_json::from_str(&check(project, &["--json"])).unwrap()
}

#[test]
fn it_draws_the_order_with_links_and_grants() {
    insta::assert_snapshot!("tree", check(&orders(), &[]));
    insta::assert_snapshot!("mermaid", check(&orders(), &["--mermaid"]));
}

#[test]
fn it_gives_json() {
    let plan = check_json(&orders());
    assert_eq!(plan["order"], json!(["db", [["migrate", "mail"], "end \"sms\""], "api", "web"]));
    let [db, migrate, .., api, web] = &plan["components"].as_array().unwrap()[..] else { panic!("{plan}") };
    assert_eq!(db["allow"]["connect"], json!(["localhost:5432", "*.example.com:443"]));
    assert_eq!([&db["kind"], &migrate["kind"], &web["kind"]], ["service", "command", "handler"]);
    assert_eq!([&db["instances"], &api["instances"], &web["instances"]], [&json!(4), &json!(1), &Value::Null]);
    assert_eq!([&api["guarded"], &web["guarded"]], [true, false]);
    assert_eq!(api["links"][0]["provider"], "db");
}

#[test]
fn it_warns_of_an_import_with_no_grant_and_of_a_listener_with_one_instance() {
    let outcome = orders().output(&["check"]);
    assert_contains(outcome.stderr, &["warning: api listens with one instance", "but has no `allow.http`"]);

    let project = project!(
        "[components.a]\nwasm = 'scripted.wasm'\nlisten = '127.0.0.1:0'\ninstances = 2\nallow.http = ['http://a']"
    );
    let warnings = check_json(&project)["warnings"].to_string();
    assert!(!warnings.contains("one instance") && !warnings.contains("allow.http"), "{warnings}");
}

#[test]
fn the_longest_shutdown_follows_the_slowest_path_and_the_systems_limit() {
    let longest = |system: &str, each: &str| {
        let tables = ["a", "b", "c"].map(|name| format!("[components.{name}]\nwasm = 'plain.wasm'\n{each}\n")).concat();
        let shutdown = "shutdown = { flip-window = '14s', drain-timeout = '2s', hooks-timeout = '1s' }";
        check_json(&project!("{system}\n{shutdown}\n{tables}"))["longestShutdownMs"].as_u64().unwrap()
    };
    let drain = 1000 + 14_000 + 2000 + 1000;
    assert_eq!(longest("", "timeouts = '3s'"), drain + 9000);
    assert_eq!(longest("system.order = ['a', ['b', 'c']]", "timeouts = '3s'"), drain + 6000);
    assert_eq!(longest("system.timeouts.stop = '5s'", ""), drain + 5000 + 2000);
    assert_eq!(longest("", ""), 60_500 + 3 * 13_000, "an exit during the start waits for it, then drains each in turn");
}

#[test]
fn it_starts_nothing() {
    let project = project!("[components.a]\nwasm = 'scripted.wasm'\nenv.INSTANTIATE = 'trap'\nconfig.start = 'trap'");
    assert_contains(check(&project, &[]), &["a (service)"]);
}

#[test]
fn it_needs_the_secrets_unless_told_to_skip_them() {
    let project = project!("{ORDERS}");
    let outcome = project.output(&["check"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""));
    assert_contains(outcome.stderr, &["`PASSWORD` is not set", "system.toml:10"]);
    assert_eq!(check(&project, &["--skip-secrets"]), check(&orders(), &[]));
}

#[test]
fn a_manifest_saved_on_windows_gives_the_same_plan() {
    let project = orders();
    let clean = check_json(&project);
    project.manifest(&format!("\u{feff}{}", ORDERS.replace('\n', "\r\n").replace("\"15s\"", "'15 S'")));
    assert_eq!(check_json(&project), clean);
}

/// The errors of the manifest alone have their golden files beside the parser. These need the components.
#[test]
fn each_refusal_of_a_component_points_at_its_line_and_says_what_to_do() {
    let project = project!();
    project.write("core.wat", "(module)").write("empty.wat", "(component)").write("notes.wasm", "some notes");
    project.write("needy.wat", r#"(component (import "acme:mail/send@1.0.0" (instance (export "send" (func)))))"#);
    let folder = project.path("").canonicalize().unwrap().display().to_string();
    let cases = [
        "wasm = 'absent.wasm'",
        "wasm = 'gates'",
        "wasm = 'notes.wasm'",
        "wasm = 'core.wat'",
        "wasm = 'empty.wat'",
        "wasm = 'needy.wat'",
        &format!("wasm = 'empty.wat'\nsha256 = '{}'", "0".repeat(64)),
        "wasm = 'plain.wasm'\nlisten = '127.0.0.1:0'",
        "wasm = 'plain.wasm'\nrun = 'once'",
        "wasm = 'plain.wasm'\nlinks = { 'acme:db/sql' = 'z' }",
        "wasm = 'plain.wasm'\nallow.read = { '/d' = 'absent' }",
        "wasm = 'plain.wasm'\ntls.ca = 'absent.pem'",
    ];
    let pages = cases.map(|case| {
        project.manifest(&format!("[components.z]\nwasm = 'plain.wasm'\n[components.a]\n{case}\n"));
        let outcome = project.output(&["check"]);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{case}");
        let error = &outcome.stderr[outcome.stderr.find("error: ").unwrap()..];
        format!("{case}\n--------\n{}", error.replace(&folder, "FOLDER"))
    });
    insta::assert_snapshot!("refusals", pages.join("\n========\n"));
}
