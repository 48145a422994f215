//! Finds the settings that could not work in a pod, or would work badly there.

use std::net::SocketAddr;
use std::path::{Component as Part, Path};

use cotillion_runtime::manifest::{Component, Cpu, Diagnostic, HostPattern, Manifest, Reader, Signal, Wasm};

use super::pod::APP;
use crate::commands::deploy::addresses;

/// The API server's limit on a ConfigMap.
const MAX_CONFIG_MAP: usize = 1 << 20;

pub fn errors(manifest: &Manifest) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let at = |key: &str, message: &str| manifest.system_diagnostic(key, message);
    match manifest.admin.listen {
        Some(address) => errors.extend(listener(address, |message| at("admin.listen", message))),
        None => errors.push(
            at("admin", "a pod's probes need the admin listener").help("add `listen = \"0.0.0.0:9090\"` to `[admin]`"),
        ),
    }
    if !manifest.shutdown.exit_on.contains(&Signal::Term) {
        let error = at("shutdown.exit-on", "Kubernetes ends a pod with SIGTERM, which does not end this host");
        errors.push(error.help("put \"SIGTERM\" in `exit-on`"));
    }
    if let Some(folder) = manifest.admin.control.as_deref().and_then(Path::parent) {
        errors.extend(written(manifest, folder, |message| at("admin.control", message)));
    }
    for file in manifest.inputs.files.iter().filter(|file| leaves_folder(manifest, file)) {
        let error = Diagnostic::new(format!("the secret file {} has no place in the pod", file.display()));
        errors.push(error.help("name it with no `..`, as in `{ file = \"secrets/db\" }`"));
    }
    if manifest.text().len() > MAX_CONFIG_MAP {
        let error = Diagnostic::new("the manifest is larger than the 1 MiB that a ConfigMap holds");
        errors.push(error.help("move long values into files"));
    }
    for component in manifest.components.values() {
        errors.extend(component_errors(manifest, component));
    }
    for (name, it) in &manifest.listeners {
        errors.extend(listener(it.listen, |message| manifest.listener_diagnostic(name, "listen", message)));
    }
    errors.extend(absolute_paths(manifest));
    errors
}

/// The pod reads the same text in another folder, so a path into this one must be relative.
fn absolute_paths(manifest: &Manifest) -> Vec<Diagnostic> {
    let Ok(in_pod) = Reader::new().skip_secrets().parse(manifest.text(), APP) else { return Vec::new() };
    let stays = |path: &Path| {
        path.starts_with(&manifest.folder) && !path.starts_with(APP) && manifest.folder.parent().is_some()
    };
    let message = format!("this path is absolute, but in the pod the manifest's folder is {APP}");
    let mut errors = Vec::from_iter(
        in_pod.admin.control.iter().find(|it| stays(it)).map(|_| manifest.system_diagnostic("admin.control", &message)),
    );
    errors.extend(
        in_pod
            .inputs
            .files
            .iter()
            .filter(|it| stays(it))
            .map(|file| Diagnostic::new(format!("{}: {message}", file.display()))),
    );
    for component in in_pod.components.values() {
        let keys = paths(component).filter(|(_, path)| stays(path));
        errors.extend(keys.map(|(key, _)| manifest.diagnostic(&component.name, key, &message)));
    }
    errors.into_iter().map(|error| error.help("write it relative to the manifest")).collect()
}

/// Each with its key.
fn paths(Component { settings, .. }: &Component) -> impl Iterator<Item = (&'static str, &Path)> {
    let code = if let Wasm::File(path) = &settings.wasm { Some(("wasm", &**path)) } else { None };
    (code.into_iter().chain(settings.tls.ca.as_deref().map(|path| ("tls.ca", path))))
        .chain(settings.allow.read.iter().map(|folder| ("allow.read", &*folder.host)))
        .chain(settings.written_folders())
}

fn component_errors(manifest: &Manifest, component: &Component) -> Vec<Diagnostic> {
    let settings = &component.settings;
    let at = |key: &str, message: &str| manifest.diagnostic(&component.name, key, message);
    let mut errors =
        Vec::from_iter(settings.listen.and_then(|address| listener(address, |message| at("listen", message))));

    for (key, _) in paths(component).filter(|(_, path)| leaves_folder(manifest, path)) {
        let error = at(key, "this path leaves the manifest's folder, which is all that the image holds");
        errors.push(error.help("move it into that folder, or give its absolute path in the image"));
    }
    for (key, folder) in settings.written_folders() {
        errors.extend(written(manifest, folder, |message| at(key, message)));
    }
    errors
}

fn listener(address: SocketAddr, error: impl Fn(&str) -> Diagnostic) -> Option<Diagnostic> {
    let message = match address {
        _ if address.port() == 0 => "Kubernetes cannot find a port that is picked at the start",
        _ if address.ip().is_loopback() => "nothing outside the pod can reach a loopback address",
        _ if !address.ip().is_unspecified() => "a pod's address is not known beforehand",
        _ => return None,
    };
    let port = if address.port() == 0 { 8080 } else { address.port() };
    Some(error(message).help(format!("listen on \"0.0.0.0:{port}\"")))
}

/// A folder that is written to becomes a volume, which hides what the image has there.
fn written(manifest: &Manifest, folder: &Path, error: impl Fn(&str) -> Diagnostic) -> Option<Diagnostic> {
    (manifest.folder.starts_with(folder) || leaves_folder(manifest, folder)).then(|| {
        error("the pod's root is read-only, and this folder cannot be a volume of its own")
            .help("use a folder that holds nothing else, such as `run/` or `data/`")
    })
}

fn leaves_folder(manifest: &Manifest, path: &Path) -> bool {
    path.strip_prefix(&manifest.folder).unwrap_or(path).components().any(|part| part == Part::ParentDir)
}

pub fn warnings(manifest: &Manifest) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    let at = |key: &str, message: &str| manifest.system_diagnostic(key, message);
    if manifest.engine.cpu == Cpu::Native {
        let warning = at("engine.cpu", "a node with another processor will not use the image's cache");
        warnings.push(warning.help("add `cpu = \"baseline\"` to `[engine]`"));
    }
    if manifest.shutdown.flip_window.is_zero() && addresses(manifest).next().is_some() {
        let message = "requests still reach a pod for a moment after SIGTERM, and would be refused";
        warnings.push(at("shutdown.flip-window", message).help("add `flip-window = \"5s\"` to `[shutdown]`"));
    }
    let is_local = |host: &HostPattern| match host {
        HostPattern::Name(name) => name == "localhost",
        HostPattern::Network(network) => network.addr().is_loopback(),
        _ => false,
    };
    for component in manifest.components.values() {
        warnings.extend(written_secrets(component).map(|key| {
            let message =
                format!("`{key}` may hold a secret, so the manifest goes in a Secret, which this output shows");
            manifest.diagnostic(&component.name, &key, message).help("take it from `${VARIABLE}` or `{ file = … }`")
        }));
        if component.settings.allow.connect.iter().any(|grant| is_local(&grant.host)) {
            let warning =
                manifest.diagnostic(&component.name, "allow.connect", "in a pod, loopback reaches only a sidecar");
            warnings.push(warning.help("grant the name of the server's Service"));
        }
    }
    warnings.into_iter().map(Diagnostic::warning).collect()
}

/// The keys whose values may be credentials. Variables and files were not read, so any text is in the manifest itself.
pub fn written_secrets(Component { settings, .. }: &Component) -> impl Iterator<Item = String> {
    const WORDS: [&str; 8] = ["pass", "pwd", "secret", "token", "key", "auth", "credential", "dsn"];
    let is_suspect = |name: &str, value: &str| {
        let text = format!("{name} {value}").to_lowercase();
        let has_password = value.rsplit_once('@').is_some_and(|(user, _)| {
            user.rsplit("://")
                .next()
                .and_then(|user| user.split_once(':'))
                .is_some_and(|(_, password)| !password.is_empty())
        });
        !value.is_empty() && (has_password || WORDS.iter().any(|word| text.contains(word)))
    };
    let tables = [("config", &settings.config), ("env", &settings.env)].into_iter().flat_map(move |(table, values)| {
        values
            .iter()
            .filter(move |(name, value)| is_suspect(name, value.expose()))
            .map(move |(name, _)| format!("{table}.{name}"))
    });
    // An argument has no name to go by.
    tables.chain(settings.args.iter().any(|it| !it.expose().is_empty()).then(|| "args".to_owned()))
}
