//! Generated bindings.
//!
//! A component must export everything that its type information promises. So each export has a
//! world of its own, whose type information is emitted only where its macro is used.

#![allow(missing_docs, reason = "generated code")]

pub use lifecycle::cotillion::lifecycle_async::waits;

pub mod lifecycle {
    wit_bindgen::generate!({
        path: "wit",
        world: "cotillion:lifecycle-async/component",
        with: {
            "wasi:io/poll@0.2.0": cotillion_sdk::wasip2::io::poll,
            "cotillion:lifecycle/types@0.1.0": cotillion_sdk::bindings::types,
        },
        pub_export_macro: true,
        export_macro_name: "export_lifecycle",
        type_section_suffix: "cotillion-sdk-async",
    });
}

pub mod callable {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package cotillion:sdk-async; world callable { export cotillion:lifecycle-async/callable@0.1.0; }",
        world: "cotillion:sdk-async/callable",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_callable",
    });
}

pub mod worker {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package cotillion:sdk-async; world worker { export cotillion:lifecycle-async/worker@0.1.0; }",
        world: "cotillion:sdk-async/worker",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_worker",
    });
}

pub mod hooks {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package cotillion:sdk-async; world hooks { export cotillion:lifecycle-async/hooks@0.1.0; }",
        world: "cotillion:sdk-async/hooks",
        with: {
            "wasi:io/poll@0.2.0": cotillion_sdk::wasip2::io::poll,
            "cotillion:lifecycle/types@0.1.0": cotillion_sdk::bindings::types,
            "cotillion:lifecycle-async/hooks@0.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_hooks",
    });
}
