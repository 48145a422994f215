//! `limits.*`, and the host memory behind handles. tests/links has `limits.call` and `limits.queue`.

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Outcome, assert_contains, eventually, project};

use crate::plugin::{plugin, raw, refused};
use crate::upstream::Upstream;

const ADMIN: &str = "[admin]\nlisten = '127.0.0.1:0'";

/// Runs a script that must end the instance, and gives the reason.
#[track_caller]
fn death(host: &Host, script: &str) -> String {
    let nth = host.events_like("component_failed plugin").len() + 1;
    assert_eq!(Request::script(host.address("plugin"), script).send().status, 500, "{script}");
    let message = host.wait_nth_event("component_failed plugin", nth).message().to_owned();
    host.wait_nth_event("component_restarted plugin", nth);
    message
}

fn once(script: &str, keys: &str) -> Outcome {
    raw(script, keys).write("folder/file", "").output(&["run", "--once"])
}

#[track_caller]
fn assert_breach(outcome: Outcome, words: &str) {
    assert_eq!(outcome.code, 1, "{}", outcome.stderr);
    let names_both = |line: &str| line.contains("ERROR") && line.contains("plugin") && line.contains(words);
    assert!(outcome.stderr.lines().any(names_both), "{}", outcome.stderr);
}

#[test]
fn memory_over_the_limit_is_refused_and_a_guest_may_carry_on() {
    let host = plugin(&format!("limits.memory = '16MiB'\n{ADMIN}")).start();
    let memory = || host.metric("cotillion_memory");
    host.script("plugin", "allocate 10000000");
    assert!((10_000_000.0..16_777_216.0).contains(&memory()), "{}", memory());
    refused(&host, "allocate 10000000");
    host.wait_log_with(&["plugin", "limits.memory (16.0 MiB)"]);

    assert_contains(death(&host, "allocate"), &["limits.memory (16.0 MiB)"]);
    eventually("the dead instance's memory to be given back", || (memory() < 5_000_000.0).then_some(()));
}

#[test]
fn the_limits_are_on_by_default() {
    let host = plugin("").start();
    refused(&host, "allocate 270000000");
    host.wait_log("limits.memory (256.0 MiB)");
    assert_contains(death(&host, "hoard"), &["limits.handles (10000)"]);
    assert_contains(death(&host, "random 17000000"), &["limits.message (16.0 MiB)"]);
}

/// A command with these definitions in its core module, whose `run` fails if `failure` is not 0.
fn run_core(definitions: &str, failure: &str) -> Outcome {
    let wat = format!(
        r#"(component
            (core module $m {definitions} (func (export "run") (result i32) (i32.ne {failure} (i32.const 0))))
            (core instance $i (instantiate $m))
            (func $run (result (result)) (canon lift (core func $i "run")))
            (instance $command (export "run" (func $run)))
            (export "wasi:cli/run@0.2.0" (instance $command)))"#
    );
    let project = project!("components.plugin = {{ wasm = 'core.wat', limits.memory = '8MiB' }}");
    project.write("core.wat", wat).output(&["run", "--once"])
}

#[test]
fn tables_and_initial_sizes_count_as_memory() {
    let grow = |elements: u32| format!("(table.grow (ref.null func) (i32.const {elements}))");
    assert_eq!(run_core("(memory 64) (table 0 funcref)", &grow(400_000)).code, 0);
    let over = run_core("(memory 64) (table 0 funcref)", &grow(600_000));
    assert_eq!(over.code, 1);
    assert_contains(over.stderr, &["limits.memory (8.0 MiB)"]);
    assert_breach(run_core("(memory 129)", "(i32.const 0)"), "limits.memory (8.0 MiB)");
}

#[test]
fn a_growth_that_fails_is_not_a_way_to_be_repaid() {
    let cheat = "(block (result i32)
        (drop (memory.grow $a (i32.const 100)))
        (drop (memory.grow $a (i32.const -1)))
        (drop (table.grow (ref.null func) (i32.const -1)))
        (i32.ne (memory.grow $a (i32.const 100)) (i32.const -1)))";
    assert_eq!(run_core("(memory $a 0) (table 1 funcref)", cheat).code, 0);
}

#[test]
fn empty_memories_cannot_use_up_the_address_space() {
    assert_eq!(run_core(&"(memory 0)".repeat(64), "(i32.const 0)").code, 0);
    assert_breach(run_core(&"(memory 0)".repeat(65), "(i32.const 0)"), "memory count too high");
}

#[test]
fn webassembly_features_without_limits_of_their_own_are_refused() {
    for (definition, feature) in
        [("(memory 1 1 shared)", "threads"), ("(memory i64 1)", "memory64"), ("(type (struct))", "gc")]
    {
        let outcome = run_core(definition, "(i32.const 0)");
        assert_eq!(outcome.code, 2, "{definition}");
        assert_contains(outcome.stderr, &["core.wat", feature]);
    }
}

#[test]
fn handles_over_the_limit_end_the_instance() {
    let host = plugin("limits.handles = 200\nallow.read.'/gates' = 'gates'").start();
    host.script("plugin", "hoard 80");
    for script in ["hoard 200", "repeat 200 keep-open /gates ."] {
        assert_contains(death(&host, script), &["limits.handles (200)"]);
    }
}

#[test]
fn data_over_the_message_limit_ends_the_instance() {
    let host = plugin("limits.message = '64KiB'").start();
    assert_eq!(host.script("plugin", "random 65536"), "65536");
    assert_contains(death(&host, "random 65537"), &["limits.message (64.0 KiB)"]);
    assert_eq!(once("set-target 1000000", "limits.message = '2MiB'").code, 0);
    assert_breach(once("set-target 3000000", "limits.message = '2MiB'"), "limits.message (2.0 MiB)");
}

#[test]
fn the_host_memory_behind_handles_is_bounded() {
    let keys = "limits.memory = '32MiB'\nallow.read.'/folder' = 'folder'";
    assert_eq!(once("repeat 200 keep-fields 100000; repeat 5000 keep-fields 10", keys).code, 0);
    assert_breach(once("repeat 400 keep-fields 100000", keys), "limits.memory");
    assert_eq!(once("repeat 20 keep-listing", keys).code, 0);
    assert_breach(once("repeat 200 keep-listing", keys), "limits.memory");
}

#[test]
fn a_request_cannot_be_used_to_store_text() {
    assert_contains(once("set-target 16000", "").stderr, &["output: [true, true, true]"]);
    assert_contains(once("set-target 17000", "").stderr, &["output: [false, false, false]"]);
}

#[test]
fn one_component_cannot_take_the_hosts_descriptors() {
    let run = |script: &str| {
        let project = raw(script, "");
        let mut host = project.spawn(project.command_under(&["prlimit", "--nofile=400"], &["run", "--once"]));
        Outcome { code: host.wait_exit(), stdout: host.stdout(), stderr: host.log() }
    };
    assert_eq!(run("repeat 90 keep-socket").code, 0);
    assert_breach(run("repeat 150 keep-socket"), "more than 100 sockets and files");
}

#[test]
fn idle_http_connections_count_as_descriptors() {
    let upstreams: Vec<_> = (0..17).map(|_| Upstream::plain()).collect();
    let project = plugin("allow.http = ['http://127.0.0.1:*']");
    let host = project.spawn(project.command_under(&["prlimit", "--nofile=64"], &["run", "--events", "-"]));
    let fetch = |upstream: &Upstream| host.script("plugin", &format!("try fetch http://{}/", upstream.address));
    for upstream in &upstreams[..16] {
        assert_contains(fetch(upstream), &["200 "]);
    }
    assert_contains(fetch(&upstreams[16]), &["ConnectionLimitReached"]);
    host.wait_log_with(&["plugin", "more than 16 sockets and files"]);
}

#[test]
fn a_death_is_explained_in_the_guests_own_words_with_a_backtrace() {
    let host = plugin("limits.log-rate = 0").start();
    assert_contains(death(&host, "panic out of cheese"), &["panicked at ", "faults.rs", ": out of cheese"]);
    assert_contains(host.wait_event("component_failed")["error"]["backtrace"].as_str().unwrap(), &["faults::run"]);
    assert_contains(death(&host, "recurse"), &["stack overflow"]);
    assert_contains(death(&host, "exit 1"), &["exit(1)"]);
    let trap = death(&host, "warn an earlier remark; trap");
    assert!(trap.contains("unreachable") && !trap.contains("remark"), "{trap}");
}

#[test]
fn a_guests_error_text_is_clipped() {
    let host = plugin("").start();
    assert!((4000..4300).contains(&death(&host, "panic $(bytes 1000000)").len()));
    let host = plugin("config.start = 'error $(bytes 1000000)'").run();
    assert_eq!(host.wait_event("component_start_failed").message(), "x".repeat(4096) + "…");
}
