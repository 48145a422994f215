//! The rules between components: who may use whom, and what they cannot share.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::Manifest;
use crate::diagnostic::Result;
use crate::parse::Node;
use crate::settings::order::no_such_component;
use crate::settings::{self, component::Link};

const MAX_TOTAL_INSTANCES: u32 = 16_384;

pub fn check(manifest: &Manifest, root: &Node<'_>) {
    let cx = root.cx;
    let mut listeners = HashMap::new();
    cx.keep(claim(&mut listeners, "admin", manifest.admin.listen, &root.child("admin")));
    for table in root.child("listeners").entries() {
        cx.keep(claim(&mut listeners, table.key, Some(manifest.listeners[table.key].listen), &table));
        cx.keep(super::routes::check(manifest, &table));
    }
    let mut instances = 0;
    for table in settings::tables(root) {
        let user = table.key;
        let settings = &manifest.components[user].settings;
        table.child("uses").items().for_each(|item| _ = cx.keep(earlier(manifest, user, &item)));
        table.child("links").entries().for_each(|entry| _ = cx.keep(link(manifest, user, &entry)));
        table.child("allow").child("plugins").items().for_each(|item| _ = cx.keep(set(manifest, &item)));
        cx.keep(claim(&mut listeners, user, settings.listen, &table));
        instances += settings.instances.unwrap_or(1);
        if instances > MAX_TOTAL_INSTANCES {
            let message = format!("a system may have at most {MAX_TOTAL_INSTANCES} instances in all");
            return cx.report(table.child("instances").error(message));
        }
    }
}

/// The component that `node` names, which has started before `user`.
fn earlier(manifest: &Manifest, user: &str, node: &Node<'_>) -> Result<String> {
    let name = node.text()?;
    if name != user && is_set(manifest, &name) && is_set(manifest, user) {
        return Err(node.error("a set cannot use another").help("put a component between them"));
    } else if manifest.is_before(&name, user) {
        return Ok(name);
    }
    Err(if !manifest.components.contains_key(&name) {
        let known = manifest.components.keys().chain(&manifest.natives);
        no_such_component(node, &name, known.map(String::as_str))
    } else if name == user {
        node.error(format!("`{user}` cannot use itself")).help("remove this entry")
    } else if manifest.is_before(user, &name) {
        node.error(format!("`{user}` cannot use `{name}`, which starts after it"))
            .help(format!("put `{name}` before `{user}`, in `system.order` or else among the tables"))
    } else {
        node.error(format!("`{user}` cannot use `{name}`, which starts beside it in a parallel group"))
            .help(format!("in `system.order`, put `{name}` before the group, or before `{user}` in one sequence"))
    })
}

fn is_set(manifest: &Manifest, name: &str) -> bool {
    manifest.components.get(name).is_some_and(|it| it.settings.set().is_some())
}

fn set(manifest: &Manifest, node: &Node<'_>) -> Result<()> {
    let name = node.text()?;
    let error =
        || node.error(format!("there is no set named `{name}`")).help(format!("add a `[plugins.{name}]` table"));
    is_set(manifest, &name).then_some(()).ok_or_else(error)
}

fn link(manifest: &Manifest, user: &str, entry: &Node<'_>) -> Result<()> {
    let provider = earlier(manifest, user, &Link::provider_of(entry))?;
    if entry.child("set").is_set() {
        set(manifest, &entry.child("set"))?;
    }
    if manifest.may_use(user, &provider) {
        return Ok(());
    }
    Err(match manifest.components[user].settings.uses {
        Some(_) => entry
            .error(format!("`{user}` links to `{provider}`, which is not in its `uses`"))
            .help(format!("add \"{provider}\" to `uses`")),
        None => entry
            .error(format!("`{user}` links to `{provider}`, which is guarded"))
            .help(format!("add `uses = [\"{provider}\"]` to `[components.{user}]`")),
    })
}

/// Records who listens at an address. Any number of listeners may ask for port 0.
fn claim<'a>(
    listeners: &mut HashMap<SocketAddr, &'a str>,
    name: &'a str,
    address: Option<SocketAddr>,
    table: &Node<'_>,
) -> Result<()> {
    let Some(address) = address.filter(|address| address.port() != 0) else { return Ok(()) };
    let Some(other) = listeners.insert(address, name) else { return Ok(()) };
    let error = table.child("listen").error(format!("`{name}` and `{other}` both listen on {address}"));
    Err(error.help("give one another port"))
}
