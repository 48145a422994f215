//! Which component gets a request, and what it is told of it.

use cotillion_test_support::{Value, assert_contains, json};

use crate::*;

#[test]
fn a_path_is_routed_as_any_guest_would_read_it() {
    let host = system(
        "routes = [
            { path = '/public/*', to = 'a' }, { path = '/private/*', to = 'b' }, { path = '/v1/{any}/*', to = 'a', strip = true },
            { path = '/café', to = 'b' }, { host = 'b.example.com', to = 'b' },
        ]",
    )
    .start();
    for (target, expected) in [
        ("/public", "a /public"),
        ("/public/x?y=/../z", "a /public/x?y=/../z"),
        ("/publicity", "404"),
        ("/public/../private/x", "b /private/x"),
        ("/public/%2e%2E/private/./", "b /private/"),
        ("/../../public/x/..", "a /public/"),
        ("/%70rivate/x", "b /%70rivate/x"),
        ("/public/a%2Fb//c", "a /public/a%2Fb//c"),
        ("/public/..%2Fprivate/x", "400"),
        ("/public/..%5cprivate/x", "400"),
        ("/public/..\\private/x", "400"),
        ("/public//../private", "a /public/private"),
        ("/private%2Fx", "400"),
        ("//private/x", "400"),
        ("/v1/x", "a /"),
        ("/v1/x?q", "a /?q"),
        ("/v1/x/y/../z/?q=1", "a /z/?q=1"),
        ("/v1//z", "400"),
        ("/café", "b /caf%C3%A9"),
        ("/caf%c3%a9", "b /caf%c3%a9"),
        ("http://B.example.com.:80/public", "b /public"),
        ("*", "404"),
    ] {
        assert_eq!(raw(&host, target, "host: example.com\r\n"), expected, "{target}");
    }
    assert_eq!(raw(&host, "/public", "host: b.example.com:8080\r\n"), "b /public");
    assert_eq!(raw(&host, "/public", "host: user@b.example.com\r\n"), "400");
}

#[test]
fn a_body_past_max_body_gets_413_whether_or_not_its_length_is_given() {
    let host = system(&BOTH.replace(" }", ", max-body = 10 }")).start();
    for (path, is_http2) in every_way() {
        let post =
            |length| script(&host, "POST", path, "length $(body)").http2(is_http2).body("x".repeat(length)).send();
        assert_eq!((post(10).expect_ok(), post(11).status), ("10".to_owned(), 413));
        let mut peer = Peer::connect(host.address("web"));
        peer.send(format!(
            "POST {path} HTTP/1.1\r\nhost: h\r\nx-script: try body\r\ntransfer-encoding: chunked\r\n\r\n"
        ));
        peer.send("6\r\nabcdef\r\n6\r\nabcdef\r\n0\r\n\r\n");
        assert_contains(peer.read_through("\r\n"), &["413"]);
    }
    assert_eq!(host.events_like("component_failed"), []);
}

#[test]
fn only_a_trusted_proxy_is_believed() {
    let ask = "say $(origin) $(request-header cotillion-client-address) $(request-header x-forwarded-for)";
    let usual = [
        ("x-forwarded-for", "6.6.6.6, 1.2.3.4, 10.0.0.9"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-host", "shop.example"),
    ];
    for (proxies, headers, expected) in [
        ("'10.0.0.0/8'", &usual[..], "http://own 127.0.0.1"),
        ("'10.0.0.0/8', '127.0.0.1'", &usual, "https://shop.example 1.2.3.4 6.6.6.6, 1.2.3.4, 10.0.0.9"),
        ("'127.0.0.0/8'", &[("x-forwarded-for", "6.6.6.6, unknown")], "http://own 127.0.0.1 6.6.6.6, unknown"),
        (
            "'127.0.0.0/8'",
            &[("forwarded", r#"for=6.6.6.6, for="[2001:db8::1]:47";proto=https"#)],
            "https://own 2001:db8::1",
        ),
    ] {
        let host = system(&format!("{BOTH}\ntrusted-proxies = [{proxies}]")).start();
        for (path, is_http2) in every_way() {
            let request = script(&host, "GET", path, ask).http2(is_http2).host("own");
            let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
            assert_eq!(request.send().expect_ok().trim(), expected, "{path} {is_http2}");
        }
    }
}

#[test]
fn the_access_log_has_each_request_and_no_query_or_credential() {
    let project = system(&format!("{BOTH}\naccess-log = true"));
    let host = project.run_with(&["--log-format", "json"]);
    let secret = script(&host, "PUT", "/a/x?token=hunter2", "say four")
        .header("authorization", "hunter2")
        .header("cookie", "hunter2");
    secret.host("example.com").send().expect_ok();
    let mut line: Value = serde_json::from_str(&host.wait_log(r#""path":"/a/x""#)).unwrap();
    assert!(line["time"].take().is_string() && line["durationMs"].take().is_u64());
    let expected = json!({
        "time": null, "level": "info", "component": "web", "message": "request", "client": "127.0.0.1", "protocol": "HTTP/1.1",
        "method": "PUT", "host": "example.com", "path": "/a/x", "status": 200, "bytes": 4, "durationMs": null, "to": "a",
    });
    assert_eq!(line, expected);
    assert_eq!([raw(&host, "/nowhere", ""), raw(&host, "http://me:hunter2@h/a", "")], ["404", "400"]);
    let gone = script(&host, "GET", "/b", "gate never").begin();
    host.wait_log("waiting at gate never");
    drop(gone);
    [404, 400, 499].iter().for_each(|status| _ = host.wait_log(&format!(r#""status":{status}"#)));
    assert!(!host.log().contains("hunter2"));
}

#[test]
fn check_prints_the_table_and_refuses_a_route_to_what_serves_no_http() {
    let project = system(
        "routes = [{ path = '/a/*', to = 'a', max-body = '1KiB' }, { host = '{p}.x.org', to = 'apps/{p}', strip = true }]",
    );
    let table = project.output(&["check"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(
        table,
        &["web listens on http://127.0.0.1:0: HOST PATH TO * /a/* a at most 1.0 KiB {p}.x.org /* apps/{p} strip"],
    );
    let listeners =
        serde_json::from_str::<Value>(&project.output(&["check", "--json"]).stdout).unwrap()["listeners"].take();
    assert_eq!(
        listeners[0]["routes"][0],
        json!({ "host": null, "path": "/a/*", "to": "a", "strip": false, "maxBody": 1024 })
    );

    let outcome =
        project.manifest(&manifest(BOTH).replace("'async_scripted.wasm'", "'command.wasm'")).output(&["check"]);
    assert_eq!(outcome.code, 2);
    assert_contains(outcome.stderr, &["a route leads to b, which serves no HTTP"]);
}
