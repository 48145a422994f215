//! No member reaches what is another's, or the host's.

use std::net::TcpListener;

use cotillion_test_support::assert_contains;
use cotillion_test_support::http::Request;

use crate::servers::Redis;
use crate::*;

const PROVIDED: &str = "uses = ['store', 'witness']\nimports = ['wasi:keyvalue/store', 'test:application/witness']\n";

/// The members `a` and `b`, after a store and a witness. `api` calls them by handle.
pub fn tenants(witness: &str, keys: &str) -> Project {
    let project = project!().env("HOST_SECRET", "of-the-operator");
    project
        .copy_guest("tenant", "plugins/a.wasm")
        .copy_guest("tenant", "plugins/b.wasm")
        .copy_guest("tenant", "t.wasm");
    project.write("uploads/empty", "").manifest(&tenants_manifest(witness, keys));
    project
}

pub fn tenants_manifest(witness: &str, keys: &str) -> String {
    let earlier = format!(
        "[components.store]\nwasm = 'builtin:keyvalue'\n[plugins.none]\nfolder = 'none'\nexports = ['a:b/c']\n\
         [components.witness]\nwasm = '{witness}.wasm'\nuses = ['none']\nlinks.'test:application/members' = 'none'\n\
         config.password = '${{HOST_SECRET}}'\n"
    );
    format!("{ADMIN}{earlier}{}", manifest("application", &format!("{PROVIDED}{keys}")))
}

#[test]
fn config_and_secrets_are_a_members_own_and_no_log_shows_a_secret() {
    let project = tenants("application", "");
    project.write("plugins/a.toml", "config.colour = '${HOST_SECRET}'\nsecrets.token = 'of-member-a'");
    project.write("plugins/b.toml", "secrets.censor = 'plain words'");
    let mut host = start(&project);
    assert_eq!(ask(&host, "call hooks/a (config colour; config token; env)"), "${HOST_SECRET}\nof-member-a");
    for key in ["colour", "token", "password"] {
        assert_contains(ask(&host, &format!("call hooks/b config {key}")), &["error: failed", key]);
    }
    ask(&host, "call hooks/a (log plain words $(config token) of-the-operator; panic $(config token))");
    host.wait_event("component_failed hooks/a");
    let logs = plugin(&host, "logs hooks/a");
    assert_contains(&logs, &["plain words <redacted> <redacted>\n", "failed: panicked"]);
    let shown = [logs, json(&host, "usage hooks/a").to_string(), json(&host, "list").to_string()].concat();
    assert_eq!(host.stop(), 0);
    assert!(
        ![shown, host.log(), host.stdout()]
            .iter()
            .any(|it| it.contains("of-member-a") || it.contains("of-the-operator"))
    );
}

#[test]
fn logs_are_a_members_own_and_bounded() {
    let host = start(&tenants("application", ""));
    ask(&host, "call hooks/a (flood 100000); call hooks/b log of b");
    let logs = plugin(&host, "logs hooks/a");
    assert!(logs.contains("flood") && logs.len() < 40_000 && !logs.contains("of b"));
    assert_eq!(plugin(&host, "logs hooks/b"), "of b\n");
    assert_contains(
        ask(&host, "call hooks/a logs-of hooks b"),
        &["error: failed", "not in the `allow.plugins` of hooks/a"],
    );
    assert_eq!(ask(&host, "call hooks/a members hooks"), "0");
}

#[test]
fn files_are_a_members_own_and_do_not_pass_to_the_next_of_its_name() {
    let host = start(&tenants("application", "allow.write.'/data' = 'data/{plugin}'"));
    assert_eq!(ask(&host, "call hooks/a (write /data/note of a; read /data/note)"), "of a");
    assert_eq!(
        ask(&host, "call hooks/b (exists /data/note; exists /data/../a/note; exists /plugins/a.wasm)"),
        "false\nfalse\nfalse"
    );
    assert_contains(ask(&host, "call hooks/b keep-open /data ../a/note"), &["error: failed"]);
    plugin(&host, "remove hooks/a");
    plugin(&host, "put hooks/a t.wasm");
    assert_eq!(ask(&host, "call hooks/a exists /data/note"), "false");
    assert_eq!(host.project().read("data/a.removed-1/note"), "of a");
}

#[test]
fn buckets_are_a_members_own_and_outlive_its_upgrades_but_not_its_removal() {
    let redis = Redis::new();
    let on_redis = format!("'builtin:redis'\nconfig.url = '{}'\nallow.connect = ['{}']", redis.url(), redis.address());
    for store in ["'builtin:keyvalue'\nconfig.max-size = '1KiB'", &on_redis] {
        let project = tenants("application", "");
        let host = start(project.manifest(&tenants_manifest("application", "").replace("'builtin:keyvalue'", store)));
        let fill = "call hooks/a store main large $(bytes 500)";
        assert_eq!(ask(&host, &format!("{fill}; call hooks/a (store main key of a; load main key)")), "of a");
        for bucket in ["main", "../../a/0/main", "plugins/hooks/a/0/main"] {
            assert_eq!(ask(&host, &format!("call hooks/b load {bucket} key")), "nothing");
        }
        ask(&host, "call hooks/b store main key of b");
        plugin(&host, "put hooks/a t.wasm --config v=2");
        assert_eq!(ask(&host, "call hooks/a load main key"), "of a");
        plugin(&host, "remove hooks/a");
        plugin(&host, "put hooks/a t.wasm");
        assert_eq!(ask(&host, "call hooks/a load main key; call hooks/b load main key"), "nothing\nof b");
        assert_eq!(ask(&host, fill), "", "there is room again");
    }
    assert_eq!(redis.cli(&["exists", "keyvalue:plugins/hooks/a/0/main"]), "0");
    assert_eq!(redis.cli(&["exists", "keyvalue:plugins/hooks/a/1/main"]), "1");
}

#[test]
fn a_member_that_fills_its_part_of_the_store_leaves_the_others_theirs() {
    let (project, keys) = (tenants("application", ""), "'builtin:keyvalue'\nconfig.max-member-size = '1KiB'");
    let host = start(project.manifest(&tenants_manifest("application", "").replace("'builtin:keyvalue'", keys)));
    assert_eq!(ask(&host, "call hooks/a store one key $(bytes 600)"), "");
    assert_contains(ask(&host, "call hooks/a store two key $(bytes 600)"), &["this plugin's buckets are full"]);
    assert_eq!(ask(&host, "call hooks/b store two key $(bytes 600)"), "");
    assert_eq!(ask(&host, "call hooks/a (store one key small; store two key $(bytes 600))"), "");
}

#[test]
fn a_member_reaches_only_its_sets_imports_and_no_handle() {
    let project = tenants("application", "");
    let host = start(&project);
    assert_eq!(ask(&host, "call hooks/a names"), "");
    for name in ["store", "witness", "hooks", "hooks/b", "api"] {
        assert_contains(ask(&host, &format!("call hooks/a call {name} name")), &["error: failed", name]);
    }
    project.manifest(
        &tenants_manifest("application", "")
            .replace(", 'test:application/witness'", "")
            .replace(EXPORTS, "exports = ['test:scripted/things', 'cotillion:lifecycle/lifecycle']"),
    );
    ctl(&host, &["reload"]);
    assert_contains(
        host.wait_event("plugin_refused hooks/a").message(),
        &["imports test:application/witness@1.0.0, which plugins here may not"],
    );
    assert_eq!(ask(&host, "call hooks/a who"), "error: unavailable: hooks/a has failed");
}

#[test]
fn a_provider_is_told_which_member_is_calling() {
    with_each_guest(|witness, _| {
        let host = start(&tenants(witness, ""));
        let calls = ["a", "b", "a", "b"]
            .map(|name| (name, Request::script(host.address("api"), &format!("call hooks/{name} who")).begin()));
        calls
            .into_iter()
            .for_each(|(name, call)| assert_eq!(call.wait().expect_ok(), format!("plugin {name} of hooks")));
        assert_eq!(ask(&host, "who"), "nobody");
    });
}

#[test]
fn a_star_in_a_set_reaches_no_local_server() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port();
    let project = tenants("application", "allow = { http = ['http://*:*'], connect = ['*:*'] }");
    project.write("plugins/b.toml", format!("allow.http = ['http://127.0.0.1:{port}']"));
    let host = start(&project);
    for (name, server) in [("a", "127.0.0.1"), ("a", "localhost"), ("b", "127.0.0.1")] {
        assert_contains(
            ask(&host, &format!("call hooks/{name} fetch http://{server}:{port}/")),
            &["error: failed", "Denied"],
        );
    }
    assert!(server.accept().is_err());
}
