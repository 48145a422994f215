//! Calling members, by type and by handle.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Load, assert_contains, eventually};

use crate::*;

#[test]
fn a_call_reaches_the_member_that_it_names_whether_either_is_plain_or_async() {
    with_each_guest(|application, _| {
        let project = system(application, "limits.message = '100kB'\nconfig.start = 'name'");
        project.copy_guest("scripted", "plugins/plain.wasm").copy_guest("async_scripted", "plugins/Async-2.wasm");
        project.write("plugins/newer.wasm", numbered(7));
        let mut host = start(&project);
        for name in ["plain", "Async-2"] {
            assert_eq!(ask(&host, &format!("in {name} name")), format!("hooks/{name}"));
            assert_eq!(ask(&host, &format!("in {name} error no luck")), "error: no luck");
            assert_eq!(ask(&host, &format!("length $(in {name} bytes 90000)")), "90000");
            assert_eq!(ask(&host, &format!("in {name} bytes 110000")), "error: too-large");
            assert_eq!(ask(&host, &format!("number {name}")), "error: not-callable");
            assert_eq!(
                ask(&host, &format!("call hooks/{name} say hello; value hooks/{name}")),
                format!("hello\nhooks/{name}")
            );
        }
        assert_eq!(ask(&host, "number newer"), "7");
        assert_eq!(ask(&host, "in newer name"), "error: not-callable");
        assert_eq!(ask(&host, "call hooks/newer name"), "error: not-callable");
        for name in ["absent", "PLAIN", "../plain"] {
            assert_eq!(
                ask(&host, &format!("number {name}")),
                format!("error: unavailable: hooks has no member {name}")
            );
            assert_contains(ask(&host, &format!("call hooks/{name} name")), &["error: ", name]);
        }
        assert_eq!(host.stop(), 0);
        let stopped = host.names("component_stop_succeeded");
        assert_eq!((stopped.len(), &*stopped[0], &*stopped[4]), (5, "api", "hooks"), "{stopped:?}");
    });
}

#[test]
fn a_member_that_says_it_has_failed_fails_that_call_and_lives() {
    let member = r#"(component
        (import "cotillion:call/outcome@0.1.0" (instance $host (export "fail" (func (param "message" string)))))
        (core module $data (memory (export "m") 1) (data (i32.const 0) "no luck")) (core instance $d (instantiate $data))
        (core func $fail (canon lower (func $host "fail") (memory (core memory $d "m"))))
        (core module $m (import "" "fail" (func $fail (param i32 i32))) (global $calls (mut i32) (i32.const 0))
            (func (export "number") (result i32)
                (if (i32.eqz (global.get $calls)) (then (call $fail (i32.const 0) (i32.const 7))))
                (global.set $calls (i32.add (global.get $calls) (i32.const 1))) (global.get $calls)))
        (core instance $i (instantiate $m (with "" (instance (export "fail" (func $fail))))))
        (func $number (result u32) (canon lift (core func $i "number")))
        (instance $e (export "number" (func $number))) (export "test:scripted/things@1.0.0" (instance $e)))"#;
    with_each_guest(|application, _| {
        let host = start(system(application, "").write("plugins/acme.wasm", wat::parse_str(member).unwrap()));
        assert_contains(ask(&host, "number acme"), &["error: ", "no luck"]);
        assert_eq!(ask(&host, "number acme"), "2");
        let usage = json(&host, "usage hooks/acme");
        assert_eq!((&usage["failures"], &usage["lastFailure"]["message"]), (&1.into(), &"no luck".into()));
    });
}

#[test]
fn a_crash_or_a_spin_costs_one_call_and_is_in_the_members_own_figures() {
    with_each_guest(|application, member| {
        let project = system(application, "limits.call = '2s'");
        project.copy_guest(member, "plugins/bad.wasm").copy_guest(member, "plugins/good.wasm");
        let mut host = start(&project);
        assert_eq!(ask(&host, "in good say fine"), "fine");
        let load = Load::begin(host.address("api"), "in good say fine", 2);
        assert_eq!(ask(&host, "in bad (log about to; panic oh no)"), "error: crashed: hooks/bad died during the call");
        assert_eq!(ask(&host, "in bad spin"), "error: timed-out");
        host.wait_nth_event("component_restarted hooks/bad", 2);
        assert_eq!(ask(&host, "in bad say back"), "back");
        load.expect_only("fine");

        let usage = json(&host, "usage hooks/bad");
        assert_eq!((&usage["calls"], &usage["failures"]), (&3.into(), &2.into()));
        assert!(usage["cpuMs"].as_u64() > Some(100) && usage["memoryBytes"].as_u64() > Some(0), "{usage}");
        assert_contains(usage["lastFailure"]["message"].as_str().unwrap(), &["limits.call"]);
        assert_contains(
            plugin(&host, "logs hooks/bad"),
            &["about to\n", "failed: panicked at", "oh no", "limits.call"],
        );
        assert_eq!(json(&host, "usage hooks/good")["failures"], 0);
        assert_eq!(plugin(&host, "logs hooks/good"), "");

        assert_eq!(host.metric("cotillion_unanswered_calls_total{component=\"hooks\"}"), 2.0);
        assert_eq!(host.metric("cotillion_members{component=\"hooks\",state=\"running\"}"), 2.0);
        assert!(!host.get("admin", "/metrics").body.contains("hooks/"));
        assert_eq!(host.stop(), 0);
    });
}

#[test]
fn a_slow_member_takes_up_only_its_own_queue() {
    let project = system("async_application", "limits = { queue = 2, call = '60s' }\nallow.read.'/gates' = 'gates'");
    project.copy_guest("scripted", "plugins/slow.wasm").write("plugins/quick.wasm", numbered(1));
    let host = start(&project);
    let waiting: Vec<_> = (0..3).map(|_| Request::script(host.address("api"), "in slow gate a").begin()).collect();
    host.wait_log("waiting at gate a");
    eventually("the queue to fill", || {
        (host.metric("cotillion_queue_depth{component=\"hooks\"}") == 2.0).then_some(())
    });
    assert_contains(ask(&host, "in slow name"), &["unavailable: hooks/slow is overloaded", "`limits.queue`, 2"]);
    assert_eq!(ask(&host, "number quick"), "1");
    project.open_gate("a");
    waiting.into_iter().for_each(|request| _ = request.wait().expect_ok());
}

#[test]
fn a_member_that_cannot_start_or_stop_holds_up_neither_the_system_nor_its_status() {
    let project = system("application", "timeouts = { start = '60s', stop = '1s' }");
    for (name, settings) in
        [("hangs", "config.start = 'spin'"), ("fails", "config.start = 'error no'"), ("stays", "config.stop = 'spin'")]
    {
        project.copy_guest("scripted", format!("plugins/{name}.wasm")).write(format!("plugins/{name}.toml"), settings);
    }
    let mut host = start(&project);
    assert_eq!(host.wait_event("plugin_refused hooks/fails").message(), "no");
    assert_eq!(ask(&host, "in fails name"), "error: unavailable: hooks/fails has failed");
    assert_eq!(ask(&host, "in stays name"), "hooks/stays");
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_start_that_fails_is_tried_again_until_its_limit() {
    let project = system(
        "application",
        "allow.read.'/gates' = 'gates'\nconfig.start = 'read /gates/up'\nrestart.max-backoff = '100ms'",
    );
    project.copy_guest("scripted", "plugins/a.wasm");
    let host = start(&project);
    host.wait_nth_event("component_start_failed hooks/a", 3);
    project.open_gate("up");
    host.wait_event("plugin_added hooks/a");
    assert_eq!((ask(&host, "in a name"), host.events_like("plugin_refused").len()), ("hooks/a".to_owned(), 1));

    let project = system("application", "restart = { limit = 1, backoff = '1ms' }\nconfig.work = 'trap'");
    project.copy_guest("scripted", "plugins/a.wasm");
    let mut host = start(&project);
    eventually("it to give up", || host.events_like("plugin_refused").pop());
    wait_for(&host, "in a name", "hooks/a has failed");
    assert_eq!(host.stop(), 0);
}
