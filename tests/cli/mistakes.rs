//! A newcomer's mistakes are named.

use cotillion_test_support::{assert_contains, project};

#[test]
fn check_names_what_cannot_work_as_meant() {
    for (keys, code, message) in [
        ("", 0, "api is an HTTP handler, but has no `listen`"),
        ("limits.call = 2", 0, "is 2 milliseconds, since it has no unit"),
        ("timeouts = 30", 0, "write \"30s\" for seconds"),
        ("limits.memory = '512KiB'", 2, "of memory, over its `limits.memory` of 512.0 KiB"),
        ("limits.memory = '512KiB'\ncritical = false", 0, "over its `limits.memory`"),
    ] {
        let outcome = project!("[components.api]\nwasm = 'scripted.wasm'\n{keys}").output(&["check"]);
        assert_eq!(outcome.code, code, "{keys}");
        assert_contains(outcome.stderr, &[message]);
    }
}

#[test]
fn a_misspelt_config_key_is_reported() {
    for guest in ["scripted", "async_scripted"] {
        let project = project!(
            "[components.api]\nwasm = '{guest}.wasm'\nlisten = '127.0.0.1:0'\n\
             config = {{ start = 'try (config greeting); try (config db1); config db2', greting = 'hi', db2 = 'x', Retry_Count = 3 }}"
        );
        let host = project.start();
        host.wait_log("has not read `config.greting`, but asked for `greeting`");
        host.script("api", "try (config retry-count)");
        host.wait_log("`config.Retry_Count`, but asked for `retry-count`");
        assert!(!host.log().contains("db1"), "{}", host.log());
    }
}
