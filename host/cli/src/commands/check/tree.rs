//! A plan as a tree, for a terminal.

use std::collections::HashMap;

use cotillion_lifecycle::ShutdownTime;
use cotillion_runtime::manifest::Order;
use cotillion_runtime::{Plan, Planned};

use super::{grants, instances, kind_name};
use crate::output::text::{count, duration, escaped, table};

struct Tree<'a> {
    plan: &'a Plan,
    components: HashMap<&'a str, &'a Planned>,
    out: String,
}

pub fn draw(plan: &Plan) -> String {
    let components = plan.components().map(|planned| (planned.name.as_str(), planned)).collect();
    let mut tree = Tree { plan, components, out: String::new() };
    tree.step(&plan.manifest().order, "", "");
    tree.out + "\n" + &shutdown(&cotillion_runtime::shutdown_time(plan.manifest()))
}

impl Tree<'_> {
    /// `head` begins the step's first line, and `indent` the rest.
    fn step(&mut self, order: &Order, head: &str, indent: &str) {
        let (title, steps) = match order {
            Order::Component(name) => return self.component(self.components[name.as_str()], head, indent),
            Order::Sequence(steps) if head.is_empty() => {
                (format!("{}: {}", self.plan.manifest().name, count(self.components.len() as u64, "component")), steps)
            }
            Order::Sequence(steps) => ("in sequence".to_owned(), steps),
            Order::Parallel(steps) => ("in parallel".to_owned(), steps),
        };
        self.line(head, &title);
        for (index, step) in steps.iter().enumerate() {
            let (branch, stem) = if index + 1 == steps.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.step(step, &format!("{indent}{branch}"), &format!("{indent}{stem}"));
        }
    }

    fn component(&mut self, planned: &Planned, head: &str, indent: &str) {
        let component = &self.plan.manifest().components[&planned.name];
        let notes = [
            Some(kind_name(planned.kind).to_owned()),
            planned.is_async.then(|| "async".to_owned()),
            match instances(self.plan, planned) {
                None => Some("an instance for each request".to_owned()),
                Some(1) => None,
                Some(many) => Some(format!("{many} instances")),
            },
            component.guarded.then(|| "guarded".to_owned()),
        ];
        let notes: Vec<_> = notes.into_iter().flatten().collect();
        self.line(head, &format!("{} ({})", planned.name, notes.join(", ")));

        let uses = component.settings.uses.iter().filter(|names| !names.is_empty());
        let details = (planned.listen.iter().map(|address| format!("listens on {address}")))
            .chain(uses.map(|names| format!("uses {}", Vec::from_iter(names.iter().map(String::as_str)).join(", "))))
            .chain(planned.links.iter().map(|link| format!("links {} to {}", link.interface, link.provider)))
            .chain(
                grants(&component.settings.allow).map(|(key, entries)| format!("allow.{key} {}", entries.join(", "))),
            );
        for detail in details {
            self.line(&format!("{indent}  "), &detail);
        }
    }

    fn line(&mut self, prefix: &str, text: &str) {
        self.out.extend([prefix, &escaped(text), "\n"]);
    }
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
