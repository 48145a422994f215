//! `[listeners]`: routes, TLS, proxies and the access log, and the rules that hold on every port.

mod members;
#[allow(dead_code, reason = "only some of it is used here")]
#[path = "../http/peer.rs"]
mod peer;
mod replacing;
mod routes;
mod rules;
mod tls;

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Project, project};

use crate::peer::Peer;

/// The plain component `a`, the async one `b`, the set `apps`, and the listener `web` with these keys.
fn manifest(keys: &str) -> String {
    format!(
        "admin = {{ listen = '127.0.0.1:0', control = 'control.sock' }}
        components.a = {{ wasm = 'scripted.wasm', instances = 2, allow.read.'/gates' = 'gates' }}
        components.b = {{ wasm = 'async_scripted.wasm', allow.read.'/gates' = 'gates' }}
        plugins.apps = {{ folder = 'apps', idle = '1h', limits.call = '20s', allow.read.'/gates' = 'gates' }}
        [listeners.web]
        listen = '127.0.0.1:0'
        {keys}"
    )
}

const BOTH: &str = "routes = [{ path = '/a/*', to = 'a' }, { path = '/b/*', to = 'b' }]";

fn system(keys: &str) -> Project {
    project!("{}", manifest(keys))
}

fn script(host: &Host, method: &str, path: &str, script: &str) -> Request {
    Request::new(method, host.address("web"), path).header("x-script", script)
}

/// Each handler in each version of HTTP.
fn every_way() -> impl Iterator<Item = (&'static str, bool)> {
    ["/a", "/b"].into_iter().flat_map(|path| [(path, false), (path, true)])
}

/// Who answers a request whose head is written out, and the path that they see. Or else the status.
fn raw(host: &Host, target: &str, headers: &str) -> String {
    let mut peer = Peer::connect(host.address("web"));
    peer.send(format!("GET {target} HTTP/1.0\r\n{headers}x-script: say $(name) $(path)\r\n\r\n"));
    let answer = peer.read_to_close();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    if &head[9..12] == "200" { body } else { &head[9..12] }.to_owned()
}
