//! What the rest of the ecosystem runs: WASI 0.3, async components and the standard interfaces.

mod calls;
mod check;
mod concurrency;
mod drain;
mod failures;
mod grants;
mod lifecycle;
mod limits;
mod resources;
#[allow(dead_code, reason = "the web app's tests use the rest")]
#[path = "../web_app/servers.rs"]
mod servers;
mod service;
mod standards;
mod stock;

use cotillion_test_support::http::{Pending, Request};
use cotillion_test_support::{Host, Project, eventually, project};

/// One component, `api`, that takes scripts over HTTP and can wait at gates. `keys` may end in other tables.
fn lone(wasm: &str, keys: &str) -> Project {
    project!(
        r#"
        admin.listen = "127.0.0.1:0"

        [components.api]
        wasm = "{wasm}.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        {keys}
        "#
    )
}

/// As [`lone`], with the async scripted component.
fn api(keys: &str) -> Project {
    lone("async_scripted", keys)
}

/// The guests of a provider and of its caller.
type Pairing = (&'static str, &'static str);

const ASYNC_CALLS_PLAIN: Pairing = ("scripted", "async_linked");
const PLAIN_CALLS_ASYNC: Pairing = ("async_scripted", "linked");
const BOTH_ASYNC: Pairing = ("async_scripted", "async_linked");
const PAIRINGS: [Pairing; 3] = [ASYNC_CALLS_PLAIN, PLAIN_CALLS_ASYNC, BOTH_ASYNC];

/// `db` provides `things`, and `api` links to it. Both take scripts over HTTP and can wait at gates.
fn pair((provider, caller): Pairing, db_keys: &str, api_keys: &str) -> Project {
    println!("{caller} calls {provider}");
    project!(
        r#"
        admin.listen = "127.0.0.1:0"

        [components.db]
        wasm = "{provider}.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        {db_keys}

        [components.api]
        wasm = "{caller}.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        uses = ["db"]
        {api_keys}
        "#
    )
}

/// Sends a script without waiting for its answer.
fn begin(host: &Host, name: &str, script: &str) -> Pending {
    Request::script(host.address(name), script).begin()
}

/// A request to `api` that has reached `gate`, and will run `then` once that opens.
#[track_caller]
fn held_at(host: &Host, gate: &str, then: &str) -> Pending {
    let request = begin(host, "api", &format!("gate {gate}; {then}"));
    host.wait_log(&format!("waiting at gate {gate}"));
    request
}

/// Runs a script again and again, until this is its output.
#[track_caller]
fn wait_output(host: &Host, name: &str, script: &str, output: &str) {
    eventually(&format!("`{script}` to give {output}"), || (host.script(name, script) == output).then_some(()));
}

/// Asserts that the log has these texts, and first has each in this order.
#[track_caller]
fn assert_logged_in_order(host: &Host, texts: &[&str]) {
    let log = host.log();
    let places: Vec<_> = texts.iter().map(|text| log.find(text).unwrap_or_else(|| panic!("no {text:?}"))).collect();
    assert!(places.is_sorted(), "{texts:?} are at {places:?}");
}
