//! The drain: rules 33 and 35.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Signal, assert_contains, json, project};

use crate::peer::{LAST_CHUNK, Peer, head, wait_refused};
use crate::system::{api, held_at, liveness, notes, readiness, script};

/// Longer than the tests' patience, so that a test fails if the host waits it out.
const NO_HURRY: &str = "[shutdown]\ndrain-timeout = '10m'";

#[test]
fn rule_33_a_drain_takes_its_steps_in_order() {
    let project = project!(
        r#"
        [admin]
        listen = "127.0.0.1:0"

        [components.db]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config.start = """
            register readiness ping (say)
            register drain late (log note second drain hook; gate drain) order 5 timeout 600000
            register drain early (log note first drain hook $(fired drain) $(fired stop)) order -5
            register shutdown late (log note second shutdown hook) order 1
            register shutdown early (log note first shutdown hook)
        """
        config.stop = "log note db stops"

        [components.api]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        instances = 2
        config.stop = "if $(instance) 0 (log note api stops $(fired stop))"

        {NO_HURRY}
        "#
    );
    let mut host = project.start();
    let address = host.address("api");
    assert_eq!(host.script("api", "finish; gate afterwards; log note work after the response"), "");

    host.signal(Signal::TERM);
    host.wait_log("waiting at gate drain");
    let probe = readiness(&host);
    assert_eq!((&probe["ready"], &probe["checks"]), (&json!(false), &json!([])));
    assert_eq!(host.script("api", "log note still serving"), "");

    project.open_gate("drain");
    wait_refused(address);
    assert_eq!(readiness(&host)["inFlightRequests"], 1);
    assert_eq!(liveness(&host)["live"], true);
    project.open_gate("afterwards");

    assert_eq!(host.wait_exit(), 0);
    let steps = [
        "first drain hook true false",
        "second drain hook",
        "still serving",
        "work after the response",
        "first shutdown hook",
        "second shutdown hook",
        "api stops true",
        "db stops",
    ];
    assert_eq!(notes(&host), steps);
    let position = |pattern| host.events().iter().position(|event| event.is(pattern)).unwrap();
    assert!(["system_stop_initiated", "system_draining", "hook_finished"].map(position).is_sorted());
}

#[test]
fn silent_and_idle_connections_do_not_hold_up_the_exit() {
    let mut host = api(NO_HURRY).start();
    let address = host.address("api");
    let (silent, mut half_a_head) = (Peer::connect(address), Peer::connect(address));
    half_a_head.send("GET / HTT");
    let mut idle = Peer::request(address, "say ok", "");
    idle.read_through(LAST_CHUNK);
    let held = held_at(&host, "a");

    host.signal(Signal::TERM);
    // The host is still running, so these closes are its own doing.
    assert_eq!([silent, idle].map(Peer::read_to_close), [""; 2]);
    host.project().open_gate("a");
    assert_eq!(held.wait().expect_ok(), "through");
    assert_eq!(host.wait_exit(), 0);
    // Well short of the time that a client has for its head.
    assert!(host.wait_event("system_stop_succeeded")["duration"].as_f64().unwrap() < 8000.0);
}

#[test]
fn requests_in_the_queue_are_served_in_a_drain() {
    let mut host = api(NO_HURRY).start();
    let held = held_at(&host, "a");
    let queued = [(); 3].map(|()| script(&host, "say served").begin());
    crate::system::wait_in_flight(&host, 4);

    host.signal(Signal::TERM);
    wait_refused(host.address("api"));
    host.project().open_gate("a");
    assert_eq!(held.wait().expect_ok(), "through");
    assert_eq!(queued.map(|request| request.wait().expect_ok()), ["served"; 3]);
    assert_eq!(host.wait_exit(), 0);
}

#[test]
fn a_response_that_the_client_has_yet_to_read_arrives_whole() {
    let mut host = api(NO_HURRY).start();
    let mut peer = Peer::request(host.address("api"), "repeat 200 send $(bytes 65536)", "");
    peer.read_through("\r\n\r\n");
    host.signal(Signal::TERM);
    wait_refused(host.address("api"));
    let body = peer.read_to_close();
    assert_eq!((body.matches('x').count(), body.ends_with(LAST_CHUNK)), (200 * 65536, true));
    assert_eq!(host.wait_exit(), 0);
}

#[test]
fn a_short_stream_completes_and_an_endless_one_is_cut_and_stops_keep_their_budget() {
    let mut host = api(r#"
        instances = 2
        config.stop = "sleep 100; log note stopped"

        [system]
        timeouts = { stop = "2500ms" }

        [shutdown]
        drain-timeout = "3s"
    "#)
    .start();
    let mut short = Peer::request(host.address("api"), "send first; gate rest; send last", "");
    let mut endless = Peer::request(host.address("api"), "repeat 1000000000 (send tick; sleep 20)", "");
    short.read_through("first");
    endless.read_through("tick");

    host.signal(Signal::TERM);
    wait_refused(host.address("api"));
    host.project().open_gate("rest");
    assert_contains(short.read_to_close(), &["last", LAST_CHUNK]);
    assert!(!endless.read_to_close().ends_with(LAST_CHUNK));
    assert_eq!(host.wait_exit(), 1);
    assert_eq!(notes(&host), ["stopped"; 2]);
}

#[test]
fn every_request_in_the_flip_window_gets_200_and_connection_close() {
    let mut host = api("instances = 2\n[shutdown]\nflip-window = '10m'").start();
    let address = host.address("api");
    let mut kept_alive = Peer::request(address, "say before", "");
    assert!(!kept_alive.read_through(LAST_CHUNK).contains("connection: close"));

    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                Request::get(address, "/").send().expect_ok();
            }
        });
        let checks = scope.spawn(|| {
            host.signal(Signal::TERM);
            host.wait_event("system_draining");
            for _ in 0..20 {
                assert_eq!([&readiness(&host)["ready"], &liveness(&host)["live"]], [false, true]);
                assert_eq!(Request::get(address, "/").send().headers["connection"], "close");
            }
        });
        let checked = checks.join();
        done.store(true, Ordering::Relaxed);
        checked.unwrap();
    });
    kept_alive.send(head("say during", ""));
    assert_contains(kept_alive.read_to_close(), &["HTTP/1.1 200", "connection: close", "during", LAST_CHUNK]);
    assert!(host.is_running());
}

#[test]
fn the_whole_flip_window_passes_before_an_exit_and_none_before_a_plain_stop() {
    let mut exiting = api("[shutdown]\nflip-window = '700ms'").start();
    assert_eq!(exiting.stop(), 0);
    assert!(exiting.wait_event("system_stop_succeeded")["duration"].as_f64().unwrap() >= 700.0);

    let staying = api("[shutdown]\nflip-window = '10m'\nstop-on = ['SIGUSR1']").start();
    staying.signal(Signal::USR1);
    staying.wait_event("system_stop_succeeded");
    let status = staying.get("admin", "/status").json();
    assert_eq!((&status["state"], &status["requests"]["cut"]), (&json!("stopped"), &json!(0)));
}

#[test]
fn a_drain_waits_for_a_request_that_the_guest_began_itself() {
    let mut host = api(&format!(
        r#"
        config.start = "begin-request; register shutdown flush (log note shutdown hook)"
        config.work = "if $(exists /gates/done) true (log note request ends; end-request) (say 10)"
        {NO_HURRY}
        "#
    ))
    .start();
    host.signal(Signal::TERM);
    wait_refused(host.address("api"));
    assert_eq!(readiness(&host)["inFlightRequests"], 1);
    host.project().open_gate("done");
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(notes(&host), ["request ends", "shutdown hook"]);
}

#[test]
fn rule_35_a_stop_during_the_start_drains_each_component_at_its_turn() {
    let project = api(r#"
        config.start = "register drain leave (log note drain hook); register shutdown flush (log note shutdown hook)"
        config.stop = "log note api stops"

        [components.slow]
        wasm = "scripted.wasm"
        allow.read."/gates" = "gates"
        config.start = "gate start"
        config.stop = "gate stop; log note slow stops"

        [shutdown]
        flip-window = "10m"
    "#);
    let mut host = project.run();
    host.wait_log("waiting at gate start");
    host.signal(Signal::TERM);
    host.wait_event("system_stop_initiated");
    project.open_gate("start");

    host.wait_log("waiting at gate stop");
    let request = script(&host, "gate request; log note request ends; say served").begin();
    host.wait_log("waiting at gate request");
    project.open_gate("stop");
    wait_refused(host.address("api"));
    project.open_gate("request");

    assert_eq!(request.wait().expect_ok(), "served");
    assert_eq!(host.wait_exit(), 0);
    assert_eq!(notes(&host), ["slow stops", "request ends", "shutdown hook", "api stops"]);
    assert_eq!(host.events_like("system_ready"), []);
}

#[test]
fn requests_in_the_backlog_are_served_in_a_drain() {
    let mut host = api(NO_HURRY).start();
    let address = host.address("api");
    host.signal(Signal::STOP);
    let waiting = Vec::from_iter((0..200).map(|_| Peer::request(address, "say served", "")));
    host.signal(Signal::TERM);
    host.signal(Signal::CONT);
    for peer in waiting {
        assert_contains(peer.read_to_close(), &["HTTP/1.1 200", "served", LAST_CHUNK]);
    }
    assert_eq!(host.wait_exit(), 0);
}
