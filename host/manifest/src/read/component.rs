//! One `[components.NAME]` table, taken alone.

use std::collections::HashSet;

use super::{Node, tables};
use crate::{Allow, Diagnostic, Folder, Limits, Restart, Secret, Settings, Tls, Wasm};

const MAX_INSTANCES: u32 = 4096;
const MAX_COUNT: u32 = 100_000_000;
/// One page of Wasm memory.
const MIN_MEMORY: u64 = 64 << 10;

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    match name {
        "admin" => Err("the name `admin` is reserved for the admin listener".to_owned()),
        _ => tables::check_name(name),
    }
}

pub(super) fn read(table: &Node<'_>) -> Result<Settings, Diagnostic> {
    let name = table.key();
    check_name(name).map_err(|why| table.key_error(why).help("choose another name"))?;
    if table.cx.reader.natives.contains(name) {
        return Err(table
            .key_error(format!("a native component is named `{name}` already"))
            .help("choose another name"));
    }
    if !table.child("wasm").is_set() {
        let error = table.key_error(format!("the component `{name}` has no `wasm`"));
        return Err(error.help(format!("add a line such as `wasm = \"{name}.wasm\"`")));
    }
    let default = Settings::new(wasm(&table.child("wasm"))?);
    Ok(Settings {
        wasm: default.wasm,
        sha256: table.get("sha256", Node::sha256),
        timeouts: table.get("timeouts", tables::timeouts).unwrap_or_default(),
        abortable: table.get("abortable", Node::flag),
        abort_grace: table.get("abort-grace", Node::duration).unwrap_or(default.abort_grace),
        config: table.map("config", |entry| Ok((entry.key().to_owned(), entry.secret()?))),
        env: table.map("env", variable),
        args: table.list("args", Node::secret),
        uses: table.child("uses").is_set().then(|| table.list("uses", Node::text)),
        links: table.map("links", |entry| Ok((entry.key().to_owned(), entry.text()?))),
        instances: table.get("instances", |it| it.count(1..=MAX_INSTANCES)),
        listen: table.get("listen", Node::address),
        run: table.get("run", Node::choice),
        on_failure: table.get("on-failure", Node::choice).unwrap_or_default(),
        restart: table.get("restart", restart).unwrap_or_default(),
        reload: table.get("reload", Node::choice).unwrap_or_default(),
        critical: table.get("critical", Node::flag).unwrap_or(default.critical),
        allow: allow(&table.child("allow")),
        limits: limits(&table.child("limits")),
        tls: Tls { ca: table.child("tls").get("ca", Node::path) },
    })
}

fn wasm(node: &Node<'_>) -> Result<Wasm, Diagnostic> {
    let text = node.text()?;
    match text.split_once("://") {
        None => node.resolve(&text).map(Wasm::File),
        Some((scheme, reference)) if scheme.eq_ignore_ascii_case("oci") && !reference.is_empty() => {
            Ok(Wasm::Oci(reference.to_owned()))
        }
        Some(_) => Err(node.expected("a path, or `oci://registry/name:tag`")),
    }
}

fn variable(entry: &Node<'_>) -> Result<(String, Secret), Diagnostic> {
    if entry.key().is_empty() || entry.key().contains(['=', '\0']) {
        return Err(entry.key_error("the name of a variable cannot be empty, or hold `=` or NUL"));
    }
    Ok((entry.key().to_owned(), entry.secret()?))
}

fn restart(table: &Node<'_>) -> Result<Restart, Diagnostic> {
    let default = Restart::default();
    let (backoff, max_backoff) = match (table.get("backoff", Node::limit), table.get("max-backoff", Node::limit)) {
        (Some(first), Some(longest)) if longest < first => {
            return Err(table.child("max-backoff").error("`max-backoff` cannot be less than `backoff`"));
        }
        (Some(first), longest) => (first, longest.unwrap_or(default.max_backoff.max(first))),
        (None, Some(longest)) => (default.backoff.min(longest), longest),
        (None, None) => (default.backoff, default.max_backoff),
    };
    if table.child("within").is_set() && !table.child("limit").is_set() {
        let error = table.child("within").key_error("`within` needs a `limit`");
        return Err(error.help("add the number of restarts to allow in that time, such as `limit = 5`"));
    }
    Ok(Restart {
        backoff,
        max_backoff,
        limit: table.get("limit", |it| it.count(0..=MAX_COUNT)),
        within: table.get("within", Node::limit),
    })
}

fn allow(table: &Node<'_>) -> Allow {
    let sockets = r#""localhost:5432", "*.example.com:443", "[::1]:5432" or "10.0.0.0/8:*""#;
    let origins = r#""https://api.example.com", "https://*.example.com" or "http://localhost:3000""#;
    let mut taken = HashSet::new();
    Allow {
        connect: table.list("connect", |it| it.pattern(sockets)),
        bind: table.list("bind", |it| it.pattern(sockets)),
        http: table.list("http", |it| it.pattern(origins)),
        read: sorted(table.map("read", |entry| folder(entry, &mut taken))),
        write: sorted(table.map("write", |entry| folder(entry, &mut taken))),
    }
}

/// A table has no order, so rearranging one must not look like a change to a reload.
fn sorted(mut folders: Vec<Folder>) -> Vec<Folder> {
    folders.sort_by(|a, b| a.guest.cmp(&b.guest));
    folders
}

fn folder(entry: &Node<'_>, taken: &mut HashSet<String>) -> Result<Folder, Diagnostic> {
    let parts: Vec<_> = entry.key().split('/').filter(|part| !["", "."].contains(part)).collect();
    let guest = match entry.key() {
        "." => ".".to_owned(),
        path if path.starts_with('/') && !parts.contains(&"..") => format!("/{}", parts.join("/")),
        _ => {
            let error = entry.key_error("a guest's path is absolute with no `..`, or is `.`");
            return Err(error.help(r#"the guest's path comes first: `{ "/guest/path" = "host/path" }`"#));
        }
    };
    if !taken.insert(guest.clone()) {
        let error = entry.key_error(format!("the guest's path `{guest}` is granted twice"));
        return Err(error.help("keep one; `allow.write` includes reading"));
    }
    Ok(Folder { guest, host: entry.path()? })
}

fn limits(table: &Node<'_>) -> Limits {
    let default = Limits::default();
    Limits {
        memory: table.get("memory", |it| it.size(MIN_MEMORY)).unwrap_or(default.memory),
        call: table.get("call", Node::limit).unwrap_or(default.call),
        queue: table.get("queue", |it| it.count(0..=MAX_COUNT)).unwrap_or(default.queue),
        handles: table.get("handles", |it| it.count(1..=MAX_COUNT)).unwrap_or(default.handles),
        message: table.get("message", |it| it.size(1)).unwrap_or(default.message),
        log_rate: table.get("log-rate", |it| it.size(0)).unwrap_or(default.log_rate),
    }
}
