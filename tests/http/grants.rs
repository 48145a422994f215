//! `allow.connect` and `allow.bind` by name. Every name resolves to loopback, inside the host's process.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use cotillion_test_support::{Host, assert_contains, free_port, repository};

use crate::system::api;

/// Starts `api` with the resolver of resolver.rs.
fn start(keys: &str) -> Host {
    let project = api(keys);
    let library = project.write("looked-up", "").path("resolver.so");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).arg(&library);
    assert!(rustc.arg(repository().join("tests/http/resolver.rs")).status().unwrap().success());
    project.env("LD_PRELOAD", library).start()
}

fn server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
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
    listener.set_nonblocking(false).unwrap();
}

fn first_line(stream: TcpStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn a_grant_by_name_covers_the_look_up_and_the_addresses_it_gave_on_its_port_alone() {
    let ((granted, port), (other, other_port)) = (server(), server());
    let host = start(&format!("allow.connect = ['db.test:{port}']"));

    assert_denied(&host, &format!("connect 127.0.0.1:{port}"));
    assert_untouched(&granted);
    for target in ["db.test", "DB.Test", "127.0.0.1"] {
        host.script("api", &format!("connect {target}:{port}; write-line {target}"));
        assert_eq!(first_line(granted.accept().unwrap().0), target);
    }

    assert_denied(&host, &format!("connect db.test:{other_port}"));
    assert_untouched(&other);
    assert_contains(host.wait_log(&format!(":{other_port}")), &["api", "allow.connect"]);
}

#[test]
fn a_name_that_is_not_granted_never_reaches_the_resolver() {
    let host = start("allow.connect = ['db.test:5432', '*.cache.test:*', '127.0.0.0/8:*']");
    for name in ["secret.test", "a.db.test", "db.test.other.test", "cache.test", "notcache.test", "localhost"] {
        assert_denied(&host, &format!("lookup {name}"));
    }
    assert_contains(host.wait_log("secret.test"), &["api", r#"allow.connect = ["secret.test:"#]);
    assert_eq!(host.project().read("looked-up"), "");

    for name in ["db.test", "eu.cache.test"] {
        assert_eq!(host.script("api", &format!("lookup {name}")), "127.0.0.1");
    }
    assert_eq!(host.project().read("looked-up"), "db.test\neu.cache.test\n");
}

#[test]
fn a_bare_star_does_not_lead_to_loopback_by_any_name() {
    let ((hidden, port), (named, named_port)) = (server(), server());
    let host = start(&format!("allow.connect = ['*:*', 'db.test:{named_port}']\nallow.http = ['http://*:*']"));
    host.script("api", &format!("connect db.test:{named_port}; write-line named"));
    assert_eq!(first_line(named.accept().unwrap().0), "named");

    for target in ["127.0.0.1", "localhost", "other.test", "db.test"] {
        assert_denied(&host, &format!("connect {target}:{port}"));
        assert_denied(&host, &format!("fetch http://{target}:{port}/"));
        host.wait_log(&format!(r#"add allow.http = ["http://{target}:{port}"]"#));
    }
    assert_untouched(&hidden);
}

#[test]
fn a_bind_grant_by_name_lets_the_guest_listen_there_and_do_nothing_else() {
    let (port, other_port) = (free_port(), free_port());
    let host = start(&format!("allow.bind = ['self.test:{port}']"));

    assert_eq!(host.script("api", &format!("bind self.test:{port}")), format!("127.0.0.1:{port}"));
    TcpStream::connect(("127.0.0.1", port)).unwrap().write_all(b"knock\n").unwrap();
    assert_eq!(host.script("api", "accept; read-line"), "knock");

    assert_denied(&host, &format!("bind self.test:{other_port}"));
    assert_contains(host.wait_log(&format!(":{other_port}")), &["allow.bind"]);
    assert_denied(&host, &format!("connect self.test:{port}"));
}
