//! `allow.connect` and `allow.bind`, by address. tests/http/grants.rs has them by name.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, PATIENCE, assert_contains, free_port, project};

use crate::plugin::{accept, plugin, raw, refused, wait_denial};

fn server(address: &str) -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn udp() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

fn receive(socket: &UdpSocket) -> (String, SocketAddr) {
    let mut buffer = [0; 100];
    let (length, peer) = socket.recv_from(&mut buffer).unwrap();
    (String::from_utf8_lossy(&buffer[..length]).into(), peer)
}

#[track_caller]
fn assert_reaches(host: &Host, target: impl std::fmt::Display, listener: &TcpListener) {
    host.script("plugin", &format!("connect {target}; write-line hello"));
    assert_eq!(BufReader::new(accept(listener)).lines().next().unwrap().unwrap(), "hello");
}

#[track_caller]
fn assert_denied(host: &Host, listener: &TcpListener) {
    let address = listener.local_addr().unwrap();
    assert_contains(refused(host, &format!("connect {address}")), &["Permission denied"]);
    wait_denial(host, "allow.connect", address);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_line_in_a_denial_allows_the_connection() {
    let (listener, address) = server("127.0.0.1:0");
    let host = plugin("").start();
    assert_denied(&host, &listener);
    let denial = host.wait_log("denied");
    assert_reaches(&plugin(denial.split_once("add ").unwrap().1).start(), address, &listener);
}

#[test]
fn an_address_covers_no_other_port_or_address() {
    let (granted, address) = server("127.0.0.1:0");
    let host = plugin(&format!("allow.connect = ['{address}']")).start();
    assert_reaches(&host, address, &granted);
    assert_denied(&host, &server("127.0.0.1:0").0);
    assert_denied(&host, &server(&format!("127.0.0.2:{}", address.port())).0);
    assert_denied(&host, &server("[::1]:0").0);
    refused(&host, &format!("bind 127.0.0.1:{}", free_port()));
}

#[test]
fn an_ipv6_address_does_not_cover_ipv4() {
    let (granted, address) = server("[::1]:0");
    let host = plugin("allow.connect = ['[::1]:*']").start();
    assert_reaches(&host, address, &granted);
    let (other, other_address) = server("127.0.0.1:0");
    refused(&host, &format!("connect [::ffff:127.0.0.1]:{}", other_address.port()));
    assert_denied(&host, &other);
}

#[test]
fn localhost_covers_both_loopback_addresses_and_no_other() {
    let servers = [server("127.0.0.1:0"), server("[::1]:0")];
    let [four, six] = servers.each_ref().map(|(_, address)| address.port());
    let host = plugin(&format!("allow.connect = ['localhost:{four}', 'localhost:{six}']")).start();
    for (listener, address) in &servers {
        assert_reaches(&host, address, listener);
        assert_reaches(&host, format!("localhost:{}", address.port()), listener);
    }
    assert_denied(&host, &server("127.0.0.1:0").0);
    assert_denied(&host, &server(&format!("127.0.0.2:{four}")).0);
}

#[test]
fn a_block_covers_its_addresses_and_no_other() {
    let (inside, address) = server("127.0.0.3:0");
    let host = plugin("allow.connect = ['127.0.0.2/31:*']").start();
    assert_reaches(&host, address, &inside);
    assert_denied(&host, &server("127.0.0.4:0").0);
}

#[test]
fn the_admin_port_is_reached_only_by_a_grant_that_names_it() {
    let admin = format!("127.0.0.1:{}", free_port());
    let host = project!(
        r#"
        admin.listen = "{admin}"

        [components.plugin]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        allow = {{ connect = ["127.0.0.1:*", "localhost:*"], http = ["http://127.0.0.1:*"] }}

        [components.monitor]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        allow = {{ connect = ["{admin}"], http = ["http://{admin}"] }}
        "#
    )
    .start();
    let (listener, address) = server("127.0.0.1:0");
    assert_reaches(&host, address, &listener);
    for script in [format!("connect {admin}"), format!("fetch http://{admin}/health/live")] {
        refused(&host, &script);
        host.script("monitor", &script);
    }
    wait_denial(&host, "allow.connect", &admin);
    wait_denial(&host, "allow.http", format!("http://{admin}"));
}

#[test]
fn a_bind_grant_covers_its_address_and_no_other() {
    let (port, other) = (free_port(), free_port());
    let host = plugin(&format!("allow.bind = ['127.0.0.1:{port}']")).start();
    for address in [format!("127.0.0.1:{other}"), format!("127.0.0.2:{port}"), "127.0.0.1:0".to_owned()] {
        refused(&host, &format!("bind {address}"));
        refused(&host, &format!("udp-bind {address}"));
        wait_denial(&host, "allow.bind", address);
    }
    host.script("plugin", &format!("bind 127.0.0.1:{port}"));
    TcpStream::connect(("127.0.0.1", port)).unwrap().write_all(b"knock\n").unwrap();
    assert_eq!(host.script("plugin", "accept; read-line"), "knock");
    assert_denied(&host, &server("127.0.0.1:0").0);
}

#[test]
fn a_bind_grant_for_port_0_lets_the_system_choose() {
    let host = plugin("allow.bind = ['127.0.0.1:0']").start();
    TcpStream::connect(host.script("plugin", "bind 127.0.0.1:0")).unwrap().write_all(b"knock\n").unwrap();
    assert_eq!(host.script("plugin", "accept; read-line"), "knock");
    refused(&host, &format!("bind 127.0.0.1:{}", free_port()));
}

#[test]
fn a_client_cannot_listen_on_the_address_that_it_may_bind_to_connect() {
    let host = plugin("allow.connect = ['127.0.0.1:*']").start();
    refused(&host, "bind 0.0.0.0:0");
    wait_denial(&host, "allow.bind", "0.0.0.0:0");
}

#[test]
fn a_udp_client_talks_to_granted_peers_and_hears_nobody_else() {
    let ((granted, address), (stranger, stranger_address)) = (udp(), udp());
    let host = plugin(&format!("allow.connect = ['{address}']")).start();
    let request = Request::script(host.address("plugin"), &format!("udp {address} ping")).begin();
    let (text, guest) = receive(&granted);
    stranger.send_to(b"forged", guest).unwrap();
    granted.send_to(b"pong", guest).unwrap();
    assert_eq!((text, request.wait().expect_ok()), ("ping".into(), "pong".into()));

    refused(&host, &format!("udp {stranger_address} ping"));
    wait_denial(&host, "allow.connect", stranger_address);
    stranger.set_nonblocking(true).unwrap();
    assert_eq!(stranger.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_udp_server_answers_those_who_wrote_to_it_and_nobody_else() {
    let ((client, _), (_stranger, stranger_address)) = (udp(), udp());
    let host = plugin("allow.bind = ['127.0.0.1:0']\nallow.connect = ['127.0.0.2:1']").start();
    client.send_to(b"echo", host.script("plugin", "udp-bind 127.0.0.1:0")).unwrap();
    host.script("plugin", "udp-echo");
    assert_eq!(receive(&client).0, "echo");
    refused(&host, &format!("udp {stranger_address} ping"));
    wait_denial(&host, "allow.connect", stranger_address);
}

#[test]
fn what_a_guest_wrote_just_before_a_good_end_still_arrives() {
    let ((data, address), (cue, cue_address)) = (server("127.0.0.1:0"), server("127.0.0.1:0"));
    let reader = thread::spawn(move || {
        let _filled = accept(&cue);
        // The peer is slow, so the guest ends with bytes still unsent. No event marks that moment.
        thread::sleep(Duration::from_millis(100));
        io::copy(&mut accept(&data), &mut io::sink()).unwrap()
    });
    let project = raw(&format!("fill {address}; connect {cue_address}"), "allow.connect = ['127.0.0.1:*']");
    let outcome = project.output(&["run", "--once"]);
    assert_eq!(outcome.code, 0);
    assert_contains(outcome.stderr, &[&format!("output: {}\n", reader.join().unwrap())]);
}
