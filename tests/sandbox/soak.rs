//! Load while guests go wrong and an operator interferes, both at random.
//! `scripts/soak` runs it for longer, and docs/soak.md says what it checks.

use std::time::{Duration, Instant};

use cotillion_test_support::{Host, Load, Signal, Usage, eventually, project};

const ROUNDS: u32 = 10;
/// The requests in which pools, buffers and the allocator reach their size, however slow the machine is.
const WARM_UP: u64 = 3000;
/// How many rounds at each end are compared.
const COMPARED: usize = 3;
/// The plugins' leaks come and go within this.
const SLACK_KIB: u64 = 16 * 1024;

/// Goes wrong about one time in twenty, most often with a file open.
const RISK: &str = "chance 4 (keep-open /gates file; chance 25 exit 1; chance 33 recurse; chance 50 hoard; trap); \
    chance 1 (chance 30 allocate; chance 10 sleep; chance 10 spin)";

/// What a plugin does to its callers.
const ABUSE: &str = "chance 2 sleep; chance 2 spin; chance 2 flood; chance 20 (set $(count leak) $(bytes 100000))";

const HEALTHY: [&str; 3] = ["healthy", "plain_caller", "async_caller"];
const OTHERS: [&str; 5] = ["plain_plugin", "async_plugin", "db", "api", "stock"];

/// A reload with other `versions` changes the components at those places in the two lists.
fn manifest(versions: [u32; 8]) -> String {
    let listen = "listen = '127.0.0.1:0'";
    let risky = "allow.read.'/gates' = 'gates'\nlimits = { call = '250ms', memory = '8MiB', handles = 200 }";
    let plugin = "critical = false\nrecycle.memory = '4MiB'\nlimits = { call = '250ms', memory = '8MiB', log-rate = '4KiB', cpu = '20%' }";
    let tables = [
        ("healthy", "scripted", format!("{listen}\nreload = 'stop-first'")),
        ("plain_caller", "scripted", format!("{listen}\ninstances = 2\nrecycle.calls = 500")),
        ("async_caller", "async_scripted", listen.to_owned()),
        ("plain_plugin", "scripted", format!("{plugin}\ninstances = 2")),
        ("async_plugin", "async_scripted", plugin.to_owned()),
        ("db", "scripted", format!("{risky}\ninstances = 2\ncritical = false")),
        ("api", "linked", format!("{risky}\n{listen}\ninstances = 2\nuses = ['db']\ncritical = false")),
        ("stock", "stock_http", format!("{risky}\n{listen}")),
    ];
    let table = |((name, guest, keys), version)| {
        format!("[components.{name}]\nwasm = '{guest}.wasm'\nconfig.version = {version}\n{keys}\n")
    };
    let tables: String = tables.into_iter().zip(versions).map(table).collect();
    format!(
        "system.order = ['plain_plugin', 'async_plugin', 'healthy', 'plain_caller', 'async_caller', 'db', 'api', 'stock', 'worker']
        admin.control = 'control.sock'
        shutdown.force-on = ['SIGUSR2']
        {tables}
        [components.worker]
        wasm = 'scripted.wasm'
        critical = false
        restart = {{ backoff = '5ms', max-backoff = '20ms' }}
        config.work = 'chance 2 trap; chance 2 (error lost); say 5'"
    )
}

#[derive(Default)]
struct Totals {
    requests: u64,
    failures: u64,
    operations: u64,
    versions: [u32; 8],
}

/// Reloads, restarts or signals. Any of them may fail for a guest that is going wrong just then.
fn interfere(host: &Host, random: &mut fastrand::Rng, totals: &mut Totals) {
    let (project, place) = (host.project(), random.usize(..8));
    totals.operations += 1;
    totals.versions[place] += 1;
    match random.u8(..7) {
        0..2 => drop(project.manifest(&manifest(totals.versions)).output(&["ctl", "reload"])),
        2..4 => drop(project.output(&["ctl", "restart", [&HEALTHY[..], &OTHERS].concat()[place]])),
        4..6 => {
            project.manifest(&manifest(totals.versions));
            host.signal(Signal::HUP);
        }
        _ => host.signal(Signal::USR2),
    }
    std::thread::sleep(Duration::from_millis(random.u64(..500)));
}

/// Runs the load for a while. A guest that goes wrong may fail a request, but every request gets a whole response.
fn round(host: &Host, length: Duration, random: &mut fastrand::Rng, totals: &mut Totals) {
    let load = |name, script: &str, clients| (name, Load::begin(host.address(name), script, clients));
    let caller =
        format!("quiet (try (call plain_plugin ({ABUSE}))); quiet (try (call async_plugin ({ABUSE}))); say well");
    let loads = [
        load("api", &format!("reserve a (chance 1 trap); try (use a ({RISK})); {RISK}; close a"), 2),
        load("stock", RISK, 1),
        load("plain_caller", &caller, 2),
        load("async_caller", &caller, 2),
        load("healthy", "say well", 1),
    ];
    let end = Instant::now() + length;
    while Instant::now() < end {
        interfere(host, random, totals);
    }
    for (name, load) in loads {
        load.wait_for(10);
        for (answer, count) in load.end() {
            assert!(!answer.starts_with("no response"), "{name}, {count} times: {answer}");
            assert!(!HEALTHY.contains(&name) || answer == "200 well", "{name}, {count} times: {answer}");
            totals.requests += count;
            totals.failures += if answer.starts_with("200") && !answer.contains("error") { 0 } else { count };
        }
    }
}

#[test]
fn no_healthy_request_fails_and_memory_and_descriptors_stay_flat() {
    let seconds = std::env::var("SOAK_SECONDS").map_or(8, |text| text.parse().expect("SOAK_SECONDS is a number"));
    let mut host = project!("{}", manifest([0; 8])).write("gates/file", "").start();
    let (idle, mut random) = (host.usage().descriptors, fastrand::Rng::with_seed(seconds));
    let (mut totals, mut samples) = (Totals::default(), Vec::<Usage>::new());
    while totals.requests < WARM_UP {
        round(&host, Duration::from_secs(1), &mut random, &mut totals);
    }

    println!(
        "\n| Round | Requests | Failed | Crashes | Operations | Resident MiB | Descriptors |\n|--:|--:|--:|--:|--:|--:|--:|"
    );
    for number in 1..=ROUNDS {
        round(&host, Duration::from_secs(seconds) / ROUNDS, &mut random, &mut totals);
        let usage = eventually("descriptors to close", || Some(host.usage()).filter(|it| it.descriptors <= idle));
        let (Totals { requests, failures, operations, .. }, crashes) =
            (&totals, host.events_like("component_failed").len());
        let resident = usage.resident_kib as f64 / 1024.0;
        println!(
            "| {number} | {requests} | {failures} | {crashes} | {operations} | {resident:.1} | {} |",
            usage.descriptors
        );
        samples.push(usage);
    }

    let resident: Vec<_> = samples.iter().map(|usage| usage.resident_kib).collect();
    let warm = resident[..COMPARED].iter().max().unwrap();
    let last = resident[resident.len() - COMPARED..].iter().min().unwrap();
    assert!(*last < warm + SLACK_KIB, "resident KiB grew: {resident:?}");
    assert!(totals.failures > 0 && totals.failures < totals.requests / 2, "most succeed, and some do not");
    assert_eq!(host.stop(), 0);
    assert!(!host.names("component_failed").iter().any(|name| HEALTHY.contains(&name.as_str())));
}
