//! In an outage, status, metrics and the log say what is wrong and who holds what.

use cotillion_test_support::http::Request;
use cotillion_test_support::{assert_contains, eventually, project};

use crate::{ADMIN, begin, component, ctl, status, system, wait_busy, with_each_guest, with_each_pair};

#[test]
fn a_check_that_fails_is_named_in_status_and_metrics() {
    let keys = r#"config.start = 'register readiness "ping\ (if $(exists /gates/ill) true (error no route))'"#;
    let host = system(&[component("db", "scripted", keys)]).start();
    assert_contains(ctl(&host, &["status"]), &[": ready, up"]);
    assert_eq!(host.metric("cotillion_ready"), 1.0);
    host.project().open_gate("ill");
    assert_contains(ctl(&host, &["status"]), &[": unready, up", r#"db: the readiness check "ping\ fails: no route"#]);
    assert_eq!(host.metric("cotillion_ready"), 0.0);
    assert_eq!(host.metric(r#"cotillion_check_ok{component="db",kind="readiness",check="\"ping\\"}"#), 0.0);
    assert_eq!(host.get("admin", "/status").json()["ready"], false);
}

#[test]
fn checks_reach_each_instance_in_turn_and_stay_with_one_that_fails() {
    with_each_guest(|guest| {
        let keys =
            "instances = 4\nconfig.start = 'register readiness own (if $(instance) 2 (error broken) (instance))'";
        let host = system(&[component("db", guest, keys)]).start();
        let details = [(); 5].map(|()| host.get("admin", "/health/ready").json()["checks"][0]["detail"].clone());
        assert_eq!(details, ["0", "1", "broken", "broken", "broken"]);
    });
}

#[test]
fn a_guest_may_have_as_many_hooks_and_as_long_a_name_as_the_docs_say() {
    let host = system(&[component("db", "scripted", "")]).start();
    host.script("db", "register drain $(bytes 1024) (say); repeat 1023 (register drain $(count hooks) (say))");
    assert_contains(host.script("db", "try register drain more (say)"), &["1024 hooks"]);
    assert_contains(host.script("db", "try register drain $(bytes 1025) (say)"), &["1024 bytes"]);
}

#[test]
fn status_says_who_holds_each_instance_and_since_when() {
    with_each_pair("instances = 2", "instances = 2", |host| {
        let _reserving = begin(&host, "api", "reserve a (say); gate never");
        host.wait_log("waiting at gate never");
        let _calling = begin(&host, "api", "link gate other");
        host.wait_log("waiting at gate other");
        let busy = wait_busy(&host, "db", 2);
        assert_eq!([&busy[0]["with"], &busy[0]["caller"], &busy[1]["caller"]], ["a reservation", "api", "api"]);
        assert_contains(busy[1]["with"].as_str().unwrap(), &["things.run"]);
        humantime::parse_rfc3339(busy[0]["since"].as_str().unwrap()).unwrap();
        eventually("ctl to say so", || ctl(&host, &["status"]).contains("with a reservation for api").then_some(()));
    });
}

#[test]
fn a_reload_that_fails_names_the_component_and_stays_in_status_until_one_succeeds() {
    let manifest = |keys| [ADMIN, &component("db", "scripted", ""), &component("shop", "scripted", keys)].concat();
    let host = project!("{}", manifest("")).start();
    for keys in
        ["config.url = '${NO_SUCH_VARIABLE}'", "config.url = { file = 'absent' }", "config.start = 'error bad size'"]
    {
        let outcome = host.project().manifest(&manifest(keys)).output(&["ctl", "reload"]);
        assert_contains(outcome.stderr, &["the component shop"]);
        assert_contains(ctl(&host, &["status"]), &["shop: the last reload failed at 20"]);
    }
    host.project().manifest(&manifest(""));
    ctl(&host, &["reload"]);
    assert!(!ctl(&host, &["status"]).contains("reload"));
}

#[test]
fn status_gives_the_digest_that_runs_and_since_when() {
    let project = system(&[component("api", "api", "")]);
    let digest = || {
        serde_json::from_str::<serde_json::Value>(&project.output(&["inspect", "--json", "api.wasm"]).stdout).unwrap()["sha256"].clone()
    };
    let host = project.copy_guest("scripted", "api.wasm").start();
    let first = status(&host, "api");
    assert_eq!(first["sha256"], digest());
    project.copy_guest("async_scripted", "api.wasm");
    ctl(&host, &["reload"]);
    let second = status(&host, "api");
    assert_eq!(second["sha256"], digest());
    assert!(second["since"].as_str() > first["since"].as_str());
}

#[test]
fn the_line_of_a_failure_names_the_function_and_its_caller_or_the_method_and_path() {
    with_each_pair("limits.call = '1s'", "", |host| {
        for (fault, words) in [("sleep", "was killed"), ("trap", "unreachable")] {
            host.script("api", &format!("try link {fault}"));
            host.wait_log_with(&["db", words, "things.run, called by api"]);
        }
        let request = Request::new("PUT", host.address("api"), "/orders/7?token=hunter2");
        assert_eq!(request.header("x-script", "trap").send().status, 500);
        host.wait_log_with(&["api", "failed:", "(in PUT /orders/7)"]);
        host.wait_log_with(&["api", "got 500", "PUT /orders/7"]);
        assert!(!host.log().contains("hunter2"));
    });
}

#[test]
fn an_environment_that_the_adapter_cannot_take_is_named() {
    let outcome = project!("components.a = {{ wasm = 'command.wasm', env.BIG = '{}' }}", "x".repeat(60_000))
        .output(&["run", "--once"]);
    assert_eq!(outcome.code, 1);
    assert_contains(outcome.stderr, &["`env`"]);
}

#[test]
fn ctl_finds_the_manifest_in_a_folder() {
    let host = system(&[component("api", "scripted", "")]).start();
    let folder = host.project().path("");
    assert_contains(project!().output(&["ctl", "-f", folder.to_str().unwrap(), "status"]).stdout, &["api", "running"]);
}

#[test]
fn events_that_cannot_be_written_cost_one_warning_and_are_counted() {
    let port = cotillion_test_support::free_port();
    let project = project!("admin.listen = '127.0.0.1:{port}'\ncomponents.a.wasm = 'plain.wasm'");
    let mut host = project.spawn(project.command(&["run", "--events", "/dev/full"]));
    host.wait_log("dropping events: they cannot be written: No space left");
    host.wait_log(": ready");
    let metrics = || Request::get(([127, 0, 0, 1], port).into(), "/metrics").send().body;
    eventually("all six to be counted", || metrics().contains("cotillion_dropped_events_total 6").then_some(()));
    assert_eq!((host.stop(), host.log().matches("dropping events").count()), (0, 1));
}
