//! Routes to the members of a set.

use cotillion_test_support::Signal;

use crate::*;

const ROUTES: &str = "routes = [
    { host = '{plugin}.apps.example.com', to = 'apps/{plugin}' },
    { path = '/hooks/{plugin}/*', to = 'apps/{plugin}', strip = true },
    { host = 'fixed.example.com', to = 'apps/async' },
]";

fn start(manifest: &str) -> Host {
    let project = project!("{manifest}");
    project.copy_guest("scripted", "apps/Plain.wasm").copy_guest("async_scripted", "apps/async.wasm");
    project.copy_guest("plain", "apps/library.wasm");
    assert_eq!(project.output(&["compile"]).code, 0);
    project.start()
}

#[test]
fn a_member_is_found_by_its_host_or_its_path_and_starts_at_its_first_request() {
    let host = start(&manifest(ROUTES));
    for (target, expected) in [
        ("http://plain.apps.example.com/x", "apps/Plain /x"),
        ("/hooks/Plain/x", "apps/Plain /x"),
        ("/hooks/async", "apps/async /"),
        ("http://fixed.example.com/x", "apps/async /x"),
        ("/hooks/Plain/../async/x", "apps/async /x"),
        ("/hooks/Plain/..%2fasync/x", "400"),
        ("/hooks/plain/x", "404"),
        ("/hooks/nobody/x", "404"),
        ("/hooks/library/x", "404"),
        ("http://a.async.apps.example.com/x", "404"),
    ] {
        assert_eq!(raw(&host, target, ""), expected, "{target}");
    }
    assert_eq!(script(&host, "GET", "/hooks/Plain", "trap").send().status, 500);
    assert_eq!(raw(&host, "/hooks/Plain", ""), "apps/Plain /");
    for (change, status) in [("disable", "503"), ("remove", "404")] {
        assert_eq!(host.project().output(&["ctl", "plugin", change, "apps/async"]).code, 0);
        assert_eq!(raw(&host, "/hooks/async", ""), status);
    }
}

#[test]
fn a_member_has_cookies_only_on_a_host_of_its_own_and_only_for_that() {
    let host = start(&manifest(ROUTES));
    let write = "header set-cookie own=1; header set-cookie (wide=1; Domain=example.com); header service-worker-allowed /; \
        header content-security-policy none; request-header cookie";
    for (authority, path, is_own) in [
        ("plain.apps.example.com", "/", true),
        ("async.apps.example.com", "/", true),
        ("example.com", "/hooks/Plain/", false),
        ("fixed.example.com", "/", false),
    ] {
        let response = script(&host, "GET", path, write).host(authority).header("cookie", "session=1").send();
        let all = |name| response.headers.get_all(name).iter().map(|it| it.to_str().unwrap()).collect::<String>();
        let seen =
            [response.body.clone(), all("set-cookie"), all("service-worker-allowed"), all("content-security-policy")];
        assert_eq!(
            seen,
            if is_own { ["session=1", "own=1", "/", "none"] } else { ["", "", "", "sandbox"] },
            "{authority}"
        );
    }
}

#[test]
fn a_members_request_finishes_through_its_upgrade_and_a_signal_and_one_that_hangs_cannot_fail_the_exit() {
    let mut host = start(&format!("shutdown.drain-timeout = '3s'\n{}", manifest(ROUTES)));
    let [finishing, hanging] = [("Plain", "end"), ("async", "never")].map(|(member, gate)| {
        let request = script(&host, "GET", &format!("/hooks/{member}"), &format!("gate {gate}; say through")).begin();
        host.wait_log(&format!("waiting at gate {gate}"));
        request
    });
    assert_eq!(host.project().output(&["ctl", "plugin", "put", "apps/Plain", "apps/async.wasm"]).code, 0);
    assert_eq!(raw(&host, "/hooks/Plain", ""), "apps/Plain /");
    host.signal(Signal::TERM);
    host.wait_event("system_draining");
    host.project().open_gate("end");
    assert_eq!(finishing.wait().expect_ok(), "through");
    assert!(!hanging.try_wait().is_ok_and(|it| it.status == 200));
    assert_eq!(host.wait_exit(), 0);
}
