//! The rules between components: who may use whom, and what they cannot share.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::Node;
use super::order::no_such_component;
use crate::{Diagnostic, Manifest};

const MAX_TOTAL_INSTANCES: u32 = 16_384;

/// One pass is enough, since `uses` names only earlier components.
pub(super) fn mark_guarded(manifest: &mut Manifest) {
    for index in 0..manifest.components.len() {
        let settings = &manifest.components[index].settings;
        let is_guarded = |name: &String| manifest.components.get(name).is_some_and(|it| it.guarded);
        manifest.components[index].guarded =
            !settings.allow.is_empty() || settings.uses.iter().flatten().any(is_guarded);
    }
}

pub(super) fn check(manifest: &Manifest, root: &Node<'_>) {
    let cx = root.cx;
    let mut listeners = Listeners::default();
    cx.keep(listeners.claim("admin", manifest.admin.listen, &root.child("admin")));
    let mut instances = 0;
    for table in root.child("components").entries() {
        let user = table.key();
        let settings = &manifest.components[user].settings;
        table.list::<_, ()>("uses", |item| earlier(manifest, user, item).map(drop));
        table.map::<_, ()>("links", |entry| link(manifest, user, entry));
        cx.keep(listeners.claim(user, settings.listen, &table));
        instances += settings.instances.unwrap_or(1);
        if instances > MAX_TOTAL_INSTANCES {
            let message = format!("a system may have at most {MAX_TOTAL_INSTANCES} instances in all");
            return cx.report(table.child("instances").error(message));
        }
    }
}

/// The component that `node` names, which has started before `user` (rule 3).
fn earlier(manifest: &Manifest, user: &str, node: &Node<'_>) -> Result<String, Diagnostic> {
    let name = node.text()?;
    if manifest.is_before(&name, user) {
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

fn link(manifest: &Manifest, user: &str, entry: &Node<'_>) -> Result<(), Diagnostic> {
    let provider = earlier(manifest, user, entry)?;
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

/// Who listens where. Port 0 is anyone's.
#[derive(Default)]
struct Listeners<'a>(HashMap<SocketAddr, &'a str>);

impl<'a> Listeners<'a> {
    fn claim(&mut self, name: &'a str, address: Option<SocketAddr>, table: &Node<'_>) -> Result<(), Diagnostic> {
        let Some(address) = address.filter(|address| address.port() != 0) else { return Ok(()) };
        match self.0.insert(address, name) {
            Some(other) => Err(table
                .child("listen")
                .error(format!("`{name}` and `{other}` both listen on {address}"))
                .help("give one another port")),
            None => Ok(()),
        }
    }
}
