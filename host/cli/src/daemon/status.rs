//! The bodies of the health endpoints and of `/status`, from before there is a system until the exit.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::process::Process;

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
        let body = json!({ "name": process.name, "state": "starting", "uptimeMs": 0, "components": components });
        return with_uptime(body, process);
    };
    let memory: HashMap<_, _> = host.stats().into_iter().map(|stats| (stats.name, stats.memory)).collect();
    let mut body = json!(host.system().status());
    for component in body["components"].as_array_mut().into_iter().flatten() {
        let bytes = component["name"].as_str().and_then(|name| memory.get(name));
        component["memoryBytes"] = bytes.copied().unwrap_or_default().into();
    }
    with_uptime(body, process)
}

/// The system's own uptime leaves out the load, and would go back to zero after it.
fn with_uptime(mut body: Value, process: &Process) -> Value {
    body["uptimeMs"] = (process.began.elapsed().as_millis() as u64).into();
    body
}
