//! Finding the provider of each import.

use std::collections::HashMap;
use std::sync::Arc;

use super::types::{Comparison, Origins};
use super::{Kind, Link};
use crate::Manifest;
use crate::manifest::Settings;
use crate::program::{Interface, Program};
use crate::unfit::Unfit;

/// One component's links.
#[derive(Default)]
pub(super) struct Resolved {
    pub links: Vec<Link>,
    /// For each function that it imports: the provider's place in the manifest, and the function's in its program.
    pub targets: Vec<(usize, usize)>,
}

pub(super) struct Linker<'a> {
    manifest: &'a Manifest,
    programs: &'a [Arc<Program>],
    /// By an interface's name without its version.
    exporters: HashMap<&'a str, Vec<Exporter<'a>>>,
    /// For each component so far.
    origins: Vec<Origins>,
}

#[derive(Clone, Copy)]
struct Exporter<'a> {
    index: usize,
    name: &'a str,
    interface: &'a Interface,
}

impl<'a> Linker<'a> {
    pub fn new(manifest: &'a Manifest, programs: &'a [Arc<Program>]) -> Self {
        let mut exporters = HashMap::<_, Vec<_>>::new();
        for (index, (name, program)) in manifest.components.keys().zip(programs).enumerate() {
            for interface in &program.exports {
                exporters.entry(interface.name.base()).or_default().push(Exporter { index, name, interface });
            }
        }
        Self { manifest, programs, exporters, origins: Vec::new() }
    }

    /// Call it for each component, in the manifest's order.
    pub fn resolve(&mut self, name: &str, settings: &Settings) -> Result<Resolved, Unfit> {
        let program = &self.programs[self.origins.len()];
        let mut origins = Origins::new(program);
        let resolved = self.resolve_with(name, settings, program, &mut origins);
        self.origins.push(origins);
        resolved
    }

    fn resolve_with(
        &self,
        name: &str,
        settings: &Settings,
        program: &Program,
        origins: &mut Origins,
    ) -> Result<Resolved, Unfit> {
        let imports = &program.imports.linked;
        if let Some(unused) = settings.links.keys().find(|key| !imports.iter().any(|import| import.name.is_called(key)))
        {
            let names: Vec<_> = imports.iter().map(|import| import.name.to_string()).collect();
            let help =
                if names.is_empty() { "remove it".to_owned() } else { format!("it imports {}", names.join(", ")) };
            return Err(Unfit::new(format!("{name} does not import {unused} from a component"))
                .key("links")
                .help(help));
        }
        let mut resolved = Resolved::default();
        for import in imports {
            let provider = match self.provider(name, settings, import) {
                // Types alone need no provider. A resource among them gets its origin from a function that uses it.
                _ if import.functions.is_empty() && import.resources.is_empty() => continue,
                Err(_) if import.functions.is_empty() => continue,
                found => found?,
            };
            let mut comparison =
                Comparison { importer: origins, provider: (provider.index, &self.origins[provider.index]) };
            comparison.interfaces(import, provider.interface).map_err(|difference| {
                Unfit::new(format!("{name} cannot import {} from {}: {difference}", import.name, provider.name))
                    .help(difference.help())
            })?;
            let functions = import.functions.keys().map(|function| provider.interface.functions[function].index);
            resolved.targets.extend(functions.map(|function| (provider.index, function)));
            resolved.links.push(Link { interface: import.name.to_string(), provider: provider.name.to_owned() });
        }
        Ok(resolved)
    }

    fn provider(&self, name: &str, settings: &Settings, import: &Interface) -> Result<Exporter<'a>, Unfit> {
        let wanted = &import.name;
        let chosen = settings.links.get(wanted.as_str()).or_else(|| settings.links.get(wanted.base()));
        let exporters = self.exporters.get(wanted.base()).into_iter().flatten().copied();
        let exporters = exporters.filter(|it| it.name != name && chosen.is_none_or(|chosen| chosen == it.name));
        let (compatible, other_versions): (Vec<_>, Vec<_>) =
            exporters.partition(|it| it.interface.name.is_compatible(wanted));
        let mut usable: Vec<_> =
            compatible.iter().copied().filter(|it| self.obstacle(name, settings, it).is_none()).collect();
        // One component may export two versions of a track.
        usable.sort_by_key(|it| (it.index, it.interface.name != *wanted));
        usable.dedup_by_key(|it| it.index);

        let first_function = import.functions.keys().next().map(|function| format!(" (for `{function}`)"));
        let needs = format!("{name} imports {wanted}{}", first_function.unwrap_or_default());
        match (&usable[..], compatible.first(), other_versions.first()) {
            ([only], ..) => Ok(*only),
            ([first, ..], ..) => {
                let names: Vec<_> = usable.iter().take(10).map(|it| it.name).collect();
                Err(Unfit::new(format!("{needs}, which more than one component exports: {}", names.join(", ")))
                    .help(format!("choose one: `links = {{ \"{}\" = \"{}\" }}`", wanted.base(), first.name)))
            }
            ([], Some(first), _) => {
                // An earlier exporter is the one that was most likely meant, and the manifest has those first.
                let (why, help) = self.obstacle(name, settings, first).expect("it would be usable otherwise");
                Err(Unfit::new(format!("{needs} from {}, which {why}", first.name)).help(help))
            }
            ([], None, Some(other)) => {
                Err(Unfit::new(format!("{needs}, but {} exports {}", other.name, other.interface.name))
                    .help("build both against compatible versions: the same major, or for 0.x the same minor"))
            }
            ([], None, None) => Err(match chosen {
                Some(chosen) => Unfit::new(format!("{needs}, but {chosen} does not export it")).key("links"),
                None => Unfit::new(format!("{needs}, which neither the host nor any component provides"))
                    .help("put a component that exports it before this one, or take the import out of its world"),
            }),
        }
    }

    /// Why `name` cannot link to an exporter, and what to do.
    fn obstacle(&self, name: &str, settings: &Settings, exporter: &Exporter<'_>) -> Option<(String, String)> {
        let (manifest, provider) = (self.manifest, exporter.name);
        let move_it = || format!("put {provider} before {name} in `system.order`");
        let kind = Kind::of(&self.programs[exporter.index], Some(&manifest.components[exporter.index].settings));
        if manifest.is_before(name, provider) {
            Some(("starts later".to_owned(), move_it()))
        } else if !manifest.is_before(provider, name) {
            Some(("is a sibling in a parallel group".to_owned(), move_it()))
        } else if !manifest.may_use(name, provider) {
            Some(match settings.uses {
                Some(_) => ("is not in its `uses`".to_owned(), format!("add \"{provider}\" to the `uses` of {name}")),
                None => ("is guarded".to_owned(), format!("add `uses = [\"{provider}\"]` to [components.{name}]")),
            })
        } else if !kind.is_some_and(Kind::takes_calls) {
            let help = format!("{provider} must export `lifecycle`, or be a handler with `instances`");
            Some(("keeps no instance to call".to_owned(), help))
        } else {
            None
        }
    }
}
