//! The folder is the truth, whoever writes to it.

use std::fs;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, assert_contains};

use crate::*;

#[test]
fn files_that_somebody_else_writes_are_followed_and_a_bad_one_changes_nothing() {
    for keys in ["", "idle = '50ms'"] {
        let project = system("application", keys);
        let mut host = project.start();
        project.write("plugins/a.wasm", numbered(1)).write("plugins/._a.wasm", "").write("plugins/notes.txt", "");
        host.wait_event("plugin_added hooks/a");
        let wait_until_kept = |version: &str| {
            eventually("it to be kept", || {
                let mut kept = fs::read_dir(project.path("plugins/.history-v1/a")).ok()?.flatten();
                kept.find(|it| it.file_name().to_string_lossy().starts_with(version))
            })
        };
        wait_until_kept("1-");
        let load = Load::begin(host.address("api"), "quiet number a", 2);
        project.write("plugins/a.wasm", numbered(2));
        wait_for(&host, "number a", "2");
        wait_until_kept("2-");

        // In place, as `cp` writes.
        fs::write(project.path("plugins/a.wasm"), &numbered(3)[..40]).unwrap();
        host.wait_event("plugin_refused hooks/a");
        load.expect_only("");
        assert_eq!(ask(&host, "number a"), "2");
        assert_eq!(host.stop(), 0);
        let host = project.start();
        assert_eq!(ask(&host, "number a"), "2");
        assert_contains(host.wait_event("plugin_refused hooks/a").message(), &["a.wasm is cut short"]);

        project.write("plugins/a.wasm", numbered(3));
        wait_for(&host, "number a", "3");
        project.write("plugins/a.toml", "limits.call = '1h'");
        assert_contains(
            host.wait_nth_event("plugin_refused hooks/a", 2).message(),
            &["a.toml, line 1: `call` is above"],
        );
        assert_eq!(ask(&host, "number a"), "3");
        project.write("plugins/a.toml", "\u{feff}enabled = false\r\n");
        wait_for(&host, "number a", "is disabled");
        fs::remove_file(project.path("plugins/a.toml")).unwrap();
        wait_for(&host, "number a", "3");

        project.write("plugins/A.wasm", numbered(1)).write("plugins/a b.wasm", numbered(1));
        assert_contains(host.wait_event("plugin_refused hooks/A").message(), &["only in case"]);
        assert_contains(host.wait_event("plugin_refused hooks/a b").message(), &["1 to 64 ASCII"]);
        fs::remove_file(project.path("plugins/a.wasm")).unwrap();
        host.wait_event("plugin_removed hooks/a");
    }
}

#[test]
fn a_file_that_is_refused_fails_no_call_that_is_waiting_for_a_start() {
    with_each_guest(|application, member| {
        let keys = "idle = '1h'\ntimeouts.start = '60s'\nallow.read.'/gates' = 'gates'\nconfig.start = 'gate start'";
        let project = system(application, keys);
        project.copy_guest(member, "plugins/a.wasm");
        let host = start(&project);
        let waiting = Request::script(host.address("api"), "try (in a say served)").begin();
        host.wait_log("waiting at gate start");
        project.write("plugins/a.toml", "limits.call = '1h'");
        host.wait_event("plugin_refused hooks/a");
        project.open_gate("start");
        assert_eq!(waiting.wait().expect_ok(), "served");
    });
}

#[test]
fn a_file_that_changed_while_the_host_was_down_serves_from_the_first_call() {
    let project = system("application", "idle = '1h'");
    let mut host = project.start();
    plugin(&host, "put hooks/a uploads/1.wasm");
    assert_eq!(host.stop(), 0);
    project.write("plugins/a.wasm", numbered(2));
    let host = start(&project);
    assert_eq!(ask(&host, "number a"), "2");
    plugin(&host, "rollback hooks/a");
    assert_eq!(ask(&host, "number a"), "1");
}

#[test]
fn a_folder_that_goes_away_takes_no_member_with_it_and_refuses_uploads() {
    let project = system("application", "");
    let host = project.start();
    plugin(&host, "put hooks/a uploads/1.wasm");
    fs::rename(project.path("plugins"), project.path("away")).unwrap();
    project.write("plugins", "");
    host.wait_log("cannot read");
    assert_contains(try_plugin(&host, "put hooks/a uploads/2.wasm").stderr, &["the set's folder"]);
    assert_eq!(ask(&host, "number a"), "1");
}

#[test]
fn two_hosts_on_one_folder_see_the_same_members() {
    let (first, second) = (system("application", ""), system("async_application", "idle = '100ms'"));
    fs::create_dir(first.path("plugins")).unwrap();
    std::os::unix::fs::symlink(first.path("plugins"), second.path("plugins")).unwrap();
    let hosts = [first.start(), second.start()];
    let both_give = |answer: &str| hosts.iter().for_each(|host| wait_for(host, "number a", answer));

    plugin(&hosts[0], "put hooks/a uploads/1.wasm");
    hosts[1].wait_event("plugin_added hooks/a");
    let loads = hosts.each_ref().map(|host| Load::begin(host.address("api"), "quiet number a", 1));
    plugin(&hosts[1], "put hooks/a uploads/2.wasm");
    both_give("2");
    plugin(&hosts[0], "rollback hooks/a");
    both_give("1");
    thread::scope(|scope| {
        for (index, host) in hosts.iter().enumerate() {
            scope.spawn(move || {
                (0..10).for_each(|_| _ = plugin(host, &format!("put hooks/a uploads/{}.wasm", index + 1)))
            });
        }
    });
    both_give(if fs::read(first.path("plugins/a.wasm")).unwrap() == numbered(1) { "1" } else { "2" });
    loads.into_iter().for_each(|load| load.expect_only(""));

    plugin(&hosts[0], "disable hooks/a");
    both_give("is disabled");
    plugin(&hosts[1], "enable hooks/a");
    plugin(&hosts[1], "put hooks/a uploads/scripted.wasm");
    wait_for(&hosts[0], "in a (log of the first owner; say up)", "up");
    plugin(&hosts[1], "remove hooks/a");
    plugin(&hosts[1], "put hooks/a uploads/2.wasm");
    both_give("2");
    assert_eq!(plugin(&hosts[0], "logs hooks/a"), "");
    assert_eq!(hosts.map(|host| host.events_like("plugin_refused")), [[], []]);
}
