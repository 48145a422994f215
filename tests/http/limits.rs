//! The limits on connections, heads and slow clients.

use std::io::{ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use cotillion_test_support::{assert_contains, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::clients::{ENDLESS, assert_survived, with_state};
use crate::http2::Client;
use crate::peer::{LAST_CHUNK, Peer, head};
use crate::system::{api, wait_in_flight};

const CONNECTIONS: usize = 10_000;

#[test]
fn a_head_over_64_kib_gets_431() {
    let host = with_state("");
    let padded = |kib: usize| head("set state $(get state)", &format!("x-pad: {}\r\n", "x".repeat(kib * 1024)));

    let mut within = Peer::connect(host.address("api"));
    within.send(padded(63));
    assert_contains(within.read_through(LAST_CHUNK), &["HTTP/1.1 200"]);

    let mut over = Peer::connect(host.address("api"));
    over.send(padded(65));
    assert_contains(over.read_to_close(), &["HTTP/1.1 431"]);
    assert_survived(&host);
}

#[test]
fn a_client_that_is_silent_or_trickles_its_head_is_closed() {
    let host = with_state("");
    let [silent, mut half_a_preface, mut trickling] = [(); 3].map(|()| Peer::connect(host.address("api")));
    half_a_preface.send("PRI * HT");
    trickling.send("GET / HTTP/1.1\r\nx-slow: ");
    assert_survived(&host);

    eventually("the trickle to be cut off", || trickling.stream.write_all(b"x").err());
    assert_eq!([silent, half_a_preface].map(Peer::read_to_close), [""; 2]);
    assert_survived(&host);
}

#[test]
fn a_client_that_stalls_in_a_body_is_given_up_however_long_the_call_limit() {
    let host = api("instances = 3\nlimits.call = '10m'").start();
    let address = host.address("api");
    let mut upload = Peer::request(address, "body", "content-length: 10\r\n");
    let download = Peer::request(address, ENDLESS, "");
    let client = Client::with_window(address, 1024);
    let (stream, _) = client.open(ENDLESS);
    wait_in_flight(&host, 3);

    upload.read_through("HTTP/1.1 422");
    wait_in_flight(&host, 0);
    assert!(!download.read_to_close().ends_with(LAST_CHUNK));
    assert!(client.rest(stream).is_err());
    assert_eq!(host.events_like("component_failed"), []);
}

#[test]
fn a_connection_past_the_limit_waits_for_another_to_close() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let host = api("").start();
    let (address, before) = (host.address("api"), host.usage().descriptors);

    // Each speaks HTTP/2, because a silent one would be closed before the last was open.
    let mut crowd = Vec::from_iter((0..CONNECTIONS).map(|_| {
        let mut peer = Peer::connect(address);
        peer.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
        peer.read_frame();
        peer
    }));
    let mut late = Peer::request(address, "say admitted", "");
    late.stream.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert_eq!(late.stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!(host.usage().descriptors <= before + CONNECTIONS);

    crowd.pop();
    late.stream.set_read_timeout(Some(cotillion_test_support::PATIENCE)).unwrap();
    late.read_through("admitted");
}

#[test]
fn the_accept_loop_neither_ends_nor_spins_when_descriptors_run_out() {
    let project = api("");
    let mut host = project.spawn(project.command_under(&["prlimit", "--nofile=64"], &["run", "--events", "-"]));
    host.wait_event("system_ready");
    let address = host.address("api");
    let mut early = Peer::request(address, "count n", "");
    early.read_through(LAST_CHUNK);

    let crowd = Vec::from_iter((0..100).map(|_| Peer::connect(address)));
    host.wait_log("Too many open files");
    let (began, ticks) = (Instant::now(), host.usage().cpu_ticks);
    sleep(Duration::from_secs(1));
    let busy = Duration::from_millis(10 * (host.usage().cpu_ticks - ticks));
    assert!(busy < began.elapsed() / 5, "the host ran for {busy:?}");
    early.send(head("say still $(count n)", ""));
    early.read_through("still 2");

    drop(crowd);
    assert_eq!(host.script("api", "count n"), "3");
    assert_eq!(host.stop(), 0);
    assert!(host.log().matches("Too many open files").count() < 20);
}
