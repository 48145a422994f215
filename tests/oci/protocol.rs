//! What the specification lets a registry do, and the scratch registry never does.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use cotillion_test_support::{Project, guest, json, project};
use sha2::{Digest, Sha256};

use crate::registry::{refused, runs};

/// A project that pulls from a server of one component. `first` may answer a request, given its head and the address.
fn pulling(mut first: impl FnMut(&str, &str) -> Option<Vec<u8>> + Send + 'static) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, wasm) = (listener.local_addr().unwrap().to_string(), std::fs::read(guest("plain")).unwrap());
    let layer = json!({ "mediaType": "application/wasm", "digest": format!("sha256:{:x}", Sha256::digest(&wasm)), "size": wasm.len() });
    let manifest = json!({ "schemaVersion": 2, "config": layer, "layers": [layer] }).to_string();
    let project = project!("components.app.wasm = 'oci://{address}/team/app:1'");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let usual = || response("200 OK", "", if head.contains("/blobs/") { &wasm } else { manifest.as_bytes() });
            // The host hangs up on a body that is too long.
            _ = stream.write_all(&first(&head, &address).unwrap_or_else(usual));
        }
    });
    let (cache, docker) = (project.path("cache"), project.path("docker"));
    project.env("XDG_CACHE_HOME", cache).env("DOCKER_CONFIG", docker).env("NO_PROXY", "127.0.0.1")
}

fn response(status: &str, fields: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nconnection: close\r\n{fields}\r\n").as_bytes(), body].concat()
}

fn challenge(address: &str) -> Vec<u8> {
    response(
        "401 Unauthorized",
        &format!("www-authenticate: Bearer realm=\"http://{address}/token\",service=\"tests\"\r\n"),
        b"",
    )
}

#[test]
fn a_manifest_is_bounded_before_it_is_read_whole() {
    for (fields, length) in [("content-length: 1000000000000\r\n", 0), ("", 8 << 20)] {
        let project = pulling(move |_, _| Some(response("200 OK", fields, &vec![b' '; length])));
        refused(&project, &["manifest is over the limit of 4.0 MiB"]);
    }
}

#[test]
fn any_request_may_be_challenged_and_a_token_may_be_good_for_only_one() {
    let mut tokens = 0;
    runs(&pulling(move |head, address| {
        if head.starts_with("GET /token?scope=repository%3Ateam%2Fapp%3Apull&service=tests ") {
            tokens += 1;
            return Some(response("200 OK", "", json!({ "token": format!("t{tokens}") }).to_string().as_bytes()));
        }
        let needed = if head.contains("/blobs/") { "Bearer t2" } else { "Bearer t1" };
        (!head.contains(needed)).then(|| challenge(address))
    }));
}

#[test]
fn a_token_service_that_is_overloaded_is_asked_again_and_is_not_taken_for_a_refusal() {
    let service = |failures: &'static [&'static str]| {
        let mut failures = failures.iter();
        pulling(move |head, address| match head.starts_with("GET /token") {
            true => Some(response(failures.next().unwrap_or(&"200 OK"), "", br#"{"access_token":"good"}"#)),
            false => (!head.contains("Bearer good")).then(|| challenge(address)),
        })
    };
    runs(&service(&["429 Too Many Requests", "503 Service Unavailable"]));
    assert!(!refused(&service(&["502 Bad Gateway"; 9]), &["502 Bad Gateway"]).contains("docker login"));
    refused(&service(&["403 Forbidden"]), &["docker login"]);
}
