//! However a client misbehaves, the instance survives with its state.

use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use cotillion_test_support::{Host, assert_contains};

use crate::peer::{LAST_CHUNK, Peer, head};
use crate::system::{api, held_at, wait_in_flight};

pub const ENDLESS: &str = "repeat 1000000000 send $(bytes 4096)";

/// A host whose one instance has some state.
pub fn with_state(keys: &str) -> Host {
    let host = api(keys).start();
    host.script("api", "set state kept");
    host
}

#[track_caller]
pub fn assert_survived(host: &Host) {
    wait_in_flight(host, 0);
    assert_eq!(host.script("api", "get state"), "kept");
    assert_eq!(host.events_like("component_failed"), []);
}

#[test]
fn a_malformed_request_never_reaches_the_handler() {
    let host = with_state("config.handler = 'set state spoilt'");
    for request in [
        &b"not http\r\n\r\n"[..],
        b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
        b"GET / HTTP/1.1\r\nhost: test\r\nno colon\r\n\r\n",
        b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n",
        b"GET / HTTP/1.1\r\nconnection: close\r\nhost: \xff\xfe\r\n\r\n",
        b"POST / HTTP/1.1\r\nhost: test\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
        b"POST / HTTP/1.1\r\nhost: test\r\ncontent-length: -1\r\n\r\n",
    ] {
        let mut peer = Peer::connect(host.address("api"));
        peer.send(request);
        assert!(peer.read_to_close().starts_with("HTTP/1.1 400"), "{}", request.escape_ascii());
    }
    assert_survived(&host);
}

#[test]
fn an_unusual_request_is_answered() {
    let host = with_state("config.handler = 'say $(path) $(request-header x-odd)'");
    let many: String = (0..90).map(|number| format!("x-{number}: a\r\n")).collect();
    for (line, headers) in [
        ("OPTIONS *", &b""[..]),
        ("PURGE /", b""),
        ("GET http://elsewhere/path", b""),
        ("GET /", b"x-odd: \xff\xfe\r\n"),
        ("GET /", b"upgrade: websocket\r\nconnection: upgrade\r\n"),
        ("GET /", many.as_bytes()),
    ] {
        let mut peer = Peer::connect(host.address("api"));
        peer.send([format!("{line} HTTP/1.1\r\nhost: test\r\n").as_bytes(), headers, b"\r\n"].concat());
        assert_contains(peer.read_through(LAST_CHUNK), &["HTTP/1.1 200"]);
    }
    assert_survived(&host);
}

#[test]
fn hanging_up_does_not_interrupt_the_handler() {
    let host = with_state("");
    for (gate, hang_up) in [("close", drop as fn(Peer)), ("reset", Peer::reset)] {
        let peer = Peer::request(host.address("api"), &format!("gate {gate}; count finished"), "");
        host.wait_log(&format!("waiting at gate {gate}"));
        hang_up(peer);
        wait_in_flight(&host, 1);
        host.project().open_gate(gate);
        assert_survived(&host);
    }
    assert_eq!(host.script("api", "get finished"), "2");
}

#[test]
fn hanging_up_in_the_queue_frees_the_place() {
    let host = with_state("limits.queue = 1");
    let held = held_at(&host, "a");
    for _ in 0..3 {
        let waiting = Peer::request(host.address("api"), "set state spoilt", "");
        wait_in_flight(&host, 2);
        drop(waiting);
        wait_in_flight(&host, 1);
    }
    host.project().open_gate("a");
    held.wait();
    assert_survived(&host);
}

#[test]
fn hanging_up_in_the_response_fails_the_handlers_write() {
    let host = with_state("");
    for hang_up in [drop, Peer::reset] {
        let mut peer = Peer::request(host.address("api"), ENDLESS, "");
        peer.read_through("xxxx");
        hang_up(peer);
        assert_survived(&host);
    }
}

#[test]
fn a_request_body_that_is_cut_short_is_an_error_to_the_handler() {
    let host = with_state("");
    for (framing, body) in [
        ("content-length: 10", "short"),
        ("transfer-encoding: chunked", "5\r\nshort\r\n"),
        ("transfer-encoding: chunked", "5\r\nshort\r\nnot a size\r\n"),
    ] {
        let reader = "set read nothing; send reading; set read $(try body)";
        let mut peer = Peer::request(host.address("api"), reader, &format!("{framing}\r\n"));
        peer.read_through("reading");
        peer.send(body);
        peer.stream.shutdown(Shutdown::Write).unwrap();
        peer.read_to_close();
        assert!(host.script("api", "get read").starts_with("error: "), "{body:?}");
    }
    assert_survived(&host);
}

#[test]
fn a_body_that_the_handler_ignores_is_not_taken_for_a_request() {
    let host = with_state("");
    let inner = head("set state spoilt", "");
    let mut peer = Peer::connect(host.address("api"));
    peer.send(head("say first", &format!("content-length: {}\r\n", inner.len())) + &inner);
    peer.read_through(LAST_CHUNK);
    peer.stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(peer.read_to_close(), "");
    assert_survived(&host);
}

#[test]
fn a_client_that_is_slower_than_the_call_limit_fails_only_itself() {
    let host = with_state("limits.call = '1s'");

    let stalled_upload = Peer::request(host.address("api"), "try body", "content-length: 10\r\n");
    wait_in_flight(&host, 1);
    assert_survived(&host);
    assert_contains(stalled_upload.read_to_close(), &["error: "]);

    let mut stalled_download = Peer::request(host.address("api"), ENDLESS, "");
    stalled_download.read_through("xxxx");
    assert_survived(&host);
    assert!(!stalled_download.read_to_close().ends_with(LAST_CHUNK));
}

#[test]
fn an_upload_that_keeps_up_may_outlast_the_call_limit() {
    let host = with_state("limits.call = '1s'");
    let mut peer = Peer::request(host.address("api"), "length $(body)", "content-length: 5000\r\n");
    for _ in 0..25 {
        thread::sleep(Duration::from_millis(100));
        peer.send([b'x'; 200]);
    }
    assert_contains(peer.read_through("5000"), &["HTTP/1.1 200"]);
    assert_survived(&host);
}

#[test]
fn the_refusal_of_an_upload_reaches_a_client_that_sends_it_all_before_it_reads() {
    let host = with_state("");
    let body = vec![b'x'; 16 << 20];
    let mut peer = Peer::request(host.address("api"), "status 413", &format!("content-length: {}\r\n", body.len()));
    peer.send(body);
    assert_contains(peer.read_to_close(), &["HTTP/1.1 413"]);
    assert_survived(&host);
}
