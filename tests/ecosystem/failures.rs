//! Faults that only an async guest can have. The gallery in tests/sandbox has the rest, in every phase.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use cotillion_test_support::{PATIENCE, assert_contains};

use crate::{api, begin, held_at, lone};

#[test]
fn a_task_that_fails_between_calls_is_noticed_and_its_instance_replaced() {
    for (fault, kind) in [("trap", "trap"), ("exit 0", "trap"), ("recurse", "trap"), ("fail lost", "component")] {
        let host = api("").start();
        host.script("api", &format!("set age old; spawn (gate fault; {fault})"));
        host.project().open_gate("fault");
        assert_eq!(host.wait_event("component_failed api")["error"]["kind"], kind, "{fault}");
        host.wait_event("component_restarted api");
        assert_eq!(host.script("api", "get age"), "");
    }
}

#[test]
fn a_task_that_keeps_dying_counts_toward_the_restart_limit() {
    let mut host = api("config.start = 'spawn (gate fault; sleep 100; trap)'
         restart = { backoff = 1, limit = 2, within = '1h' }")
    .start();
    host.project().open_gate("fault");
    assert_eq!(host.wait_exit(), 1);
    assert_eq!(host.events_like("component_restarted api").len(), 2);
}

#[test]
fn a_trap_fails_every_call_in_the_instance_and_is_reported_once() {
    let mut host = api("restart = { limit = 1, within = '1h' }").start();
    // More deaths than `restart.limit`: a client cannot end the host.
    for round in 0..3 {
        let others = ["a", "b"].map(|gate| held_at(&host, &format!("{gate}{round}"), "say through"));
        assert_eq!(begin(&host, "api", "trap").wait().status, 500);
        assert_eq!(others.map(|request| request.wait().status), [500; 2]);
        assert_eq!(host.script("api", "count n"), "1");
    }
    assert_eq!(host.stop(), 0);
    assert_eq!(host.events_like("component_failed").len(), 3);
}

#[test]
fn a_call_past_its_limit_kills_the_instance_with_all_its_calls() {
    for delay in ["sleep", "spin", "hang", "forever yield", "plain sleep"] {
        let host = api("limits.call = '1s'\n[shutdown]\ndrain-timeout = '1s'").start();
        // This one writes often enough to keep within the limit itself.
        let bystander = begin(&host, "api", "set age old; log streaming; forever (send drop; sleep 20)");
        host.wait_log("stdout: streaming");
        let late = begin(&host, "api", delay).wait().status;
        // Where the guest is held up, the stream's limit may be the first to pass.
        assert!(late == 504 || (late == 500 && ["spin", "plain sleep"].contains(&delay)), "{delay}: {late}");
        assert!(bystander.try_wait().is_err(), "{delay}");
        assert_eq!(host.wait_event("component_failed api")["error"]["kind"], "timeout", "{delay}");
        assert_eq!(host.script("api", "get age"), "");
    }
}

#[test]
fn a_client_that_stalls_fails_only_its_own_request() {
    let mut host = api("limits.call = '1s'").start();
    host.script("api", "set age old");
    let _clients = [
        "x-script: try body; log the upload ended\r\ncontent-length: 10",
        "x-script: log download: $(try forever (send $(bytes 65536)))",
    ]
    .map(|headers| {
        let mut client = TcpStream::connect(host.address("api")).unwrap();
        write!(client, "POST / HTTP/1.1\r\nhost: test\r\n{headers}\r\n\r\n").unwrap();
        client
    });
    host.wait_log("the upload ended");
    host.wait_log("download: error: the client has gone");
    assert_eq!(host.script("api", "get age"), "old");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

#[test]
fn a_spinning_task_is_killed_by_the_next_calls_limit_or_by_the_stop() {
    let mut host = api("limits.call = '1s'\ntimeouts.stop = 500").start();
    let spin = |gate: &str| {
        host.script("api", &format!("spawn (gate {gate}; log spinning after {gate}; spin)"));
        host.project().open_gate(gate);
        host.wait_log(&format!("spinning after {gate}"));
    };
    spin("first");
    assert_eq!(host.get("admin", "/health/live").status, 200);
    assert_eq!(begin(&host, "api", "say stuck").wait().status, 504);
    // On a busy machine its own time runs out later than the request's.
    host.wait_event("component_restarted api");
    assert_eq!(host.script("api", "say healed"), "healed");

    spin("second");
    assert_eq!(host.stop(), 1);
    assert_eq!(host.wait_event("component_stop_failed api")["error"]["kind"], "timeout");
}

#[test]
fn a_kill_closes_the_sockets_of_every_task() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let host = api(&format!("allow.connect = ['{address}']\nlimits.call = '1s'")).start();
    host.script("api", &format!("connect {address}; spawn read-line"));
    let (mut peer, _) = server.accept().unwrap();
    peer.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(begin(&host, "api", "sleep").wait().status, 504);
    assert_eq!(peer.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_handlers_error_is_a_500_with_the_cause_in_the_log_and_the_instance_lives() {
    let host = api("").start();
    let answer = begin(&host, "api", "quiet count n; abandon").wait();
    assert_eq!(answer.status, 500);
    assert!(!answer.body.contains("abandoned"), "the cause is for the log alone: {}", answer.body);
    assert_contains(host.wait_log("abandoned the response"), &["api"]);
    assert_eq!(host.script("api", "count n"), "2");
}

#[test]
fn a_handler_that_fails_in_its_body_never_looks_complete() {
    for wasm in ["async_scripted", "async_http"] {
        let host = lone(wasm, "limits.call = '1s'").start();
        for failure in ["trap", "exit 0", "abandon", "error no more", "sleep", "spin"] {
            let outcome = begin(&host, "api", &format!("send part; sleep 50; {failure}")).try_wait();
            assert!(!outcome.is_ok_and(|answer| answer.status == 200), "{wasm}: {failure}");
            if (wasm, failure) == ("async_scripted", "spin") {
                host.wait_nth_event("component_restarted api", 4);
            }
            assert_eq!(host.script("api", "say next"), "next");
        }
    }
}

#[test]
fn a_failure_after_the_response_does_not_spoil_it() {
    for wasm in ["async_scripted", "async_http"] {
        let host = lone(wasm, "").start();
        let request = begin(&host, "api", "send $(bytes 100000); finish; trap");
        assert_eq!(request.wait().expect_ok().len(), 100_000, "{wasm}");
    }
}
