//! HTTP's rules hold whatever a client or a guest writes.

use crate::*;

/// A listener, and a component's own port, in each version of WASI. Each is called `web`.
fn every_port() -> impl Iterator<Item = Host> {
    let own = |guest| project!("components.web = {{ wasm = '{guest}.wasm', listen = '127.0.0.1:0' }}");
    let routed = |to| system(&format!("routes = [{{ to = '{to}' }}]"));
    [own("scripted"), own("async_scripted"), routed("a"), routed("b")].into_iter().map(|project| project.start())
}

#[test]
fn a_response_that_may_have_no_body_has_none() {
    for host in every_port() {
        for (method, status, length) in
            [("HEAD", 200, true), ("GET", 204, false), ("GET", 205, false), ("GET", 304, true)]
        {
            let write = format!(
                "status {status}; header content-length 200000; repeat 2 (send $(bytes 100000)); log wrote {status}"
            );
            for is_http2 in [false, true] {
                let response = script(&host, method, "/", &write).http2(is_http2).send();
                assert_eq!((response.status, &*response.body), (status, ""), "{is_http2}");
                let has_length = response.headers.get("content-length").is_some_and(|it| it == "200000");
                assert!(has_length == length || status == 304, "{status} {is_http2}");
            }
            host.wait_nth_log(&format!("wrote {status}"), 2);
        }
        for is_http2 in [false, true] {
            assert_eq!(script(&host, "GET", "/", "status 101").http2(is_http2).send().status, 500);
            assert!(
                !script(&host, "GET", "/", "header content-length 9; send four")
                    .http2(is_http2)
                    .try_send()
                    .is_ok_and(|it| it.status == 200)
            );
        }
        assert_eq!(host.events_like("component_failed"), []);
    }
}

#[test]
fn a_guest_sees_one_cookie_field_an_ascii_path_and_only_the_hosts_own_headers() {
    for host in every_port() {
        for is_http2 in [false, true] {
            let ask = |name: &str| {
                let request = script(&host, "GET", "/", &format!("request-header {name}")).http2(is_http2);
                let forged = ["cotillion-client-address", "Cotillion_Client-Address", "cotillion-other"];
                let request = forged.iter().fold(request, |request, name| request.header(name, "6.6.6.6"));
                request.header("cookie", "a=1").header("cookie", "b=2").send().expect_ok()
            };
            let seen = ["cookie", "cotillion-client-address", "cotillion_client-address", "cotillion-other"].map(ask);
            assert_eq!(seen, ["a=1; b=2", "127.0.0.1", "", ""]);
            assert!(script(&host, "GET", "/é?é", "path").http2(is_http2).send().body.ends_with("/%C3%A9?%C3%A9"));
            assert_eq!(script(&host, "GET", "/", "say").header("host", "other").http2(false).send().status, 400);
        }
        assert_eq!(raw(&host, "http://a/", "host: a\r\nhost: a\r\n"), "400");
    }
}
