//! The pod: its probes, limits, secrets and volumes.

use std::collections::{BTreeSet, HashSet};
use std::net::SocketAddr;
use std::path::Path;

use cotillion_runtime::manifest::Manifest;
use serde_json::{Value, json};

use super::memory::Memory;
use crate::commands::deploy::{addresses, data_folders, grace_seconds, has_privileged_port, label, plain_variables};
use crate::load::DEFAULT_FILE;

/// Where the Dockerfile puts the manifest's folder, and whom it runs as.
pub const APP: &str = "/app";
const USER: u32 = 65532;

/// `source` is the volume that holds the manifest.
pub fn spec(manifest: &Manifest, name: &str, image: &str, source: Value, memory: &Memory) -> Value {
    let admin = manifest.admin.listen.map(|address| ("admin".to_owned(), address.port()));
    let port = |(name, port)| json!({ "name": name, "containerPort": port });
    let ports: Vec<_> = component_ports(manifest).into_iter().chain(admin).map(port).collect();
    // A check has 2 s by default. The host is live while it compiles and starts, so the startup probe need not be long.
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": { "path": path, "port": "admin" },
            "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures,
        })
    };
    let [request, limit] = [memory.request_mib, memory.limit_mib].map(|mib| format!("{mib}Mi"));
    let (volumes, mounts) = volumes(manifest, name, source);

    let mut security = json!({
        "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
        "seccompProfile": { "type": "RuntimeDefault" },
    });
    if has_privileged_port(manifest) {
        security["sysctls"] = json!([{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "0" }]);
    }
    json!({
        "terminationGracePeriodSeconds": grace_seconds(manifest),
        "automountServiceAccountToken": false,
        // These would set variables such as REDIS_PORT, which a manifest may name.
        "enableServiceLinks": false,
        "securityContext": security,
        "containers": [{
            "name": "host",
            "image": image,
            "args": ["run", format!("{APP}/{DEFAULT_FILE}"), "--log-format", "json"],
            "ports": ports,
            "env": environment(manifest, name),
            "startupProbe": probe("/health/live", 1, 60),
            "readinessProbe": probe("/health/ready", 2, 2),
            "livenessProbe": probe("/health/live", 10, 3),
            "resources": { "requests": { "memory": request }, "limits": { "memory": limit } },
            "securityContext": {
                "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] },
            },
            "volumeMounts": mounts,
        }],
        "volumes": volumes,
    })
}

/// Each listener's port, named after it where Kubernetes allows.
pub fn component_ports(manifest: &Manifest) -> Vec<(String, u16)> {
    let mut taken = HashSet::from(["admin".to_owned()]);
    let port = |(name, address): (&String, SocketAddr)| {
        let name = label(name).filter(|name| name.len() <= 15 && taken.insert(name.clone()));
        // No label begins with a digit, so this name is free.
        (name.unwrap_or_else(|| format!("{}-http", address.port())), address.port())
    };
    addresses(manifest).map(port).collect()
}

fn environment(manifest: &Manifest, secret: &str) -> Vec<Value> {
    // Kubernetes would expand `$(NAME)`.
    let plain =
        plain_variables(manifest).map(|(name, value)| json!({ "name": name, "value": value.replace('$', "$$") }));
    let secrets = manifest.inputs.secret_variables.iter().map(|name| {
        let optional = !manifest.inputs.required_variables.contains(name);
        json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": secret, "key": name, "optional": optional } } })
    });
    plain.chain(secrets).collect()
}

fn volumes(manifest: &Manifest, name: &str, source: Value) -> (Vec<Value>, Vec<Value>) {
    let file = |volume, path: String, key: &str| json!({ "name": volume, "mountPath": path, "subPath": key, "readOnly": true });
    let mut volumes = vec![source];
    let mut mounts = vec![file("manifest", format!("{APP}/{DEFAULT_FILE}"), DEFAULT_FILE)];
    let granted: BTreeSet<_> = data_folders(manifest).map(|folder| in_pod(manifest, folder)).collect();
    if !granted.is_empty() {
        volumes.push(json!({ "name": "data", "persistentVolumeClaim": { "claimName": name } }));
        // Each folder's place in the volume is its own path, so that it keeps its data when others come and go.
        mounts.extend(granted.iter().map(|path| json!({ "name": "data", "mountPath": path, "subPath": path[1..] })));
    }
    if let Some(folder) = manifest.admin.control.as_deref().and_then(Path::parent) {
        volumes.push(json!({ "name": "control", "emptyDir": {} }));
        mounts.push(json!({ "name": "control", "mountPath": in_pod(manifest, folder) }));
    }
    if !manifest.inputs.files.is_empty() {
        volumes.push(json!({ "name": "secrets", "secret": { "secretName": name, "defaultMode": 0o440 } }));
        mounts.extend(secret_files(manifest).map(|(path, key)| file("secrets", in_pod(manifest, path), &key)));
    }
    (volumes, mounts)
}

fn in_pod(manifest: &Manifest, path: &Path) -> String {
    Path::new(APP).join(path.strip_prefix(&manifest.folder).unwrap_or(path)).display().to_string()
}

/// Each secret file, and its key in the Secret: its own name, unless that is taken.
fn secret_files(manifest: &Manifest) -> impl Iterator<Item = (&Path, String)> {
    let mut taken: HashSet<_> = manifest.inputs.secret_variables.iter().cloned().collect();
    manifest.inputs.files.iter().map(move |path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut key = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_").replace("..", "_");
        while !taken.insert(key.clone()) {
            key.push('_');
        }
        (path.as_path(), key)
    })
}

/// The keys that the Secret is read for.
pub fn secret_keys(manifest: &Manifest) -> Vec<String> {
    manifest.inputs.secret_variables.iter().cloned().chain(secret_files(manifest).map(|(_, key)| key)).collect()
}
