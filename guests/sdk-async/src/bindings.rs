//! Generated bindings. The resources are those of the plain SDK.

#![allow(missing_docs, reason = "generated code")]

pub use lifecycle::cotillion::lifecycle_async::waits;
pub use wasip3::{self as wasi, http::service as handler};

cotillion_sdk::__worlds! {
    "package cotillion:sdk-async;
    world lifecycle { include cotillion:lifecycle-async/component@0.1.0; }
    world callable { export cotillion:lifecycle-async/callable@0.1.0; }
    world worker { export cotillion:lifecycle-async/worker@0.1.0; }
    world hooks { export cotillion:lifecycle-async/hooks@0.1.0; }"

    lifecycle: "cotillion:sdk-async/lifecycle" {
        "wasi:io/poll@0.2.0": cotillion_sdk::wasip2::io::poll,
        "cotillion:lifecycle/types@0.1.0": cotillion_sdk::bindings::types,
    },
    callable: "cotillion:sdk-async/callable" {},
    worker: "cotillion:sdk-async/worker" {},
    hooks: "cotillion:sdk-async/hooks" {
        "wasi:io/poll@0.2.0": cotillion_sdk::wasip2::io::poll,
        "cotillion:lifecycle/types@0.1.0": cotillion_sdk::bindings::types,
    },
}
