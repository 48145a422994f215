use cotillion_test_support::project;

const API: &str = "[components.api]\nwasm = 'build/api.wasm'\nlisten = '127.0.0.1:0'\nconfig.key.file = 'key'\n";

#[test]
fn a_change_to_the_manifest_a_secret_or_a_component_reloads() {
    let project = project!("{API}");
    project.copy_guest("scripted", "build/api.wasm").write("key", "one\n");
    let mut host = project.run_with(&["--watch"]);
    host.wait_event("system_ready");

    project.write("key", "two\n");
    host.wait_event("component_reloaded api");
    assert_eq!(host.script("api", "config key"), "two");

    // A file that the new manifest names is watched even though it is not there yet.
    project.manifest(&format!("{API}[components.extra]\nwasm = 'build/extra.wasm'"));
    host.wait_event("component_reload_failed");
    project.copy_guest("plain", "build/extra.wasm");
    host.wait_event("component_start_succeeded extra");

    std::fs::remove_dir_all(project.path("build")).unwrap();
    host.wait_nth_event("component_reload_failed", 2);
    assert_eq!(host.script("api", "config key"), "two");
    project.copy_guest("plain", "build/extra.wasm").copy_guest("stock_http", "build/api.wasm");
    host.wait_nth_event("component_reloaded api", 2);
    assert_eq!([(); 2].map(|()| host.script("api", "count n")), ["1", "1"], "each request has a fresh instance");
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_manifest_that_was_emptied_removes_nothing() {
    let project = project!("{API}");
    project.copy_guest("scripted", "build/api.wasm").write("key", "one");
    let host = project.run_with(&["--watch"]);
    host.wait_event("system_ready");
    project.manifest("");
    assert!(host.wait_event("component_reload_failed").message().contains("no components"));
    assert_eq!(host.script("api", "config key"), "one");
    assert!(project.output(&["check"]).stderr.contains("WARN  host: the manifest has no components"));
}
