//! A plan as a Mermaid flowchart: solid arrows for the order, dotted ones for links.

use cotillion_runtime::Plan;
use cotillion_runtime::manifest::{Manifest, Order};

struct Chart<'a> {
    manifest: &'a Manifest,
    lines: Vec<String>,
    groups: usize,
}

pub fn draw(plan: &Plan) -> String {
    let mut chart = Chart { manifest: plan.manifest(), lines: Vec::new(), groups: 0 };
    chart.contents(&plan.manifest().order, 1);
    for planned in plan.components() {
        for link in &planned.links {
            let (user, provider) = (chart.id(&planned.name), chart.id(&link.provider));
            chart.line(1, format!("{user} -.->|{}| {provider}", label(&link.interface)));
        }
    }
    format!("flowchart TD\n{}", chart.lines.concat())
}

impl Chart<'_> {
    /// Draws a step, and gives its id.
    fn step(&mut self, order: &Order, depth: usize) -> String {
        let title = match order {
            Order::Component(name) => {
                let id = self.id(name);
                self.line(depth, format!("{id}[{}]", label(name)));
                return id;
            }
            Order::Sequence(_) => "in sequence",
            Order::Parallel(_) => "in parallel",
        };
        self.groups += 1;
        let id = format!("g{}", self.groups);
        self.line(depth, format!("subgraph {id} [{}]", label(title)));
        self.contents(order, depth + 1);
        self.line(depth, "end".to_owned());
        id
    }

    fn contents(&mut self, group: &Order, depth: usize) {
        let (Order::Sequence(steps) | Order::Parallel(steps)) = group else { return };
        let ids: Vec<_> = steps.iter().map(|step| self.step(step, depth)).collect();
        if matches!(group, Order::Sequence(_)) {
            ids.windows(2).for_each(|pair| self.line(depth, pair.join(" --> ")));
        }
    }

    /// A name could be a keyword, such as `end`.
    fn id(&self, component: &str) -> String {
        format!("c{}", self.manifest.components.get_index_of(component).unwrap_or_default())
    }

    fn line(&mut self, depth: usize, text: String) {
        self.lines.push(format!("{}{text}\n", "  ".repeat(depth)));
    }
}

/// Quoted, with whatever Mermaid could take for markup as an entity.
fn label(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " -.:/@".contains(c);
    let escape = |c: char| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
