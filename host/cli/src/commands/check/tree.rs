//! A plan as a tree, for a terminal.

use std::collections::HashMap;
use std::iter;

use bytesize::ByteSize;
use cotillion_lifecycle::ShutdownTime;
use cotillion_runtime::manifest::{Listener, Order, Route};
use cotillion_runtime::{Plan, Planned};

use super::{grants, instances, kind_name, next_run};
use crate::output::text::{count, duration, escaped, table};

pub fn draw(plan: &Plan) -> String {
    let manifest = plan.manifest();
    let components: HashMap<_, _> = plan.components().map(|it| (it.name.as_str(), component(plan, it))).collect();
    let mut lines = step(&manifest.order, &components);
    lines[0] = format!("{}: {}", manifest.name, count(components.len() as u64, "component"));
    let tree: String = lines.iter().map(|line| format!("{}\n", escaped(line))).collect();
    tree + &manifest.listeners.iter().map(listener).collect::<String>()
        + "\n"
        + &shutdown(&cotillion_runtime::shutdown_time(manifest))
}

/// A step's title, and then the lines of each step inside it.
fn step(order: &Order, components: &HashMap<&str, Vec<String>>) -> Vec<String> {
    let (title, steps) = match order {
        Order::Component(name) => return components[name.as_str()].clone(),
        Order::Sequence(steps) => ("in sequence", steps),
        Order::Parallel(steps) => ("in parallel", steps),
    };
    let mut lines = vec![title.to_owned()];
    for (index, inner) in steps.iter().enumerate() {
        let (branch, stem) = if index + 1 == steps.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let prefixes = iter::once(branch).chain(iter::repeat(stem));
        lines.extend(prefixes.zip(step(inner, components)).map(|(prefix, line)| format!("{prefix}{line}")));
    }
    lines
}

fn component(plan: &Plan, planned: &Planned) -> Vec<String> {
    let component = &plan.manifest().components[&planned.name];
    let mut notes = vec![kind_name(planned.kind).to_owned()];
    notes.extend(planned.is_async.then(|| "async".to_owned()));
    match instances(plan, planned) {
        None => notes.push("an instance for each request".to_owned()),
        Some(1) => {}
        Some(many) => notes.push(format!("{many} instances")),
    }
    notes.extend(component.guarded.then(|| "guarded".to_owned()));

    let uses = Vec::from_iter(component.settings.uses.iter().flatten().map(String::as_str));
    let mut lines = vec![format!("{} ({})", planned.name, notes.join(", "))];
    lines.extend(planned.listen.map(|address| format!("  listens on {address}")));
    lines.extend(next_run(&component.settings).map(|next| format!("  next run at {next}")));
    if let Some(set) = component.settings.set() {
        lines.push(format!("  members in {}", set.folder.display()));
        lines.extend(set.exports.iter().map(|interface| format!("  members export {interface}")));
    }
    lines.extend((!uses.is_empty()).then(|| format!("  uses {}", uses.join(", "))));
    lines.extend(planned.links.iter().map(|link| format!("  links {} to {}", link.interface, link.provider)));
    lines.extend(grants(&component.settings.allow).map(|(key, all)| format!("  allow.{key} {}", all.join(", "))));
    lines
}

fn listener((name, listener): (&String, &Listener)) -> String {
    let row = |route: &Route| {
        let notes =
            [route.strip.then(|| "strip".to_owned()), route.max_body.map(|it| format!("at most {}", ByteSize(it)))];
        let (host, notes) =
            (route.host.as_ref().map_or("*".to_owned(), ToString::to_string), notes.into_iter().flatten());
        [format!("  {host}"), route.path.to_string(), route.to.clone(), Vec::from_iter(notes).join(", ")]
            .map(|cell| escaped(&cell).into_owned())
    };
    let rows = iter::once(["  HOST", "PATH", "TO", ""].map(String::from)).chain(listener.routes.iter().map(row));
    let scheme = if listener.tls.is_some() { "https" } else { "http" };
    format!("\n{} listens on {scheme}://{}:\n{}", escaped(name), listener.listen, table(&Vec::from_iter(rows)))
}

fn shutdown(time: &ShutdownTime) -> String {
    let phases = time.phases.iter().filter(|(_, limit)| !limit.is_zero());
    let rows: Vec<_> = phases.map(|(name, limit)| [format!("  {name}"), duration(*limit)]).collect();
    let mut text = format!("A shutdown takes at most {}:\n{}", duration(time.while_running()), table(&rows));
    if time.during_start > time.while_running() {
        text += &format!(
            "During the start, at most {}; `system.timeouts` can shorten that.\n",
            duration(time.during_start)
        );
    }
    text
}
