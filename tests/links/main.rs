//! Components as services: typed links, resources, pools, workers, commands and supervision.

mod check;
mod commands;
mod crashes;
mod errors;
mod handles;
mod pools;
mod reservations;
mod resources;
mod supervision;
mod values;
mod workers;

use cotillion_test_support::http::{Pending, Request};
use cotillion_test_support::{Host, Project, eventually, project};

/// `db` provides `things`, and `api` and `other` link to it. Each takes scripts over HTTP, and can wait at gates.
fn things(db_keys: &str, api_keys: &str) -> Project {
    project!(
        r#"
        admin.listen = "127.0.0.1:0"

        [components.db]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        {db_keys}

        [components.api]
        wasm = "linked.wasm"
        listen = "127.0.0.1:0"
        uses = ["db"]
        {api_keys}

        [components.other]
        wasm = "linked.wasm"
        listen = "127.0.0.1:0"
        uses = ["db"]
        instances = 4
        "#
    )
}

/// `api` links to every interface of `test:wide`, from `provider` and `keeper`.
fn wide(provider_keys: &str) -> Project {
    project!(
        r#"
        [components.provider]
        wasm = "wide_provider.wasm"
        {provider_keys}

        [components.keeper]
        wasm = "wide_keeper.wasm"

        [components.api]
        wasm = "wide_consumer.wasm"
        listen = "127.0.0.1:0"
        "#
    )
}

/// Sends a script without waiting for its answer.
fn begin(host: &Host, name: &str, script: &str) -> Pending {
    Request::script(host.address(name), script).begin()
}

/// Sends a script that is to kill its instance.
#[track_caller]
fn die(host: &Host, name: &str, script: &str) {
    assert!(begin(host, name, script).wait().status >= 500);
}

/// Waits until this many callers are queued for `db`.
#[track_caller]
fn wait_queued(host: &Host, callers: u32) {
    let queued = || host.metric(r#"cotillion_queue_depth{component="db"}"#);
    eventually("callers to queue", || (queued() == f64::from(callers)).then_some(()));
}
