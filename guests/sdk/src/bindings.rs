//! Generated bindings.

#![allow(missing_docs, reason = "generated code")]

pub use lifecycle::cotillion::lifecycle::types;
pub use wasip2::{self as wasi, http::proxy as handler};

/// Generates a module for each world, with an `export!` macro.
///
/// A component must export everything that its type information promises. So each export has a
/// world of its own, whose type information is emitted only where its macro is used.
#[doc(hidden)]
#[macro_export]
macro_rules! __worlds {
    ($inline:tt $($module:ident: $world:tt $with:tt,)*) => {$(
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit", inline: $inline, world: $world, with: $with, generate_all, pub_export_macro: true,
            });
        }
    )*};
}

__worlds! {
    "package cotillion:sdk;
    world lifecycle { include cotillion:lifecycle/component@0.1.0; }
    world callable { export cotillion:lifecycle/callable@0.1.0; }
    world worker { export cotillion:lifecycle/worker@0.1.0; }
    world hooks { export cotillion:lifecycle/hooks@0.1.0; }"

    lifecycle: "cotillion:sdk/lifecycle" { "wasi:io/poll@0.2.0": wasip2::io::poll },
    callable: "cotillion:sdk/callable" {},
    worker: "cotillion:sdk/worker" {},
    hooks: "cotillion:sdk/hooks" {
        "wasi:io/poll@0.2.0": wasip2::io::poll,
        "cotillion:lifecycle/types@0.1.0": crate::bindings::types,
    },
}
