//! Generated bindings.
//!
//! A component must export everything that its type information promises. So each export has a
//! world of its own, whose type information is emitted only where its macro is used.

#![allow(missing_docs, reason = "generated code")]

pub mod lifecycle {
    wit_bindgen::generate!({
        path: "wit",
        world: "cotillion:lifecycle/component",
        with: { "wasi:io/poll@0.2.0": wasip2::io::poll },
        pub_export_macro: true,
        export_macro_name: "export_lifecycle",
        type_section_suffix: "cotillion-sdk",
    });
}

pub use lifecycle::cotillion::lifecycle::types;

pub mod callable {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package cotillion:sdk; world callable { export cotillion:lifecycle/callable@0.1.0; }",
        world: "cotillion:sdk/callable",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_callable",
    });
}

pub mod worker {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package cotillion:sdk; world worker { export cotillion:lifecycle/worker@0.1.0; }",
        world: "cotillion:sdk/worker",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_worker",
    });
}

pub mod hooks {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package cotillion:sdk; world hooks { export cotillion:lifecycle/hooks@0.1.0; }",
        world: "cotillion:sdk/hooks",
        with: {
            "wasi:io/poll@0.2.0": wasip2::io::poll,
            "cotillion:lifecycle/types@0.1.0": crate::bindings::types,
            "cotillion:lifecycle/hooks@0.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_hooks",
    });
}
