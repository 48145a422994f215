//! `allow.http` and `tls.ca`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use cotillion_test_support::{Host, Project, assert_contains, free_port};

use crate::plugin::{accept, plugin, raw, refused, wait_denial};
use crate::upstream::{Authority, Upstream};

#[test]
fn requests_to_a_granted_origin_share_a_connection() {
    let upstream = Upstream::plain();
    let address = upstream.address;
    let host = plugin(&format!("allow.http = ['http://{address}']")).start();
    assert_eq!(
        host.script("plugin", &format!("fetch http://{address}/ hi")),
        format!("200 HTTP/1.1 POST {address} hi")
    );
    let large = host.script("plugin", &format!("length $(fetch http://{address}/ $(bytes 1000000))"));
    assert_eq!(large, (format!("200 HTTP/1.1 POST {address} ").len() + 1_000_000).to_string());
    host.script("plugin", &format!("repeat 30 fetch http://{address}/"));
    // A request may begin just before the last one's connection is back in the pool.
    assert!(upstream.connections() < 10, "{} connections", upstream.connections());
}

#[test]
fn an_origin_covers_no_other_port_scheme_or_host_and_no_socket() {
    let (granted, other) = (Upstream::plain(), Upstream::plain());
    let (address, port) = (granted.address, granted.address.port());
    let host = plugin(&format!("allow.http = ['http://{address}']")).start();
    for origin in
        [format!("http://{}", other.address), format!("https://{address}"), format!("http://127.0.0.2:{port}")]
    {
        assert_contains(refused(&host, &format!("fetch {origin}/path?token=hush")), &["HttpRequestDenied"]);
        wait_denial(&host, "allow.http", origin);
    }
    refused(&host, &format!("fetch http://{address}@{}/", other.address));
    refused(&host, &format!("connect {address}"));
    assert_eq!((granted.connections(), other.connections()), (0, 0));
    assert!(!host.log().contains("hush"));

    assert_eq!(host.script("plugin", &format!("fetch http://{address}/to/http://{}/", other.address)), "302 moved");
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_grant_for_sockets_allows_no_request() {
    let upstream = Upstream::plain();
    let host = plugin(&format!("allow.connect = ['{}']", upstream.address)).start();
    refused(&host, &format!("fetch http://{}/", upstream.address));
    assert_eq!(upstream.connections(), 0);
}

#[test]
fn a_server_that_is_down_gives_connection_refused() {
    let origin = format!("http://127.0.0.1:{}", free_port());
    let host = plugin(&format!("allow.http = ['{origin}']")).start();
    assert_contains(refused(&host, &format!("fetch {origin}/")), &["ConnectionRefused"]);
}

fn https(keys: &str) -> Project {
    plugin(&format!("allow.http = ['https://localhost:*']\n{keys}"))
}

fn fetch(host: &Host, upstream: &Upstream) -> String {
    host.script("plugin", &format!("try fetch https://localhost:{}/ hi", upstream.address.port()))
}

#[test]
fn https_trusts_the_systems_roots_and_the_ca_file_and_nothing_else() {
    let [system, own, stranger] = ["system", "own", "stranger"].map(Authority::new);
    let project = https("tls.ca = 'own.pem'").env("SSL_CERT_FILE", "system.pem").env("SSL_CERT_DIR", "gates");
    let host = project.write("own.pem", own.pem()).write("system.pem", system.pem()).start();

    assert_contains(fetch(&host, &system.serve("localhost", "http/1.1")), &["200 HTTP/1.1 POST localhost:"]);
    assert_eq!(fetch(&host, &own.serve("localhost", "h2")), "200 HTTP/2.0 POST - hi");
    assert_contains(fetch(&host, &own.serve("other.test", "h2")), &["TlsCertificateError"]);
    host.wait_log_with(&["plugin", "not valid for name"]);
    assert_contains(fetch(&host, &stranger.serve("localhost", "h2")), &["TlsCertificateError"]);
    host.wait_log_with(&["plugin", "UnknownIssuer", "tls.ca"]);
}

#[test]
fn one_components_ca_file_is_not_anothers() {
    let authority = Authority::new("own");
    let other = "[components.other]\nwasm = 'scripted.wasm'\nlisten = '127.0.0.1:0'\ntls.ca = 'own.pem'";
    let host =
        https(&format!("{other}\nallow.http = ['https://localhost:*']")).write("own.pem", authority.pem()).start();
    let upstream = authority.serve("localhost", "h2");
    host.script("other", &format!("fetch https://localhost:{}/", upstream.address.port()));
    assert_contains(fetch(&host, &upstream), &["TlsCertificateError"]);
}

#[test]
fn a_ca_file_may_have_byte_order_marks_crlf_and_comments() {
    let [first, second] = ["first", "second"].map(Authority::new);
    let bundle =
        format!("\u{feff}{}\u{feff}# Société\n\n{}", first.pem(), second.pem().trim_end()).replace('\n', "\r\n");
    let host = https("tls.ca = 'my ca.pem'").write("my ca.pem", bundle).start();
    for authority in [first, second] {
        assert_contains(fetch(&host, &authority.serve("localhost", "h2")), &["200 "]);
    }
}

#[test]
fn two_ca_files_joined_with_no_newline_are_both_trusted() {
    let [first, second] = ["first", "second"].map(Authority::new);
    let host = https("tls.ca = 'ca.pem'").write("ca.pem", first.pem().trim_end().to_owned() + &second.pem()).start();
    for authority in [first, second] {
        assert_contains(fetch(&host, &authority.serve("localhost", "h2")), &["200 "]);
    }
}

#[test]
fn a_servers_own_certificate_is_trusted_for_its_name_and_its_dates() {
    // As `openssl req -x509` makes them, with or without `-addext subjectAltName=…`.
    let make = |common_name: &str, names: &[&str], year| {
        let mut params = rcgen::CertificateParams::new(Vec::from_iter(names.iter().map(|it| it.to_string()))).unwrap();
        (params.is_ca, params.not_after) =
            (rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained), rcgen::date_time_ymd(year, 1, 1));
        params.distinguished_name.push(rcgen::DnType::CommonName, common_name);
        let key = rcgen::KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap(), key)
    };
    let cases = [
        (make("anything", &["localhost"], 4000), true),
        (make("localhost", &[], 4000), true),
        (make("localhost", &["other.test"], 4000), false),
        (make("localhost.test", &[], 4000), false),
        (make("localhost", &["localhost"], 2001), false),
    ];
    let bundle: String = cases.iter().map(|((certificate, _), _)| certificate.pem()).collect();
    let host = https("tls.ca = 'ca.pem'").write("ca.pem", bundle).start();
    for (nth, ((certificate, key), connects)) in
        cases.into_iter().chain([(make("localhost", &[], 4000), false)]).enumerate()
    {
        let answer = fetch(&host, &Upstream::secure(certificate, key, "h2"));
        assert!(answer.contains(if connects { "200 " } else { "TlsCertificateError" }), "{nth}: {answer}");
    }
}

#[test]
fn a_ca_file_that_cannot_serve_is_refused_before_any_start() {
    let project = https("tls.ca = 'ca.pem'");
    let assert_refused = |cause: &str| {
        let outcome = project.output(&["check"]);
        assert_eq!(outcome.code, 2);
        assert_contains(outcome.stderr, &["ca.pem", "system.toml:5", cause]);
    };
    assert_refused("No such file");
    project.write("ca.pem", "not a certificate");
    assert_refused("holds no certificate");
    let pem = Authority::new("own").pem();
    project.write("ca.pem", format!("{pem}{}", &pem[..200]));
    assert_refused("certificate 2 in it is damaged");
    project.write("ca.pem", vec![b'#'; 5 << 20]);
    assert_refused("larger than 4.0 MiB");
}

/// Runs `COMMAND ADDRESS` and then `rest`, and reads the head of its request.
fn request_from(command: &str, rest: &str) -> (Host, BufReader<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let host = raw(&format!("{command} {address} {rest}"), &format!("allow.http = ['http://{address}']")).run();
    let mut stream = BufReader::new(accept(&listener));
    stream.by_ref().lines().map_while(Result::ok).find(String::is_empty);
    (host, stream)
}

#[test]
fn a_guests_timeouts_end_a_silent_head_and_a_silent_body() {
    let (host, _silent) = request_from("impatient head", "");
    host.wait_log("output: ErrorCode::ConnectionReadTimeout");

    let (host, mut stream) = request_from("impatient body", "");
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf").unwrap();
    host.wait_log("output: ErrorCode::ConnectionReadTimeout");
}

#[test]
fn a_response_that_is_cut_short_is_an_error() {
    let (host, mut stream) = request_from("impatient body", "");
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf").unwrap();
    drop(stream);
    host.wait_log("output: ErrorCode::");
}

#[test]
fn the_request_of_a_guest_that_dies_does_not_look_complete() {
    let (_host, mut stream) = request_from("half-post", "half; trap");
    let mut chunk = [0; 9];
    stream.read_exact(&mut chunk).unwrap();
    assert_eq!(&chunk, b"4\r\nhalf\r\n");
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n").unwrap();
    let mut rest = String::new();
    stream.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "", "the body must not end with its last chunk");
}
