//! No file can abort the host or hold up its reloads, and no component can take more than the process has.

use cotillion_test_support::{Host, Signal, assert_contains, eventually, project};

use crate::{ADMIN, component, ctl, system};

/// A library of one function, which has so many loops.
fn long_function(loops: usize) -> Vec<u8> {
    let body = "loop local.get 0 br_if 0 end ".repeat(loops);
    library(&format!(r#"(core module $m (func (export "f") (local i32) {body}))"#), "")
}

fn library(module: &str, instances: &str) -> Vec<u8> {
    let text = format!(
        r#"(component {module} {instances}
            (core instance $i (instantiate $m))
            (func $f (canon lift (core func $i "f")))
            (instance $e (export "f" (func $f)))
            (export "test:long/function" (instance $e)))"#
    );
    wat::parse_str(text).unwrap()
}

/// `api` runs the file `api.wasm`, which is good at first.
fn serving(top: &str, keys: &str) -> Host {
    let project = system(&[top.to_owned(), component("api", "api", keys)]);
    let host = project.copy_guest("scripted", "api.wasm").start();
    host.script("api", "set age old");
    host
}

fn children(host: &Host) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", host.pid())).unwrap().flatten();
    let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

#[test]
fn a_component_that_needs_too_much_memory_or_time_to_compile_is_refused_and_the_old_version_serves() {
    // This fills the cache, so that the limits meet only the long function.
    drop(serving("", ""));
    for (top, keys, limit) in [
        ("engine.compile-memory = '128MiB'\n", "", "`engine.compile-memory`"),
        ("", "limits.compile = '300ms'", "`limits.compile`"),
    ] {
        let host = serving(top, keys);
        let outcome = host.project().write("api.wasm", long_function(200_000)).output(&["ctl", "reload"]);
        assert_eq!(outcome.code, 1);
        assert_contains(outcome.stderr, &["api.wasm", limit]);
        assert_eq!(host.script("api", "get age"), "old");
        eventually("the compiler to end", || children(&host).is_empty().then_some(()));
    }
}

#[test]
fn a_newer_reload_takes_the_place_of_one_that_is_compiling() {
    let host = serving("", "");
    let project = host.project().write("api.wasm", long_function(200_000));
    let mut older = project.spawn(project.command(&["ctl", "reload"]));
    eventually("the compiler to begin", || children(&host).pop());
    project
        .copy_guest("scripted", "api.wasm")
        .manifest(&[ADMIN, &component("api", "api", "config.version = 2")].concat());
    assert_eq!(ctl(&host, &["reload"]), "reloaded api\n");
    assert_eq!(older.wait_exit(), 1);
    assert_contains(older.log(), &["A newer reload"]);
    eventually("the compiler to end", || children(&host).is_empty().then_some(()));
}

#[test]
fn the_compiler_ends_with_its_host_and_holds_up_no_exit() {
    for signal in [Signal::TERM, Signal::KILL] {
        let host = serving("", "");
        host.project().write("api.wasm", long_function(200_000));
        host.signal(Signal::HUP);
        let child = eventually("the compiler to begin", || children(&host).pop());
        host.signal(signal);
        let is_running =
            || std::fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
        eventually("the compiler to end", || (!is_running()).then_some(()));
    }
}

#[test]
fn limits_memory_counts_the_globals_and_segments_of_every_core_instance() {
    let globals = "(global (mut i64) (i64.const 0))".repeat(2000);
    for part in [globals, format!("(elem func {})", "0 ".repeat(2000))] {
        let module = format!(r#"(core module $m (func (export "f")) {part})"#);
        let project = project!("components.a = {{ wasm = 'a.wasm', limits.memory = '4MiB' }}");
        assert_eq!(project.write("a.wasm", library(&module, "")).output(&["run", "--once"]).code, 0);
        let outcome = project
            .write("a.wasm", library(&module, &"(core instance (instantiate $m))".repeat(300)))
            .output(&["run", "--once"]);
        assert_eq!(outcome.code, 1);
        assert_contains(outcome.stderr, &["globals, segments", "limits.memory (4.0 MiB)"]);
    }
}

#[test]
fn the_error_names_the_limit_of_the_process_that_was_reached() {
    let grow = "components.a = { wasm = 'scripted.wasm', limits.memory = '4GiB', config.start = 'allocate' }";
    let many = "components.a = { wasm = 'scripted.wasm', instances = 8 }";
    for (limit, manifest, name) in [
        ("--data=1500000000", grow, "data limit (`ulimit -d`"),
        ("--as=20000000000", many, "address space (`ulimit -v`"),
    ] {
        let project = project!("{manifest}");
        assert_eq!(project.output(&["compile"]).code, 0);
        let mut host = project.spawn(project.command_under(&["prlimit", limit], &["run", "--once"]));
        assert_eq!(host.wait_exit(), 1);
        assert_contains(host.log(), &[name]);
    }
}

#[test]
fn ten_thousand_instances_start_or_the_error_names_the_limit_on_mappings() {
    let pools: String =
        (0..4).map(|nth| format!("components.c{nth} = {{ wasm = 'plain.wasm', instances = 2500 }}\n")).collect();
    let outcome = project!("{pools}").output(&["run", "--once"]);
    assert!(outcome.code == 0 || outcome.code == 1 && outcome.stderr.contains("vm.max_map_count"), "{outcome:?}");
}

#[test]
fn thousands_of_imports_that_are_each_ambiguous_are_refused() {
    let tables = |name: &str, guest: &str| {
        (0..5000).map(|nth| format!("components.{name}{nth}.wasm = '{guest}.wasm'\n")).collect::<String>()
    };
    let outcome = project!("{}{}", tables("p", "scripted"), tables("c", "linked")).output(&["check"]);
    assert_eq!(outcome.code, 2);
    assert_contains(outcome.stderr, &["more than one component exports: p0, p1", "and 4980 more"]);
}
