//! Load while guests crash at random. `scripts/soak` runs it for longer, and docs/soak.md explains its table.

use std::time::Duration;

use cotillion_test_support::{Host, Load, Usage, eventually, project};

const ROUNDS: u32 = 10;
/// The rounds in which pools, buffers and the allocator reach their size.
const WARM_UP: usize = 3;
const SLACK_KIB: u64 = 8 * 1024;

/// Goes wrong about one time in twenty, most often with a file open.
const RISK: &str = "chance 4 (keep-open /gates file; chance 25 exit 1; chance 33 recurse; chance 50 hoard; trap); \
    chance 1 (chance 30 allocate; chance 10 sleep; chance 10 spin)";

fn start() -> Host {
    let limits = r#"limits = { call = "250ms", memory = "8MiB", handles = 200 }"#;
    let project = project!(
        r#"
        [components.healthy]
        wasm = "scripted.wasm"
        listen = "127.0.0.1:0"

        [components.db]
        wasm = "scripted.wasm"
        instances = 2
        allow.read."/gates" = "gates"
        {limits}

        [components.api]
        wasm = "linked.wasm"
        listen = "127.0.0.1:0"
        instances = 2
        uses = ["db"]
        allow.read."/gates" = "gates"
        {limits}

        [components.stock]
        wasm = "stock_http.wasm"
        listen = "127.0.0.1:0"
        allow.read."/gates" = "gates"
        {limits}

        [components.worker]
        wasm = "scripted.wasm"
        restart = {{ backoff = "5ms", max-backoff = "20ms" }}
        config.work = "if $(call healthy get over) yes (log at rest) (chance 2 trap; chance 2 (error lost); say 5)"
        "#
    );
    project.write("gates/file", "").start()
}

#[derive(Default)]
struct Totals {
    requests: u64,
    failures: u64,
}

/// Runs the load for a while. A crashing guest may fail a request, but every request gets a whole response.
fn round(host: &Host, length: Duration, totals: &mut Totals) {
    let load = |name, script: &str, clients| Load::begin(host.address(name), script, clients);
    let healthy = load("healthy", "say well", 1);
    let linked = load("api", &format!("reserve a (chance 1 trap); try (use a ({RISK})); {RISK}; close a"), 2);
    let fresh = load("stock", RISK, 1);
    std::thread::sleep(length);
    for (is_healthy, load) in [(false, linked), (false, fresh), (true, healthy)] {
        load.wait_for(10);
        for (answer, count) in load.end() {
            assert!(!answer.starts_with("no response"), "{count} times: {answer}");
            assert!(!is_healthy || answer == "200 well", "the healthy component, {count} times: {answer}");
            totals.requests += count;
            totals.failures += if answer.starts_with("200") && !answer.contains("error") { 0 } else { count };
        }
    }
}

#[test]
fn memory_and_descriptors_stay_flat_while_guests_crash_under_load() {
    let seconds = std::env::var("SOAK_SECONDS").map_or(8, |text| text.parse().expect("SOAK_SECONDS is a number"));
    let mut host = start();
    let idle = host.usage().descriptors;
    let (mut totals, mut samples) = (Totals::default(), Vec::<Usage>::new());

    println!("\n| Round | Requests | Failed | Crashes | Resident MiB | Descriptors |\n|--:|--:|--:|--:|--:|--:|");
    for number in 1..=ROUNDS {
        round(&host, Duration::from_secs(seconds) / ROUNDS, &mut totals);
        let usage = eventually("descriptors to close", || Some(host.usage()).filter(|it| it.descriptors <= idle));
        let (Totals { requests, failures }, crashes) = (&totals, host.events_like("component_failed").len());
        let resident = usage.resident_kib as f64 / 1024.0;
        println!("| {number} | {requests} | {failures} | {crashes} | {resident:.1} | {} |", usage.descriptors);
        samples.push(usage);
    }

    let resident: Vec<_> = samples.iter().map(|usage| usage.resident_kib).collect();
    let warm = resident[..WARM_UP].iter().max().unwrap();
    let last = resident[resident.len() - WARM_UP..].iter().min().unwrap();
    assert!(*last < warm + SLACK_KIB, "resident KiB grew: {resident:?}");
    assert!(totals.failures > 0 && totals.failures < totals.requests / 2, "most succeed, and some do not");
    // A crash in the last unit of work would fail the stop.
    host.script("healthy", "set over yes");
    host.wait_log("at rest");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.events_like("component_failed healthy"), []);
}
