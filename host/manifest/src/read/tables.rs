//! `[system]`, `[admin]`, `[shutdown]` and `[engine]`.

use std::collections::BTreeSet;

use toml::de::DeValue;

use super::Node;
use crate::{Admin, Diagnostic, Engine, Shutdown, Signal, Timeouts};

const MAX_NAME: usize = 128;

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() {
        Err("a name cannot be empty".to_owned())
    } else if name.len() > MAX_NAME {
        Err(format!("a name may be at most {MAX_NAME} bytes long"))
    } else if name.trim() != name || name.contains(char::is_control) {
        Err("a name cannot hold a control character, or begin or end with a space".to_owned())
    } else {
        Ok(())
    }
}

pub(super) fn system_name(node: &Node<'_>) -> Result<String, Diagnostic> {
    let name = node.text()?;
    check_name(&name).map_err(|why| node.error(why))?;
    Ok(name)
}

pub(super) fn timeouts(node: &Node<'_>) -> Result<Timeouts, Diagnostic> {
    if let Some(DeValue::Table(_)) = node.value() {
        return Ok(Timeouts { start: node.get("start", Node::limit), stop: node.get("stop", Node::limit) });
    }
    let both = Some(node.limit()?);
    Ok(Timeouts { start: both, stop: both })
}

pub(super) fn admin(table: &Node<'_>) -> Admin {
    Admin {
        listen: table.get("listen", Node::address),
        control: table.get("control", Node::path),
        ready_passes: table.get("ready-passes", |it| it.count(1..=1000)).unwrap_or(Admin::default().ready_passes),
    }
}

pub(super) fn shutdown(table: &Node<'_>) -> Shutdown {
    let default = Shutdown::default();
    let signals = |key| table.child(key).is_set().then(|| table.list::<_, BTreeSet<Signal>>(key, Node::signal));
    let stop_on = signals("stop-on").unwrap_or(default.stop_on);
    let exit_on = signals("exit-on").unwrap_or(&default.exit_on - &stop_on);
    if let Some(signal) = exit_on.intersection(&stop_on).next() {
        let error = table.child("stop-on").error(format!("{signal} is in both `stop-on` and `exit-on`"));
        table.cx.report(error.help("take it out of one"));
    }
    Shutdown {
        exit_on,
        stop_on,
        force_on: signals("force-on").unwrap_or(default.force_on),
        flip_window: table.get("flip-window", Node::duration).unwrap_or(default.flip_window),
        drain_timeout: table.get("drain-timeout", Node::limit).unwrap_or(default.drain_timeout),
        hooks_timeout: table.get("hooks-timeout", Node::limit).unwrap_or(default.hooks_timeout),
        on_stop_failure: table.get("on-stop-failure", Node::choice).unwrap_or_default(),
    }
}

pub(super) fn engine(table: &Node<'_>) -> Engine {
    Engine {
        cpu: table.get("cpu", Node::choice).unwrap_or_default(),
        reservation: table.get("reservation", |it| it.size(0)).unwrap_or(Engine::default().reservation),
    }
}
