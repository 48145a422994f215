//! Fails on an import cycle between the top-level modules of a crate. Each argument is a `lib.rs` or a `main.rs`.

mod imports;

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::process::ExitCode;

use imports::Graph;

fn main() -> anyhow::Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for root in std::env::args_os().skip(1).map(PathBuf::from) {
        let graph = imports::graph(&root)?;
        let mut cycles: Vec<_> = graph.keys().filter_map(|module| shortest_cycle(&graph, module)).collect();
        cycles.sort_by_key(Vec::len);
        // A tangle has very many cycles, so one is shown only if it adds a module.
        let mut shown = BTreeSet::<&str>::new();
        for cycle in cycles {
            if cycle.iter().all(|module| shown.contains(module)) {
                continue;
            }
            println!("{}: import cycle: {}", root.display(), cycle.join(" -> "));
            for [from, to] in cycle.array_windows() {
                println!("  {}: {from} imports {to}", graph[*from][*to]);
            }
            shown.extend(cycle);
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// The modules on the shortest way from `start` back to itself, with `start` at both ends.
fn shortest_cycle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut paths, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(path) = paths.pop_front() {
        for next in graph[*path.last()?].keys().filter(|next| seen.insert(*next)) {
            let longer = [&path[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            paths.push_back(longer);
        }
    }
    None
}
