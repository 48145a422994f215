//! `ctl plugin`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, Signal, assert_contains, guest, json};

use crate::*;

/// As `ctl plugin put` does, without a process. `size` is what it says that it sends.
fn put(project: &Project, wasm: &[u8], size: usize, config: &str) -> Option<Value> {
    let member = json!({ "set": "hooks", "name": "a" });
    let request =
        json!({ "operation": "plugin", "action": "put", "member": member, "config": [["n", config]], "size": size });
    let mut stream = UnixStream::connect(project.path("control.sock")).ok()?;
    stream.write_all(&[format!("{request}\n").as_bytes(), wasm].concat()).ok()?;
    stream.shutdown(std::net::Shutdown::Write).ok()?;
    serde_json::from_str(&BufReader::new(stream).lines().next()?.ok()?).ok()
}

fn count_files(folder: &Path) -> usize {
    let count = |entry: std::io::Result<fs::DirEntry>| {
        Some(entry.unwrap().path()).filter(|it| it.is_dir()).map_or(1, |it| count_files(&it))
    };
    fs::read_dir(folder).unwrap().map(count).sum()
}

#[test]
fn a_member_is_put_rolled_back_disabled_and_removed_and_a_restart_finds_each_state() {
    let project = system("application", "keep = 2\nconfig.c = 'of the set'");
    let mut host = project.start();
    let restart = |host: &mut Host| {
        assert_eq!(host.stop(), 0);
        *host = project.start();
    };
    assert_contains(plugin(&host, "put hooks/a uploads/1.wasm"), &["installed hooks/a, sha256 "]);
    host.wait_event("plugin_added hooks/a");
    assert_contains(try_plugin(&host, "rollback hooks/a").stderr, &["hooks/a has no earlier version"]);
    plugin(&host, "put hooks/a uploads/scripted.wasm --config a=1 --config b=x=y");
    plugin(&host, "put hooks/a uploads/scripted.wasm --config a=2");
    assert_eq!(ask(&host, "in a (config a; config b; config c)"), "2\nx=y\nof the set");

    restart(&mut host);
    plugin(&host, "disable hooks/a");
    assert_eq!(ask(&host, "in a name"), "error: unavailable: hooks/a is disabled");
    assert_eq!(json(&host, "usage hooks/a")["memoryBytes"], 0);
    plugin(&host, "rollback hooks/a");
    restart(&mut host);
    assert_eq!(json(&host, "list")[0]["state"], "disabled");
    assert_eq!(ask(&host, "in a name"), "error: unavailable: hooks/a is disabled");
    plugin(&host, "enable hooks/a");
    assert_eq!(ask(&host, "in a config a"), "1");
    plugin(&host, "rollback hooks/a");
    assert_eq!(ask(&host, "number a"), "1");
    assert!(!project.path("plugins/a.toml").exists());

    let sha256 = serde_json::from_str::<Value>(&project.output(&["inspect", "--json", "uploads/1.wasm"]).stdout)
        .unwrap()["sha256"]
        .take();
    let listed = json!({
        "name": "a", "set": "hooks", "state": "running", "sha256": sha256,
        "exports": ["test:scripted/things@1.0.0"], "pending": null, "error": null,
    });
    assert_eq!(json(&host, "list hooks"), json!([listed]));
    assert_contains(plugin(&host, "list"), &["hooks/a  running"]);
    assert_contains(project.output(&["ctl", "status"]).stdout, &["hooks: 1 member, 1 running"]);

    assert_eq!(json(&host, "remove hooks/a"), json!({ "ok": true, "message": "removed hooks/a" }));
    host.wait_event("plugin_removed hooks/a");
    assert_eq!(ask(&host, "number a"), "error: unavailable: hooks has no member a");
    restart(&mut host);
    assert_eq!(json(&host, "list"), json!([]));
}

#[test]
fn a_bad_upload_gets_a_clear_error_and_the_version_before_serves_on_also_after_a_restart() {
    let project = system("application", "limits = { size = '2MB', members = 2 }\ntimeouts.start = '3s'");
    let (whole, body) = (fs::read(guest("scripted")).unwrap(), r#"(func (export "number") (result i32) i32.const 9)"#);
    let things = "test:scripted/things@1.0.0";
    let uploads = [
        (whole[..whole.len() / 2].to_vec(), "", "a.wasm is cut short"),
        (Vec::new(), "", "is not WebAssembly"),
        (b"<html>".to_vec(), "", "is not WebAssembly"),
        (wat::parse_str("(module)").unwrap(), "", "core WebAssembly module"),
        (tiny(body, "u32", "other:world/things"), "", "must export test:scripted/things or"),
        (
            tiny(body, "u8", things),
            "",
            "api cannot call `number` in test:scripted/things@1.0.0 of hooks/a: the result is",
        ),
        (fs::read(guest("linked")).unwrap(), "", "imports test:scripted/things@1.0.0, which plugins here may not"),
        (vec![0; 2_000_001], "", "larger than `limits.size`"),
        (tiny(&format!("{body} (func $s unreachable) (start $s)"), "u32", things), "", "unreachable"),
        (whole.clone(), " --config start=trap", "unreachable"),
        (whole, " --config start=spin", "timed out after 3000ms while starting"),
    ];
    let mut host = project.start();
    plugin(&host, "put hooks/a uploads/1.wasm");
    let load = Load::begin(host.address("api"), "number a", 2);
    for (nth, (bytes, options, error)) in uploads.into_iter().enumerate() {
        project.write("bad.wasm", bytes);
        let outcome = try_plugin(&host, &format!("put hooks/a bad.wasm{options}"));
        assert_eq!(outcome.code, 1, "{error}");
        assert_contains(outcome.stderr, &[error]);
        assert_contains(host.wait_nth_event("plugin_refused hooks/a", nth + 1).message(), &[error]);
    }
    assert_contains(put(&project, &numbered(2), 9999, "").unwrap()["failed"].to_string(), &["cut short"]);
    assert_contains(try_plugin(&host, "put hooks/new bad.wasm --config start=trap").stderr, &["unreachable"]);
    for (name, error) in
        [("hooks/A", "only in case"), ("hooks/../a", "1 to 64 ASCII"), ("hooks/", "1 to 64"), ("api/a", "no set named")]
    {
        assert_contains(try_plugin(&host, &format!("put {name} uploads/2.wasm")).stderr, &[error]);
    }
    plugin(&host, "put hooks/b uploads/2.wasm");
    assert_contains(try_plugin(&host, "put hooks/c uploads/2.wasm").stderr, &["`limits.members`, 2"]);
    load.expect_only("1");

    assert_eq!(host.stop(), 0);
    assert_eq!(ask(&project.start(), "number a; number new"), "error: unavailable: hooks has no member new");
    assert_eq!(fs::read(project.path("plugins/a.wasm")).unwrap(), numbered(1));
}

#[test]
fn an_upload_that_is_too_slow_or_too_large_to_compile_is_refused() {
    let limits = [
        ("", "limits.compile = '300ms'", "within `limits.compile`"),
        ("engine.compile-memory = '128MiB'\n", "", "engine.compile-memory"),
    ];
    for (engine, keys, error) in limits {
        let project = project!("{ADMIN}{engine}[plugins.hooks]\nfolder = 'plugins'\n{keys}");
        let loops = "loop local.get 0 br_if 0 end ".repeat(200_000);
        project.write(
            "big.wasm",
            tiny(&format!(r#"(func (export "number") (result i32) (local i32) {loops} i32.const 1)"#), "u32", "a:b/c"),
        );
        let mut host = project.start();
        assert_contains(try_plugin(&host, "put hooks/a big.wasm").stderr, &[error]);
        assert_eq!((json(&host, "list"), host.stop()), (json!([]), 0));
    }
}

#[test]
fn an_upgrade_lets_a_long_call_finish_and_the_old_version_serves_while_the_new_one_starts() {
    with_each_guest(|application, member| {
        let project = system(
            application,
            "idle = '1h'\nlimits.call = '60s'\ntimeouts = '60s'\ninstances = 2\nallow.read.'/gates' = 'gates'",
        );
        project
            .copy_guest(member, "plugins/a.wasm")
            .write("plugins/a.toml", "config.v = 1")
            .copy_guest(member, "new.wasm");
        let host = start(&project);
        let args = ["ctl", "plugin", "put", "hooks/a", "new.wasm", "--config", "v=2", "--config", "start=gate start"];
        let mut put = project.spawn(project.command(&args));
        host.wait_log("waiting at gate start");
        let long = Request::script(host.address("api"), "in a (gate call; config v)").begin();
        host.wait_log("waiting at gate call");
        assert_eq!(ask(&host, "in a config v"), "1");
        project.open_gate("start");
        assert_eq!(put.wait_exit(), 0);
        assert_eq!(ask(&host, "in a config v"), "2");
        project.open_gate("call");
        assert_eq!(long.wait().expect_ok(), "1");
        host.wait_event("component_reloaded hooks/a");
    });
}

#[test]
fn a_thousand_upgrades_under_load_lose_no_call_and_leave_nothing_behind() {
    let project = system("application", "limits.queue = 64");
    let project = project.clone().env("XDG_CACHE_HOME", project.path("cache"));
    let host = start(&project);
    let upgrade = |number: u32| {
        let wasm = numbered(number);
        let reply = put(&project, &wasm, wasm.len(), "").unwrap();
        assert!(reply["done"].is_string(), "{reply}");
    };
    let held = |upgrades: usize| {
        host.wait_nth_event("component_reloaded hooks/a", upgrades);
        (host.usage(), count_files(&project.path("cache")), count_files(&project.path("plugins")))
    };
    upgrade(0);
    let load = Load::begin(host.address("api"), "quiet number a", 3);
    (1..=100).for_each(upgrade);
    let (before, cached, kept) = held(100);
    (101..=1100).for_each(upgrade);
    let (after, still_cached, still_kept) = held(1100);
    load.expect_only("");

    assert_eq!((ask(&host, "number a"), still_cached, still_kept), ("1100".to_owned(), cached, kept));
    println!("{before:?}\n{after:?}");
    // The clients' connections and the allocator's arenas come and go.
    assert!(after.descriptors < before.descriptors + 8 && after.maps < before.maps + 64, "{before:?} {after:?}");
    assert!(after.resident_kib < before.resident_kib + (8 << 10), "{before:?} {after:?}");
}

#[test]
fn a_kill_at_any_point_of_an_upgrade_leaves_the_old_version_or_the_new_with_its_own_settings() {
    let (project, mut random) = (system("application", ""), fastrand::Rng::with_seed(15));
    let mut acknowledged = 0;
    for _ in 0..12 {
        let host = project.start();
        if acknowledged > 0 {
            wait_for(&host, "quiet number a; say up", "up");
            let number: u32 = ask(&host, "number a").parse().unwrap();
            assert!([acknowledged % 3, (acknowledged + 1) % 3].contains(&number), "{number} after {acknowledged}");
            assert_contains(project.read("plugins/a.toml"), &[&format!("n = \"{number}\"")]);
        }
        let upgrade = |step: u32| {
            let wasm = numbered(step % 3);
            put(&project, &wasm, wasm.len(), &(step % 3).to_string()).is_some_and(|reply| reply["done"].is_string())
        };
        assert!(upgrade(acknowledged + 1));
        acknowledged = thread::scope(|scope| {
            let upgrades = scope.spawn(|| (acknowledged + 2..).find(|step| !upgrade(*step)).unwrap() - 1);
            thread::sleep(std::time::Duration::from_micros(random.u64(..200_000)));
            host.signal(Signal::KILL);
            upgrades.join().unwrap()
        });
    }
}
