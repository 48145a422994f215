//! Untyped calls, through `handle.call`.

use cotillion_test_support::{assert_contains, project};

use crate::{die, things};

#[test]
fn each_failure_has_its_own_case() {
    let host = things("limits = { call = '2s', message = '64KiB' }", "").start();
    assert_eq!(host.script("api", "try call db error no"), "error: failed: no");
    assert_contains(host.script("api", "try call db trap"), &["error: crashed: ", "db"]);
    assert_eq!(host.script("api", "try call db sleep"), "error: timed-out");
    assert_eq!(host.script("api", "call-echo db 60000"), "60000");
    assert_eq!(host.script("api", "try call-echo db 70000"), "error: too-large");
    assert_eq!(host.script("api", "try call db bytes 70000"), "error: too-large");
}

#[test]
fn a_component_without_the_export_is_not_callable() {
    let host = project!(
        r#"
        components.plain = {{ wasm = "plain.wasm", config.value = "its value" }}
        components.api = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0" }}
        "#
    )
    .start();
    assert_eq!(host.script("api", "value plain; try call plain say hello"), "its value\nerror: not-callable");
}

#[test]
fn a_caller_that_dies_in_the_middle_of_a_call_leaves_the_callee_alive_with_its_state() {
    for call in ["call db", "link"] {
        let mut host = things("", "limits.call = '1s'").start();
        die(&host, "api", &format!("try ({call} (count calls; gate slow; count calls)); trap"));
        host.project().open_gate("slow");
        assert_eq!(host.script("other", "link count calls"), "3", "{call}");
        assert_eq!(host.stop(), 0);
        assert_eq!(host.names("component_failed"), ["api"], "{call}");
    }
}
