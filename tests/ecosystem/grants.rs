//! WASI 0.3 reaches what is granted and nothing else. Every test has its denied twin.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};

use cotillion_test_support::{Host, PATIENCE, assert_contains, free_port, project};

use crate::{api, begin};

fn server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn first_line(stream: &TcpStream) -> String {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[track_caller]
fn assert_denied(host: &Host, script: &str) {
    let outcome = host.script("api", &format!("try {script}"));
    assert!(outcome.starts_with("error: "), "{script} gave {outcome:?}");
}

#[track_caller]
fn assert_untouched(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_connection_needs_its_address() {
    let ((granted, port), (other, other_port)) = (server(), server());
    let host = api(&format!("allow.connect = ['127.0.0.1:{port}']")).start();
    let request = begin(&host, "api", &format!("connect 127.0.0.1:{port}; write-line ping; read-line"));
    let (mut peer, _) = granted.accept().unwrap();
    assert_eq!(first_line(&peer), "ping");
    assert_eq!(host.script("api", "say free meanwhile"), "free meanwhile");
    peer.write_all(b"pong\n").unwrap();
    assert_eq!(request.wait().expect_ok(), "pong");

    assert_denied(&host, &format!("connect 127.0.0.1:{other_port}"));
    assert_untouched(&other);
    host.wait_log_with(&["api", "allow.connect", &format!(":{other_port}")]);
}

#[test]
fn a_look_up_needs_its_name() {
    let (listener, port) = server();
    let host = api(&format!("allow.connect = ['localhost:{port}']")).start();
    host.script("api", &format!("connect localhost:{port}; write-line by name"));
    assert_eq!(first_line(&listener.accept().unwrap().0), "by name");

    let host = api(&format!("allow.connect = ['db.test:{port}']")).start();
    assert_denied(&host, "lookup localhost");
    host.wait_log_with(&["api", "allow.connect", "localhost"]);
}

#[test]
fn a_listener_needs_its_address() {
    let (port, other_port) = (free_port(), free_port());
    let host = api(&format!("allow.bind = ['127.0.0.1:{port}']")).start();
    host.script("api", &format!("bind 127.0.0.1:{port}; spawn (accept; write-line welcome)"));
    assert_eq!(first_line(&TcpStream::connect(("127.0.0.1", port)).unwrap()), "welcome");

    assert_denied(&host, &format!("bind 127.0.0.1:{other_port}"));
    host.wait_log_with(&["api", "allow.bind", &format!(":{other_port}")]);
}

#[test]
fn a_grant_to_connect_does_not_let_an_unbound_socket_listen() {
    let (_listener, port) = server();
    assert_denied(&api(&format!("allow.connect = ['127.0.0.1:{port}']")).start(), "listen");
}

#[test]
fn a_datagram_needs_its_address() {
    let [granted, other] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let [address, other_address] = [&granted, &other].map(|socket| socket.local_addr().unwrap());
    let host = api(&format!("allow.connect = ['{address}']")).start();
    let request = begin(&host, "api", &format!("udp {address} ping"));
    granted.set_read_timeout(Some(PATIENCE)).unwrap();
    granted.send_to(b"pong", granted.recv_from(&mut [0; 4]).unwrap().1).unwrap();
    assert_eq!(request.wait().expect_ok(), "pong");

    assert_denied(&host, &format!("udp {other_address} ping"));
    other.set_nonblocking(true).unwrap();
    assert_eq!(other.recv(&mut [0; 4]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_request_needs_its_origin() {
    let ((other, other_port), port) = (server(), free_port());
    let host = project!(
        r#"
        components.site = {{ wasm = "stock_http.wasm", listen = "127.0.0.1:{port}", env.HANDLER = "say got $(body)" }}
        components.api = {{ wasm = "async_scripted.wasm", listen = "127.0.0.1:0", allow.http = ["http://127.0.0.1:{port}"] }}
        "#
    )
    .start();
    assert_eq!(host.script("api", &format!("together 2 fetch http://127.0.0.1:{port}/ it")), "200 got it 200 got it");

    assert_denied(&host, &format!("fetch http://127.0.0.1:{other_port}/"));
    assert_untouched(&other);
    host.wait_log_with(&["api", "allow.http", &format!(":{other_port}")]);
    assert_denied(&host, &format!("connect 127.0.0.1:{port}"));
}

#[test]
fn files_need_their_folder() {
    let project = api("allow.read.'/in' = 'in'\nallow.write.'/out' = 'out'");
    project.write("in/note", "a note").write("out/copy", "").write("private", "not granted");
    std::os::unix::fs::symlink("../private", project.path("in/link")).unwrap();
    let host = project.start();
    host.script("api", "write /out copy $(read /in note)");
    assert_eq!(project.read("out/copy"), "a note");

    for script in
        ["write /in note changed", "write /in new text", "read /in ../private", "read /in link", "read / private"]
    {
        assert_denied(&host, script);
    }
    assert_eq!(project.read("in/note"), "a note");
    assert!(!project.path("in/new").exists());
}

#[test]
fn a_new_link_must_stay_in_its_folder() {
    let project = api("allow.write.'/out' = 'out'");
    let host = project.write("out/note", "a note").start();
    assert_eq!(host.script("api", "symlink /out inside note; read /out inside"), "a note");
    for target in ["../system.toml", project.path("system.toml").to_str().unwrap()] {
        assert_denied(&host, &format!("symlink /out outside {target}"));
        assert!(!project.path("out/outside").is_symlink());
    }
}

#[test]
fn the_environment_is_the_manifests_alone() {
    let host = api("env.GIVEN = 'yes'").env("OUTSIDE", "no").start();
    assert_eq!(host.script("api", "env GIVEN"), "yes");
    assert_denied(&host, "env OUTSIDE");
}

#[test]
fn a_guarded_component_is_out_of_sight_until_it_is_named() {
    let other = "wasm = 'async_scripted.wasm'\nlisten = '127.0.0.1:0'";
    let host = api(&format!("[components.friend]\n{other}\nuses = ['api']\n[components.plugin]\n{other}")).start();
    assert_eq!(host.script("friend", "call api say hello"), "hello");
    assert_contains(host.script("plugin", "try call api say hello"), &["error: ", "uses"]);
}
