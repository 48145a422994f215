//! Values arrive as they were sent.

use cotillion_test_support::{assert_contains, project};

use crate::wide;

#[test]
fn random_values_of_every_type_come_back_equal() {
    let host = wide("").start();
    for seed in 0..10 {
        // Nine functions, thirty times each.
        assert_eq!(host.script("api", &format!("echo-values {seed} 30")), "270", "seed {seed}");
    }
}

#[test]
fn byte_lists_up_to_8_mib_cross_as_arguments_and_results() {
    let host = wide("").start();
    for length in [0, 1, 65_537, 8 << 20] {
        assert_eq!(host.script("api", &format!("echo-bytes {length}")), format!(r#"("key", {length}, 7)"#));
    }
}

#[test]
fn lists_of_plain_records_deep_inside_a_value_cost_only_their_bytes() {
    // 15.2 MB of the 16 MiB that a message may be.
    assert_eq!(wide("").start().script("api", "echo-tracks 950000"), "1900000");
}

#[test]
fn other_lists_are_charged_for_each_node() {
    let host = wide("").start();
    assert_eq!(host.script("api", "count-gaps 50000"), "Ok(50000)");
    // Only 4 MB in the guest's memory.
    assert_contains(host.script("api", "count-gaps 2000000"), &["Err", "provider", "limits.message"]);
}

#[test]
fn a_message_over_the_limit_fails_the_call_and_nobody_dies() {
    let mut host = wide(r#"limits.message = "64KiB""#).start();
    assert_eq!(host.script("api", "zeroes 60000"), "Ok(60000)");
    assert_contains(host.script("api", "zeroes 70000"), &["Err", "provider", "limits.message"]);
    assert_contains(host.script("api", "try echo-bytes 70000"), &["error", "provider", "limits.message"]);
    assert_eq!(host.script("api", "zeroes 60000"), "Ok(60000)");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), [""; 0]);
}

/// Gives back the string that it is given, less its first code unit, which is `unit` bytes long.
fn shortener(encoding: &str, unit: &str) -> String {
    format!(
        r#"(component
            (core module $m
                (memory (export "memory") 1)
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
                (func (export "echo") (param $text i32) (param $length i32) (result i32)
                    (memory.copy (local.get $text) (i32.add (local.get $text) {unit}) (i32.const 512))
                    (i32.store (i32.const 0) (local.get $text))
                    (i32.store (i32.const 4) (i32.sub (local.get $length) (i32.const 1)))
                    i32.const 0))
            (core instance $i (instantiate $m))
            (func $echo (param "text" string) (result string)
                (canon lift (core func $i "echo") (memory (core memory $i "memory"))
                    (realloc (core func $i "realloc")) string-encoding={encoding}))
            (instance $text (export "echo" (func $echo)))
            (export "test:wide/text@1.0.0" (instance $text)))"#
    )
}

#[test]
fn strings_are_translated_between_encodings() {
    // The top bit of a length says that the string is in UTF-16.
    let tagged_unit = "(i32.add (i32.const 1) (i32.shr_u (local.get $length) (i32.const 31)))";
    for (encoding, unit) in [("utf16", "(i32.const 2)"), ("latin1+utf16", tagged_unit)] {
        let project = project!(
            r#"
            components.provider.wasm = "wide_provider.wasm"
            components.keeper.wasm = "wide_keeper.wasm"
            components.shortener.wasm = "shortener.wat"

            [components.api]
            wasm = "wide_consumer.wasm"
            listen = "127.0.0.1:0"
            links."test:wide/text" = "shortener"
            "#
        );
        let host = project.write("shortener.wat", shortener(encoding, unit)).start();
        assert_eq!(host.script("api", "echo-text $(char 233) caf $(char 233)"), " caf é", "{encoding}");
        assert_eq!(host.script("api", "echo-text $(char 8364) $(char 128131) ok"), " 💃 ok", "{encoding}");
    }
}

#[test]
fn a_bad_place_for_a_result_is_its_callers_trap() {
    // Its memory has 262,144 bytes, and the result takes 8.
    for (address, why) in [(262_140, "pointer out of bounds"), (2, "pointer not aligned")] {
        let sender = include_str!("../../benches/records/sender.wat");
        let sender = sender.replace("1000) (i32.const 0))", &format!("1000) (i32.const {address}))"));
        let project = project!(
            "admin.control = 'control.sock'\ncomponents.echo.wasm = 'echo.wat'\ncomponents.sender.wasm = 'sender.wat'"
        );
        project.write("echo.wat", include_str!("../../benches/records/echo.wat")).write("sender.wat", sender);
        let host = project.start();
        assert_eq!(project.output(&["ctl", "call", "sender", "send", "1"]).code, 1);
        host.wait_log(&format!("sender: failed: {why} (in send)"));
    }
}
