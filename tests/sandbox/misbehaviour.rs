//! Things that guests do, and that have hung, crashed or misled other hosts.

use std::io::Read;
use std::net::TcpListener;
use std::thread::available_parallelism;

use cotillion_test_support::http::Request;
use cotillion_test_support::{PATIENCE, Value, assert_contains, eventually, project};

#[test]
fn a_guest_that_sleeps_or_reads_a_silent_socket_is_killed_and_its_peer_sees_the_close() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let host = project!(
        r#"
        [components.client]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        allow.connect = ["{address}"]
        limits.call = "1s"
        "#
    )
    .start();
    for (nth, wait) in [(1, "sleep"), (2, "read-line")] {
        let request = Request::script(host.address("client"), &format!("connect {address}; {wait}")).begin();
        let (mut peer, _) = server.accept().unwrap();
        peer.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(peer.read(&mut [0]).unwrap(), 0, "{wait}");
        assert!(request.wait().status >= 500, "{wait}");
        assert_contains(host.wait_nth_event("component_failed client", nth).message(), &["limits.call", "1s"]);
    }
}

#[test]
fn with_more_spinners_than_cores_timers_probes_neighbours_and_the_shutdown_go_on() {
    let spinners = available_parallelism().unwrap().get() * 4;
    let mut host = project!(
        r#"
        admin.listen = "127.0.0.1:0"

        [components.neighbour]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"
        config.start = "register readiness awake (say yes) timeout 60000"

        [components.spinner]
        wasm = "scripted.wasm"
        instances = {spinners}
        timeouts.stop = "200ms"
        config.work = "log spinning; spin"
        "#
    )
    .start();
    host.wait_nth_log("spinning", spinners);
    for _ in 0..10 {
        assert_eq!(host.script("neighbour", "sleep 5; say awake"), "awake");
        assert_eq!(host.get("admin", "/health/ready").json()["checks"][0]["detail"], "yes");
    }
    assert_eq!(host.stop(), 1);
    assert_eq!(host.wait_event("component_stop_failed spinner")["error"]["kind"], "timeout");
    assert_eq!(host.names("component_stop_succeeded"), ["neighbour"]);
}

#[test]
fn a_provider_that_traps_is_the_one_blamed_and_the_handles_to_it_work_again() {
    let mut host = project!(
        r#"
        components.db.wasm = "scripted.wasm"
        components.caller = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0", config.start = "call db count calls" }}
        components.holder = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0", config.start = "call db count calls" }}
        "#
    )
    .start();
    assert_contains(host.script("caller", "try call db trap"), &["error: crashed: ", "db"]);
    assert_eq!(host.script("holder", "call db count calls"), "1");
    assert_eq!(host.script("caller", "call db count calls"), "2");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.names("component_failed"), ["db"]);
}

#[test]
fn exit_0_is_success_in_a_command_or_a_stop_and_a_failure_in_a_handler() {
    let mut host = project!(
        r#"
        components.job = {{ wasm = "command.wasm", args = ["exit 0"] }}
        components.api = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0", config.stop = "exit 0" }}
        components.stock = {{ wasm = "stock_http.wasm", listen = "127.0.0.1:0" }}
        "#
    )
    .start();
    for name in ["api", "stock"] {
        assert_eq!(Request::script(host.address(name), "exit 0").send().status, 500, "{name}");
        assert_eq!(host.script(name, "say alive"), "alive");
    }
    assert_contains(host.wait_event("component_failed api").message(), &["exit"]);
    assert_eq!(host.stop(), 0);
    host.wait_event("component_start_succeeded job");
    host.wait_event("component_stop_succeeded api");
}

/// A command that grows each of two memories by 10 MiB, and fails if either growth is refused.
const TWO_MEMORIES: &str = r#"(component
    (core module $m
        (memory $a 0)
        (memory $b 0)
        (func (export "run") (result i32)
            (i32.ne (i32.or (memory.grow $a (i32.const 160)) (memory.grow $b (i32.const 160))) (i32.const 0))))
    (core instance $i (instantiate $m))
    (func $run (result (result)) (canon lift (core func $i "run")))
    (instance $command (export "run" (func $run)))
    (export "wasi:cli/run@0.2.0" (instance $command)))"#;

#[test]
fn two_memories_share_one_limit() {
    let run = |limit: &str| {
        let project = project!("components.twins = {{ wasm = 'twins.wat', limits.memory = '{limit}' }}");
        project.write("twins.wat", TWO_MEMORIES).output(&["run", "--once"])
    };
    assert_eq!(run("21MiB").code, 0);
    let refused = run("16MiB");
    assert_eq!(refused.code, 1);
    let names_both = |line: &str| line.contains("twins") && line.contains("limits.memory");
    assert!(refused.stderr.lines().any(names_both), "{}", refused.stderr);
}

#[test]
fn output_that_nobody_reads_is_dropped_and_counted_and_holds_nothing_up() {
    let project = project!(
        r#"
        admin.listen = "127.0.0.1:0"
        components.loud = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0", limits.log-rate = "1GiB" }}
        "#
    );
    let into_a_full_pipe = ["sh", "-c", r#"mkfifo log && exec "$@" 2<>log"#, "sh"];
    let mut host = project.spawn(project.command_under(&into_a_full_pipe, &["run", "--events", "-"]));
    host.wait_event("system_ready");
    host.script("loud", "flood 20000000");
    let before = host.usage();

    host.script("loud", "flood 40000000");
    let after = host.usage();
    assert!(after.resident_kib < before.resident_kib + 16 * 1024, "{before:?} became {after:?}");
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    eventually("dropped lines to be counted", || {
        (host.metric("cotillion_dropped_log_lines") >= 40_000.0).then_some(())
    });
    assert_eq!(host.stop(), 0);
}

#[test]
fn fragments_from_two_guests_become_whole_lines_and_the_last_survives_a_trap() {
    let mut host = project!(
        r#"
        components.left = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0" }}
        components.right = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0" }}
        "#
    )
    .run_with(&["--log-format", "json"]);
    host.wait_event("system_ready");
    for (name, script) in [("left", "print a"), ("right", r#"print "x"#), ("left", "print b"), ("right", r"log y\")] {
        host.script(name, script);
    }
    Request::script(host.address("left"), "log c; print last; print words; trap").send();
    assert_eq!(host.stop(), 0);

    let lines: Vec<Value> = host.log().lines().map(|line| line.parse().expect(line)).collect();
    let printed = |name: &str| -> Vec<_> {
        let own = lines.iter().filter(|line| line["component"] == name && line["stream"] == "stdout");
        own.map(|line| line["message"].as_str().unwrap()).collect()
    };
    assert_eq!(printed("left"), ["abc", "lastwords"]);
    assert_eq!(printed("right"), [r#""xy\"#]);
}
