//! The bodies of the health endpoints and of `/status`, from before there is a system until the exit.

use std::collections::HashMap;
use std::time::SystemTime;

use cotillion_runtime::{Busy, Stats};
use serde_json::{Value, json};

use super::process::Process;

/// So many of a component's longest calls and reservations are listed.
const MOST_BUSY: usize = 64;

pub async fn readiness(process: &Process) -> Value {
    match process.system() {
        Some(system) => json!(system.readiness().await),
        None => json!({
            "ready": false, "state": "starting", "draining": false, "warm": false,
            "inFlightRequests": 0, "checks": [], "waitingFor": process.initial_components,
        }),
    }
}

pub async fn liveness(process: &Process) -> Value {
    let body = match process.system() {
        Some(system) => json!(system.liveness().await),
        None => json!({ "live": true, "state": "starting", "uptimeMs": 0, "checks": [] }),
    };
    with_uptime(body, process)
}

pub fn status(process: &Process) -> Value {
    let Some(host) = process.host() else {
        let loading =
            |name| json!({ "name": name, "state": "loading", "instances": 0, "restarts": 0, "memoryBytes": 0 });
        let components: Value = process.initial_components.iter().map(loading).collect();
        let body = json!({ "name": process.name, "state": "starting", "ready": false, "uptimeMs": 0, "components": components });
        return with_uptime(body, process);
    };
    let stats: HashMap<_, _> = host.stats().into_iter().map(|stats| (stats.name.clone(), stats)).collect();
    let mut body = json!(host.system().status());
    for component in body["components"].as_array_mut().into_iter().flatten() {
        if let Some(stats) = component["name"].as_str().and_then(|name| stats.get(name)) {
            add_stats(component, stats);
            if let Some(next) = host.next_run(&stats.name) {
                component["nextRun"] = humantime::format_rfc3339_millis(next).to_string().into();
            }
            if let Some(set) = host.plugins(&stats.name) {
                component["members"] = set.census().into_iter().map(|(state, count)| (state.as_str(), count)).collect();
            }
        }
    }
    if let Some(failure) = &*process.reload_failure.lock() {
        body["lastReloadFailure"] = json!(failure);
    }
    with_uptime(body, process)
}

fn add_stats(component: &mut Value, stats: &Stats) {
    let time = |time| humantime::format_rfc3339_millis(time).to_string();
    let busy = |it: &Busy| {
        let (elapsed, since) = (it.elapsed.as_millis() as u64, time(SystemTime::now() - it.elapsed));
        let mut busy = json!({ "instance": it.instance, "with": it.with, "since": since, "elapsedMs": elapsed });
        it.caller.iter().for_each(|caller| busy["caller"] = json!(caller));
        busy
    };
    component["memoryBytes"] = stats.memory.into();
    component["cpuMs"] = (stats.cpu.as_micros() as f64 / 1e3).into();
    component["queueDepth"] = stats.queue_depth.into();
    component["busy"] = stats.busy.iter().take(MOST_BUSY).map(busy).collect();
    if let Some((sha256, since)) = &stats.version {
        (component["sha256"], component["since"]) = (json!(sha256), time(*since).into());
    }
}

/// The system's own uptime leaves out the load, and would go back to zero after it.
fn with_uptime(mut body: Value, process: &Process) -> Value {
    body["uptimeMs"] = (process.began.elapsed().as_millis() as u64).into();
    body
}
