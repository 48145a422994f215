//! What `listen` does when all goes well.

use std::collections::BTreeSet;

use cotillion_test_support::http::Request;
use cotillion_test_support::{assert_contains, free_port, project};

use crate::peer::{LAST_CHUNK, Peer, head, is_refused};
use crate::system::{api, held_at, script, stock};

#[test]
fn the_port_opens_only_once_the_component_has_started() {
    let address = ([127, 0, 0, 1], free_port()).into();
    let project = project!(
        r#"
        [components.api]
        wasm = "scripted.wasm"
        listen = "{address}"
        allow.read."/gates" = "gates"
        config.start = "gate start"
        "#
    );
    let mut host = project.run();
    host.wait_log("waiting at gate start");
    assert!(is_refused(address));

    project.open_gate("start");
    assert_eq!(host.address("api"), address);
    assert_eq!(host.get("api", "/").expect_ok(), "ok");
    assert_eq!(host.stop(), 0);
    assert!(is_refused(address));
}

#[test]
fn a_request_and_its_response_cross_unchanged() {
    let host = api("").start();
    let answer = Request::new("PUT", host.address("api"), "/a%20b/../c?d=%C3%A9&e")
        .header("x-script", "status 418; header x-seen $(request-header x-sent); header x-path $(path); body")
        .header("x-sent", "a, \"b\"")
        .body("thé\r\n\r\n")
        .send();
    assert_eq!((answer.status, answer.body.as_str()), (418, "thé\r\n\r\n"));
    assert_eq!(answer.headers["x-seen"], "a, \"b\"");
    assert_eq!(answer.headers["x-path"], "/a%20b/../c?d=%C3%A9&e");
}

#[test]
fn a_pool_serves_side_by_side_and_keeps_its_state() {
    let host = api("instances = 3\nconfig.start = 'set born $(instance)'").start();
    let held = ["a", "b"].map(|gate| held_at(&host, gate));
    assert_eq!([(); 3].map(|()| host.script("api", "count n")), ["1", "2", "3"]);

    let third = script(&host, "gate c; get born").begin();
    host.wait_log("waiting at gate c");
    for gate in ["a", "b", "c"] {
        host.project().open_gate(gate);
    }
    assert_eq!(held.map(|request| request.wait().expect_ok()), ["through"; 2]);
    assert!(BTreeSet::from(["0", "1", "2"]).contains(third.wait().expect_ok().as_str()));
}

#[test]
fn a_connection_carries_pipelined_requests_in_order() {
    let host = api("").start();
    let mut peer = Peer::connect(host.address("api"));
    peer.send(["say first", "say second", "say third"].map(|script| head(script, "")).concat());
    for body in ["first", "second", "third"] {
        assert_contains(peer.read_through(LAST_CHUNK), &["HTTP/1.1 200", body]);
    }
}

#[test]
fn head_http_1_0_and_expect_continue_work() {
    let host = api("config.handler = 'say the-body'").start();
    let mut peer = Peer::connect(host.address("api"));
    peer.send("HEAD / HTTP/1.1\r\nhost: test\r\n\r\n");
    assert_contains(peer.read_through("\r\n\r\n"), &["HTTP/1.1 200"]);
    peer.send(head("body", "expect: 100-continue\r\ncontent-length: 4\r\n"));
    assert_eq!(peer.read_through("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
    peer.send("sent");
    assert_contains(peer.read_through(LAST_CHUNK), &["HTTP/1.1 200", "sent"]);

    // As HAProxy's health check sends it: with no host.
    let mut old = Peer::connect(host.address("api"));
    old.send("GET / HTTP/1.0\r\n\r\n");
    assert_contains(old.read_to_close(), &["HTTP/1.0 200", "\r\n\r\nthe-body"]);
    assert_eq!(host.events_like("component_failed"), []);
}

#[test]
fn bodies_stream_both_ways() {
    for project in [api(""), stock("")] {
        let host = project.start();
        let mut peer = Peer::request(host.address("api"), "echo", "transfer-encoding: chunked\r\n");
        assert_contains(peer.read_through("\r\n\r\n"), &["HTTP/1.1 200"]);
        for word in ["ping", "pong"] {
            peer.send(format!("4\r\n{word}\r\n"));
            peer.read_through(word);
        }
        peer.send("0\r\n\r\n");
        assert_eq!(peer.read_through(LAST_CHUNK), LAST_CHUNK);
    }
}

#[test]
fn a_body_may_be_larger_than_the_instance() {
    let host = api("limits.memory = '8MiB'\nlimits.message = '1MiB'").start();
    let body = "0123456789abcdefg".repeat(1 << 20);
    assert!(script(&host, "echo").body(body.clone()).send().expect_ok() == body);
}

#[test]
fn a_stock_component_gets_a_fresh_instance_for_each_request_unless_it_has_instances() {
    let host = stock("").start();
    let held = held_at(&host, "a");
    assert_eq!([(); 3].map(|()| host.script("api", "count n")), ["1"; 3]);
    host.project().open_gate("a");
    assert_eq!(held.wait().expect_ok(), "through");

    let pooled = stock("instances = 1").start();
    assert_eq!([(); 3].map(|()| pooled.script("api", "count n")), ["1", "2", "3"]);
}

#[test]
fn a_lone_wasm_file_is_served_with_no_manifest() {
    let project = project!();
    project.copy_guest("stock-http", "app.wasm");
    let mut host = project.run_with(&["app.wasm", "--listen", "127.0.0.1:0"]);
    assert_eq!(host.script("app", "say hello"), "hello");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_port_is_reused_at_once_but_not_while_its_host_lives() {
    let address = format!("127.0.0.1:{}", free_port());
    let project = project!(
        "[components.db]\nwasm = 'plain.wasm'\n[components.api]\nwasm = 'scripted.wasm'\nlisten = '{address}'"
    );
    let mut first = project.start();
    // The host closes this one, which leaves its end in TIME_WAIT.
    Peer::request(first.address("api"), "say ok", "connection: close\r\n").read_to_close();
    assert_eq!(first.stop(), 0);
    let second = project.start();

    let mut rival = project.run();
    assert_eq!(rival.wait_exit(), 1);
    assert_contains(rival.wait_event("component_start_failed api").message(), &[&address, "in use"]);
    assert_eq!(rival.names("component_stop_succeeded"), ["db"]);
    assert_eq!(second.get("api", "/").expect_ok(), "ok");
}
