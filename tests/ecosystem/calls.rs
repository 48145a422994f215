//! Plain and async components call each other, by handle and by typed link.

use cotillion_test_support::{Host, assert_contains, project};

use crate::{ASYNC_CALLS_PLAIN, BOTH_ASYNC, PAIRINGS, PLAIN_CALLS_ASYNC, begin, pair, wait_output};

const WAYS: [&str; 2] = ["call db", "link"];

#[test]
fn values_and_errors_cross_by_handle_and_by_link() {
    for pairing in PAIRINGS {
        let host = pair(pairing, "", "").start();
        assert_eq!(host.script("api", "call db (sleep 1; name); link (sleep 1; name)"), "db\ndb");
        assert_eq!(host.script("api", "link-or-trap say plain on both sides"), "plain on both sides");
        assert_eq!(host.script("api", "link char 8364; length $(link bytes 1000000)"), "€\n1000000");
        assert_eq!(host.script("api", "call-echo db 8000000"), "8000000");
        assert_eq!(host.script("api", "try call db error no; try link error no"), "error: failed: no\nerror: no");
    }
}

#[test]
fn each_failure_has_its_own_case_and_the_caller_lives() {
    for pairing in PAIRINGS {
        let host = pair(pairing, "limits = { call = '1s', message = '64KiB' }", "").start();
        host.script("api", "set age old");
        assert_contains(host.script("api", "try call db trap"), &["error: crashed: ", "db"]);
        assert_contains(host.script("api", "try link trap"), &["error: ", "db"]);
        assert_eq!(host.script("api", "try call db sleep"), "error: timed-out");
        assert_eq!(host.script("api", "try call-echo db 70000"), "error: too-large");
        assert_eq!(host.script("api", "try call db bytes 70000"), "error: too-large");
        assert_contains(host.script("api", "try link bytes 70000"), &["error: ", "limits.message"]);
        assert_eq!(host.script("api", "get age; link say well"), "old\nwell");
    }
}

#[test]
fn a_component_without_the_export_is_not_callable() {
    let host = project!(
        r#"
        components.plain.wasm = "plain.wasm"
        components.api = {{ wasm = "async_scripted.wasm", listen = "127.0.0.1:0" }}
        "#
    )
    .start();
    assert_eq!(host.script("api", "try call plain say hello"), "error: not-callable");
}

/// Has `api` make a call that waits in `db`, and gives how many ticks its task counted meanwhile.
/// `meanwhile` runs while the call waits.
fn ticks_during(host: &Host, way: &str, meanwhile: impl FnOnce()) -> u32 {
    let gate = way.replace(' ', "-");
    let request = begin(host, "api", &format!("set ticks 0; {way} gate {gate}; get ticks"));
    host.wait_log(&format!("waiting at gate {gate}"));
    meanwhile();
    host.project().open_gate(&gate);
    request.wait().expect_ok().parse().unwrap()
}

const TICKER: &str = "config.start = 'spawn (forever (count ticks; sleep 1))'";

#[test]
fn an_async_import_leaves_the_callers_other_tasks_running() {
    for pairing in [ASYNC_CALLS_PLAIN, BOTH_ASYNC] {
        let host = pair(pairing, "", TICKER).start();
        for way in WAYS {
            assert!(
                ticks_during(&host, way, || wait_output(&host, "api", "if $(get ticks) 0 () (say yes)", "yes")) > 0
            );
        }
    }
}

#[test]
fn a_plain_import_holds_the_whole_caller_and_nobody_else() {
    for pairing in [ASYNC_CALLS_PLAIN, BOTH_ASYNC] {
        let host = pair(pairing, "instances = 2", TICKER).start();
        for way in ["plain-call db", "link-or-trap"] {
            let meanwhile = || assert_eq!(host.get("admin", "/health/live").status, 200);
            assert_eq!(ticks_during(&host, way, meanwhile), 0, "{way}");
        }
    }
}

#[test]
fn one_caller_fills_a_pool_of_plain_instances_and_queues_for_it() {
    let host = pair(ASYNC_CALLS_PLAIN, "instances = 3", "").start();
    for (round, way) in WAYS.into_iter().enumerate() {
        let request = begin(&host, "api", &format!("together 5 ({way} (gate g{round}; say done))"));
        host.wait_nth_log(&format!("waiting at gate g{round}"), 3);
        host.project().open_gate(&format!("g{round}"));
        assert_eq!(request.wait().expect_ok(), ["done"; 5].join(" "));
    }
}

#[test]
fn one_async_instance_takes_calls_from_many_callers_at_once() {
    for pairing in [PLAIN_CALLS_ASYNC, BOTH_ASYNC] {
        let host = pair(pairing, "", "instances = 4").start();
        let requests =
            [WAYS, WAYS].concat().into_iter().map(|way| begin(&host, "api", &format!("{way} (gate all; count n)")));
        let requests: Vec<_> = requests.collect();
        host.wait_nth_log("waiting at gate all", 4);
        host.project().open_gate("all");
        let mut counts: Vec<_> = requests.into_iter().map(|request| request.wait().expect_ok()).collect();
        counts.sort();
        assert_eq!(counts, ["1", "2", "3", "4"]);
    }
}

#[test]
fn a_callee_that_dies_fails_each_of_its_calls() {
    let host = pair(BOTH_ASYNC, "", "").start();
    let waiting = WAYS.map(|way| begin(&host, "api", &format!("try {way} gate never")));
    host.wait_nth_log("waiting at gate never", 2);
    host.script("api", "try link trap");
    let [by_handle, by_link] = waiting.map(|request| request.wait().expect_ok());
    assert_contains(by_handle, &["error: crashed: ", "db"]);
    assert_contains(by_link, &["error: ", "db"]);
    assert_eq!(host.script("api", "link count n"), "1");
}

#[test]
fn a_call_that_its_caller_gives_up_runs_to_its_end() {
    for pairing in [ASYNC_CALLS_PLAIN, BOTH_ASYNC] {
        let mut host = pair(pairing, "", "").start();
        for (round, way) in WAYS.into_iter().enumerate() {
            let script =
                format!("race ({way} (gate slow{round}; set job done{round})) (gate bored{round}; say gave up)");
            let request = begin(&host, "api", &script);
            host.wait_log(&format!("waiting at gate slow{round}"));
            host.project().open_gate(&format!("bored{round}"));
            assert_eq!(request.wait().expect_ok(), "gave up");
            host.project().open_gate(&format!("slow{round}"));
            wait_output(&host, "api", "link get job", &format!("done{round}"));
        }
        assert_eq!(host.stop(), 0);
        assert_eq!(host.names("component_failed"), [""; 0]);
    }
}

#[test]
fn a_caller_that_dies_in_the_middle_of_a_call_leaves_the_callee_alive_with_its_state() {
    for pairing in PAIRINGS {
        let mut host = pair(pairing, "", "limits.call = '1s'").start();
        assert_eq!(begin(&host, "api", "try (link (count calls; gate slow; count calls)); trap").wait().status, 500);
        host.project().open_gate("slow");
        wait_output(&host, "db", "get calls", "2");
        assert_eq!(host.stop(), 0);
        assert_eq!(host.names("component_failed"), ["api"]);
    }
}

#[test]
fn a_chain_may_alternate_between_the_two_kinds() {
    let host = project!(
        r#"
        components.a.wasm = "async_scripted.wasm"
        components.b.wasm = "scripted.wasm"
        components.c.wasm = "async_scripted.wasm"
        components.d = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0" }}
        "#
    )
    .start();
    assert_eq!(host.script("d", "call c (call b (call a (sleep 1; name); name); name)"), "a\nb\nc");
    assert_eq!(host.script("d", "call c (plain-call b (call a (sleep 1; name)))"), "a");
}
