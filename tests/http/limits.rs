//! The limits on connections, heads and slow clients.

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cotillion_test_support::{Host, Project, assert_contains, eventually, project};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::clients::{ENDLESS, assert_survived, with_state};
use crate::http2::Client;
use crate::peer::{LAST_CHUNK, Peer, head};
use crate::system::{api, wait_in_flight};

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

/// A host with `ulimit -n` at this number.
fn with_descriptors(project: &Project, count: usize) -> Host {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let limit = format!("--nofile={count}");
    let host = project.spawn(project.command_under(&["prlimit", &limit], &["run", "--events", "-"]));
    host.wait_event("system_ready");
    host
}

#[test]
fn idle_clients_make_way_for_requests_probes_and_the_control_socket() {
    let project = project!(
        "admin = {{ listen = '127.0.0.1:0', control = 'control.sock' }}
        components.api = {{ wasm = 'scripted.wasm', listen = '127.0.0.1:0' }}
        components.other = {{ wasm = 'scripted.wasm', listen = '127.0.0.1:0' }}"
    );
    let mut host = with_descriptors(&project, 1024);
    // Each has had a request, so no limit on a first head will end it.
    let crowd = |name| Vec::from_iter((0..1100).map(|_| Peer::request(host.address(name), "say", "")));
    let _crowds = [crowd("api"), crowd("admin")];
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    assert_eq!(project.output(&["ctl", "status"]).code, 0);
    assert_eq!([host.script("api", "name"), host.script("other", "name")], ["api", "other"]);
    host.wait_log_with(&["ulimit -n", "idle ones are being closed"]);
    assert_eq!(host.stop(), 0);
    assert!(!host.log().contains("Too many open files"));
}

#[test]
fn a_connection_waits_while_every_other_has_a_request_and_none_is_cut() {
    let host = with_descriptors(&api(""), 256);
    let (address, before) = (host.address("api"), host.usage().descriptors);
    let first = Peer::request(address, "gate open; say done", "");
    host.wait_log("waiting at gate open");
    let crowd = Vec::from_iter((0..200).map(|_| Peer::request(address, "say done", "")));
    host.wait_log("ulimit -n");
    assert!(host.usage().descriptors <= before + 256 / 2 + 4);

    host.project().open_gate("open");
    crowd.into_iter().chain([first]).for_each(|mut peer| _ = peer.read_through("done"));
}

#[test]
fn the_accept_loop_neither_ends_nor_spins_when_descriptors_run_out() {
    let mut host = api("").start();
    let address = host.address("api");
    let mut early = Peer::request(address, "count n", "");
    early.read_through(LAST_CHUNK);

    let (pid, few) = (Pid::from_raw(host.pid() as i32), Some(host.usage().descriptors as u64 + 8));
    prlimit(pid, Resource::Nofile, Rlimit { current: few, maximum: few }).unwrap();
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

#[test]
fn the_memory_of_a_burst_of_uploads_goes_back() {
    let host = with_descriptors(&api("instances = 4\nlimits.call = '5min'"), 4096);
    host.script("api", "say warm");
    let (address, before, body) = (host.address("api"), host.usage().resident_kib, vec![b'x'; 1 << 20]);
    let upload = || {
        let mut peer = Peer::request(address, "length $(body)", "content-length: 1048576\r\n");
        peer.send(&body);
        peer.read_through("1048576");
        peer
    };
    let crowd: Vec<_> = std::thread::scope(|scope| {
        let uploads: Vec<_> = (0..900).map(|_| scope.spawn(upload)).collect();
        uploads.into_iter().map(|upload| upload.join().unwrap()).collect()
    });
    let peak = host.usage().peak_kib;
    drop(crowd);
    println!("{before} KiB before, {peak} at the peak");
    eventually("the memory to go back", || (host.usage().resident_kib < before + (peak - before) / 4).then_some(()));
}

#[test]
fn an_http2_client_that_cancels_many_requests_keeps_the_one_in_flight() {
    let host = api("").start();
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    // `GET http://t/`, and a literal field, with the flags that end the headers and the stream.
    let request = |stream, script: &str| {
        let fields = [b"\x82\x86\x84\x01\x01t\x00\x08x-script", &[script.len() as u8][..], script.as_bytes()];
        frame(1, 5, stream, &fields.concat())
    };
    let mut peer = Peer::connect(host.address("api"));
    peer.send(
        [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), frame(4, 0, 0, &[]), request(1, "gate open; say finished")]
            .concat(),
    );
    host.wait_log("waiting at gate open");
    let cancelled = (1..=100).flat_map(|nth| [request(2 * nth + 1, "say"), frame(3, 0, 2 * nth + 1, &[0, 0, 0, 8])]);
    peer.send(cancelled.chain([frame(6, 0, 0, b"pingpong")]).collect::<Vec<_>>().concat());
    peer.read_through("pingpong");
    host.project().open_gate("open");
    peer.read_through("finished");
}
