//! `deploy kubernetes`: the objects that run an image built by the Dockerfile.

mod cron;
mod memory;
mod pod;
mod validate;

use std::path::PathBuf;

use bytesize::ByteSize;
use cotillion_runtime::manifest::{Diagnostic, Manifest, Reload};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tracing::Level;

use super::{data_folders, system_label};
use crate::load::{self, CacheArgs, DEFAULT_FILE};
use crate::output::log::Log;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    /// An image with the host, and the manifest's folder at /app [default: NAME:latest]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// How many pods [default: 2, or 1 with a key-value file or reload = "stop-first"]
    #[arg(long, value_name = "N")]
    replicas: Option<u16>,
    /// The size of the volume for plugin sets, key-value files and `allow.write` folders
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    storage: ByteSize,
    #[command(flatten)]
    cache: CacheArgs,
}

pub async fn render(manifest: &Manifest, args: &Args, log: &Log) -> anyhow::Result<String> {
    let name = system_label(manifest)?;
    if let Some(errors) = Diagnostic::merge(validate::errors(manifest)) {
        return Err(errors.into());
    }
    if let Some(warnings) = Diagnostic::merge(validate::warnings(manifest)) {
        log.diagnostic(Level::WARN, &warnings);
    }

    let labels = json!({ "app.kubernetes.io/name": name });
    let object = |version: &str, kind: &str, key: &str, body: Value| json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name, "labels": labels }, key: body });
    let store = manifest.components.values().find(|it| it.settings.store_file().is_some());
    if let Some(store) = store.filter(|_| args.replicas > Some(1)) {
        let error = manifest.diagnostic(&store.name, "wasm", "pods on two machines cannot share this store's file");
        return Err(error.help("run one replica, or keep the buckets in `builtin:redis`").into());
    }
    let runs_alone = store.is_some() || manifest.components.values().any(|it| it.settings.reload == Reload::StopFirst);
    let strategy = match runs_alone {
        true => json!({ "type": "Recreate" }),
        false => json!({ "type": "RollingUpdate", "rollingUpdate": { "maxUnavailable": 0, "maxSurge": 1 } }),
    };
    let image = args.image.clone().unwrap_or_else(|| format!("{name}:latest"));
    // A changed manifest changes the template, and so replaces the pods.
    let annotations = json!({ "checksum/system.toml": format!("{:x}", Sha256::digest(manifest.text())) });
    let replicas = args.replicas.unwrap_or(if runs_alone { 1 } else { 2 });
    let memory = memory::of(manifest, &load::loader(&args.cache, log).on_progress(|_| ())).await;
    let is_secret = manifest.components.values().any(|it| validate::written_secrets(it).next().is_some());
    let source = match is_secret {
        true => json!({ "name": "manifest", "secret": { "secretName": format!("{name}-manifest") } }),
        false => json!({ "name": "manifest", "configMap": { "name": name } }),
    };
    let mut pod = pod::spec(manifest, &name, &image, source, &memory);
    let jobs = if replicas > 1 { cron::jobs(manifest, &name, &annotations, &mut pod)? } else { Vec::new() };
    let deployment = json!({
        "replicas": replicas,
        "strategy": strategy,
        "selector": { "matchLabels": labels },
        "template": {
            "metadata": { "labels": labels, "annotations": annotations },
            "spec": pod,
        },
    });

    let text = json!({ DEFAULT_FILE: manifest.text() });
    let mut holder = object("v1", "ConfigMap", "data", text.clone());
    if is_secret {
        holder = object("v1", "Secret", "stringData", text);
        holder["metadata"]["name"] = format!("{name}-manifest").into();
    }
    let mut objects = vec![holder, object("apps/v1", "Deployment", "spec", deployment)];
    objects.extend(jobs);
    if data_folders(manifest).next().is_some() {
        // A rolling update has two pods at once, however few replicas there are.
        let access = if runs_alone && replicas <= 1 { "ReadWriteOnce" } else { "ReadWriteMany" };
        let size = format!("{}Mi", args.storage.0.div_ceil(1 << 20).max(1));
        let claim = json!({ "accessModes": [access], "resources": { "requests": { "storage": size } } });
        objects.push(object("v1", "PersistentVolumeClaim", "spec", claim));
    }
    let port = |(name, port)| json!({ "name": name, "port": port, "targetPort": port });
    let ports: Vec<_> = pod::component_ports(manifest).into_iter().map(port).collect();
    if !ports.is_empty() {
        objects.push(object("v1", "Service", "spec", json!({ "selector": labels, "ports": ports })));
    }
    let budget = json!({ "maxUnavailable": 1, "selector": { "matchLabels": labels } });
    objects.push(object("policy/v1", "PodDisruptionBudget", "spec", budget));

    let keys = pod::secret_keys(manifest).join(", ");
    let secret = (!keys.is_empty()).then(|| format!("Create the Secret {name}, with these keys: {keys}"));
    let comments: String = secret.into_iter().chain(memory.notes).map(|note| format!("# {note}\n")).collect();
    Ok(comments + &serde_saphyr::to_string_multiple(&objects)?)
}
