//! Sets during reloads, restarts and signals.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, Signal, assert_contains};

use crate::isolation::{tenants, tenants_manifest};
use crate::*;

#[test]
fn reloads_and_restarts_of_a_set_and_its_caller_lose_no_call_or_upgrade() {
    with_each_guest(|application, member| {
        let project = system(application, "config.v = 0");
        project.copy_guest(member, "plugins/a.wasm").copy_guest(member, "new.wasm");
        let mut host = start(&project);
        assert_eq!(ask(&host, "in a count calls"), "1");
        project.manifest(&format!("{ADMIN}{}config.v = 1", manifest(application, "config.v = 0")));
        ctl(&host, &["reload"]);
        assert_eq!(ask(&host, "in a count calls"), "2", "a reload of its caller leaves it running");

        let load = Load::begin(host.address("api"), "in a say fine", 3);
        thread::scope(|scope| {
            scope.spawn(|| (1..=6).for_each(|n| _ = plugin(&host, &format!("put hooks/a new.wasm --config n={n}"))));
            scope.spawn(|| (0..6).for_each(|_| ctl(&host, &["restart", "hooks/a"])));
            for version in 1..=4 {
                project.manifest(&format!("{ADMIN}{}", manifest(application, &format!("config.v = {version}"))));
                ctl(&host, &["reload"]);
                wait_for(&host, "in a config v", &version.to_string());
                ctl(&host, &["restart", "api"]);
            }
        });
        (0..3).for_each(|_| ctl(&host, &["restart", "hooks"]));
        load.expect_only("fine");
        assert_eq!(ask(&host, "in a (config v; config n)"), "4\n6");

        ctl(&host, &["stop"]);
        assert_contains(try_plugin(&host, "put hooks/a new.wasm").stderr, &["the set hooks is not running"]);
        ctl(&host, &["start"]);
        assert_eq!(host.stop(), 0);
        assert_eq!(host.events_like("plugin_refused"), []);
    });
}

#[test]
fn a_restart_of_one_member_renews_it_or_brings_it_back_and_one_that_fails_changes_nothing() {
    with_each_guest(|application, member| {
        let project = system(application, "allow.read.'/gates' = 'gates'\nrestart = { limit = 1, backoff = '1ms' }");
        project.copy_guest(member, "plugins/a.wasm").copy_guest(member, "plugins/b.wasm");
        project.copy_guest("scripted", "plugins/c.wasm").write("plugins/c.toml", "config.start = 'read /gates/up'");
        let mut host = start(&project);
        let refusal = |name| {
            let outcome = project.output(&["ctl", "restart", name]);
            assert_eq!(outcome.code, 1, "{name}");
            outcome.stderr
        };
        assert_eq!(ask(&host, "in a count calls; in b count calls"), "1\n1");
        ctl(&host, &["restart", "hooks/a"]);
        assert_eq!(ask(&host, "in a count calls; in b count calls"), "1\n2");

        host.wait_nth_event("component_start_failed hooks/c", 2);
        assert_contains(refusal("hooks/c"), &["hooks/c failed: No such file"]);
        project.open_gate("up");
        ctl(&host, &["restart", "hooks/c"]);
        assert_eq!(ask(&host, "in c count calls"), "1");
        std::fs::remove_file(project.path("gates/up")).unwrap();
        assert_contains(refusal("hooks/c"), &["hooks/c failed: No such file"]);
        assert_eq!(ask(&host, "in c count calls"), "2");

        plugin(&host, "disable hooks/b");
        assert_contains(refusal("hooks/b"), &["hooks/b failed: it is disabled"]);
        assert_contains(refusal("hooks/absent"), &["hooks has no member absent"]);
        assert_eq!(host.stop(), 0);
    });
}

#[test]
fn members_keep_their_buckets_through_reloads_and_restarts_of_what_they_use() {
    let project = tenants("application", "");
    let host = start(&project);
    ask(&host, "call hooks/a store main key kept");
    let load = Load::begin(host.address("api"), "call hooks/a (load main key; who)", 2);
    for size in 1..=2 {
        let manifest = tenants_manifest(["application", "async_application"][size % 2], "");
        project.manifest(
            &manifest.replace("'builtin:keyvalue'", &format!("'builtin:keyvalue'\nconfig.max-size = '{size}MiB'")),
        );
        ctl(&host, &["reload"]);
        for name in ["store", "witness"] {
            load.wait_for(5);
            ctl(&host, &["restart", name]);
        }
    }
    load.expect_only("kept\nplugin a of hooks");
}

#[test]
fn a_reload_that_fails_leaves_the_members_alone_and_one_to_another_folder_swaps_them() {
    let project = system("application", "config.v = 1");
    project.copy_guest("scripted", "plugins/a.wasm").write("other/b.wasm", numbered(2));
    let host = start(&project);
    assert_eq!(ask(&host, "in a count calls"), "1");
    project.manifest(&format!("{ADMIN}{}config.start = 'error no'", manifest("application", "config.v = 2")));
    assert_eq!(project.output(&["ctl", "reload"]).code, 1);
    assert_eq!(ask(&host, "in a (count calls; config v)"), "2\n1");

    project.manifest(&format!("{ADMIN}{}", manifest("application", "").replace("'plugins'", "'other'")));
    ctl(&host, &["reload"]);
    assert_eq!(ask(&host, "number b"), "2");
    assert_contains(ask(&host, "in a name"), &["no member a"]);
    host.wait_event("component_stop_succeeded hooks/a");
}

#[test]
fn a_signal_lets_a_call_finish_and_leaves_an_unfinished_upgrade_undone() {
    with_each_guest(|application, member| {
        let project = system(
            application,
            "allow.read.'/gates' = 'gates'\nlimits.call = '60s'\ntimeouts = { start = '60s', stop = '2s' }",
        );
        project
            .copy_guest(member, "plugins/a.wasm")
            .copy_guest(member, "plugins/b.wasm")
            .copy_guest(member, "new.wasm");
        let mut host = start(&project);
        let call = Request::script(host.address("api"), "in a (gate call; name)").begin();
        let mut put = project.spawn(project.command(&[
            "ctl",
            "plugin",
            "put",
            "hooks/b",
            "new.wasm",
            "--config",
            "start=gate start",
        ]));
        host.wait_log("waiting at gate call");
        host.wait_log("waiting at gate start");
        host.signal(Signal::TERM);
        host.wait_event("system_draining");
        project.open_gate("call");
        assert_eq!(call.wait().expect_ok(), "hooks/a");
        assert_eq!((host.wait_exit(), put.wait_exit()), (0, 1));
        assert!(!project.path("plugins/b.toml").exists());
    });
}
