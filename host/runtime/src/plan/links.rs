//! Planning each component in turn, which finds the provider of each import.

use std::collections::HashMap;
use std::sync::Arc;

use super::types::{Comparison, Difference, Origins};
use super::{Blueprint, Code, HANDLER, Kind, Link, Planned, checks, sets};
use crate::error::LoadError;
use crate::manifest::{self, Manifest, Settings};
use crate::program::{Interface, Name};

pub(crate) struct Resolver<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) codes: &'a [Code],
    /// Whether the host provides an interface, which is named without its version.
    pub(super) is_hosts: &'a dyn Fn(&str) -> bool,
    /// By an interface's name without its version.
    exporters: HashMap<&'a str, Vec<Exporter<'a>>>,
    /// Those of them that are not guarded.
    open: HashMap<&'a str, Vec<Exporter<'a>>>,
    /// For each component so far.
    pub(super) origins: Vec<Origins>,
}

#[derive(Clone, Copy)]
struct Exporter<'a> {
    index: usize,
    name: &'a str,
    interface: &'a Interface,
}

/// A component's links, and the native provider behind each.
type Resolved = (Vec<Link>, Vec<Option<String>>);

/// The origins of the resources that `code` takes from the host, and what it imports from components.
pub(super) fn split_imports<'c>(code: &'c Code, is_hosts: &dyn Fn(&str) -> bool) -> (Origins, Vec<&'c Interface>) {
    let imports = code.program().into_iter().flat_map(|program| &program.imports);
    let (from_host, linked): (Vec<_>, _) = imports.partition(|import| is_hosts(import.name.base()));
    (Origins::new(from_host.into_iter()), linked)
}

pub(super) fn chosen_link<'s>(settings: &'s Settings, interface: &Name) -> Option<&'s manifest::Link> {
    settings.links.get(interface.as_str()).or_else(|| settings.links.get(interface.base()))
}

impl<'a> Resolver<'a> {
    /// `codes` are in the manifest's order.
    pub fn new(manifest: &'a Manifest, codes: &'a [Code], is_hosts: &'a dyn Fn(&str) -> bool) -> Self {
        let mut exporters = HashMap::<_, Vec<_>>::new();
        for (index, (name, code)) in manifest.components.keys().zip(codes).enumerate() {
            for interface in code.exports() {
                exporters.entry(interface.name.base()).or_default().push(Exporter { index, name, interface });
            }
        }
        let mut open = exporters.clone();
        open.values_mut().for_each(|all| all.retain(|it: &Exporter<'_>| !manifest.components[it.index].guarded));
        Self { manifest, codes, is_hosts, exporters, open, origins: Vec::new() }
    }

    /// Plans the next component of the manifest. Returns every error that it has.
    pub fn plan(&mut self, name: &str, settings: &Settings, code: &Code) -> Result<Blueprint, Vec<LoadError>> {
        let (mut settings, program) = (settings.clone(), code.program());
        if self.manifest.lone && !program.is_some_and(|program| program.exports_any(HANDLER)) {
            settings.listen = None;
        }
        let (mut origins, mut imports) = split_imports(code, self.is_hosts);
        let is_unprovided = |it: &Interface| {
            let has_provider =
                self.exporters.contains_key(it.name.base()) || chosen_link(&settings, &it.name).is_some();
            !has_provider && !it.functions.is_empty()
        };
        // To `use` a type of the members' interface is to import it, and a script's bindings import its functions too.
        let sets = settings.links.values().filter_map(|it| self.manifest.components.get(&it.provider)?.settings.set());
        let of_members: Vec<_> = sets.flat_map(|set| &set.exports).collect();
        imports.retain(|it| !(is_unprovided(it) && of_members.iter().any(|export| it.name.fits(export))));
        let unlinked = imports.extract_if(.., |it| self.manifest.is_trial && is_unprovided(it));
        let unlinked = unlinked.map(|it| it.name.to_string()).collect();
        let resolved = match settings.set() {
            Some(set) => self
                .offers(name, &settings, set)
                .map(|all| (all.iter().map(sets::ProvidedInterface::link).collect(), all)),
            None => self.resolve(name, &settings, &imports, &mut origins).map(|links| (links, Vec::new())),
        };
        self.origins.push(origins);
        match (resolved, checks::kind(name, &settings, code)) {
            (Ok(((links, natives), offers)), Ok(kind)) => {
                let (sha256, is_async) = program.map(|it| (it.sha256.clone(), it.is_async)).unwrap_or_default();
                let planned = Planned { name: name.to_owned(), kind, sha256, is_async, listen: settings.listen, links };
                Ok(Blueprint { planned, settings: Arc::new(settings), code: code.clone(), natives, offers, unlinked })
            }
            (links, kind) => Err(links.err().into_iter().chain(kind.err()).collect()),
        }
    }

    fn resolve(
        &self,
        name: &str,
        settings: &Settings,
        imports: &[&Interface],
        origins: &mut Origins,
    ) -> Result<Resolved, LoadError> {
        if let Some(unused) = settings.links.keys().find(|key| !imports.iter().any(|import| import.name.is_called(key)))
        {
            let names: Vec<_> = imports.iter().map(|import| import.name.to_string()).collect();
            let help =
                if names.is_empty() { "remove it".to_owned() } else { format!("it imports {}", names.join(", ")) };
            return Err(LoadError::new(format!("{name} does not import {unused} from a component"))
                .key("links")
                .help(help));
        }
        let mut resolved = Resolved::default();
        for import in imports {
            let link = chosen_link(settings, &import.name);
            if let Some((link, set)) =
                link.and_then(|it| Some((it, self.manifest.components.get(&it.provider)?.settings.set()?)))
            {
                resolved.extend([(sets::dispatch(name, import, link, set)?, None)]);
                continue;
            }
            let provider = match self.provider(name, settings, import) {
                // Types alone need no provider. A resource among them gets its origin from a function that uses it.
                _ if import.functions.is_empty() && import.resources.is_empty() => continue,
                Err(_) if import.functions.is_empty() => continue,
                found => found?,
            };
            self.compare(import, origins, provider.index, provider.interface).map_err(|difference| {
                LoadError::new(format!("{name} cannot import {} from {}: {difference}", import.name, provider.name))
                    .help(difference.help)
            })?;
            let link = Link { interface: import.name.to_string(), provider: provider.name.to_owned(), export: None };
            resolved.extend([(link, self.codes[provider.index].native().map(str::to_owned))]);
        }
        Ok(resolved)
    }

    fn compare(
        &self,
        import: &Interface,
        importer: &mut Origins,
        provider: usize,
        export: &Interface,
    ) -> Result<(), Difference> {
        match self.codes[provider] {
            Code::Wasm(_) => {
                Comparison { importer, provider: (provider, &self.origins[provider]) }.interfaces(import, export)
            }
            Code::Native(..) => {
                importer.take_from_native(import, provider);
                Ok(())
            }
            Code::Set => Ok(()),
        }
    }

    /// Once every component is planned: for each of them, which of these versions of earlier plans could not call it.
    pub fn misfits<'b, Id: Copy>(
        &self,
        callers: impl Iterator<Item = (Id, &'b Blueprint)>,
    ) -> HashMap<String, Vec<Id>> {
        let mut misfits = HashMap::<_, Vec<_>>::new();
        for (id, caller) in callers.filter(|(_, caller)| !caller.planned.links.is_empty()) {
            let (mut origins, _) = split_imports(&caller.code, self.is_hosts);
            for (link, native) in caller.planned.links.iter().zip(&caller.natives) {
                let Some((index, _, provider)) = self.manifest.components.get_full(&link.provider) else { continue };
                let (code, import) = (&self.codes[index], caller.import(link));
                let export =
                    import.and_then(|import| Some((import, &code.exports()[import.name.best_match(code.exports())?])));
                let fits = match link.export {
                    // Each member's types are compared as it is called.
                    Some(_) => matches!(code, Code::Set),
                    None => {
                        code.native() == native.as_deref()
                            && code.kind(&provider.settings).is_some_and(Kind::takes_calls)
                            && export.is_some_and(|(import, export)| {
                                self.compare(import, &mut origins, index, export).is_ok()
                            })
                    }
                };
                if !fits {
                    misfits.entry(link.provider.clone()).or_default().push(id);
                }
            }
        }
        misfits
    }

    fn provider<'s>(&'s self, name: &str, settings: &Settings, import: &Interface) -> Result<Exporter<'a>, LoadError> {
        let wanted = &import.name;
        let chosen = chosen_link(settings, wanted).map(|link| &link.provider);
        let of = |all: &'s HashMap<_, Vec<_>>| all.get(wanted.base()).map_or(&[][..], Vec::as_slice);
        // Only those that it could use are looked at, and no more than are needed, since there may be thousands.
        let named = |name: &String| {
            let (all, index) = (of(&self.exporters), self.manifest.components.get_index_of(name));
            let rest: &[Exporter<'a>] = &all[all.partition_point(|it: &Exporter<'_>| Some(it.index) < index)..];
            &rest[..rest.partition_point(|it| Some(it.index) == index)]
        };
        let (known, candidates) = match (chosen, &settings.uses) {
            (Some(chosen), _) => (named(chosen), vec![named(chosen)]),
            (None, Some(uses)) => (of(&self.exporters), uses.iter().map(named).collect()),
            (None, None) => {
                let open: &[Exporter<'a>] = of(&self.open);
                (of(&self.exporters), vec![&open[..open.partition_point(|it| it.index < self.origins.len())]])
            }
        };
        let is_compatible = |it: &Exporter<'_>| it.interface.name.is_compatible(wanted);
        let is_usable = |it: &Exporter<'_>| {
            is_compatible(it) && self.manifest.may_use(name, it.name) && self.obstacle(name, settings, it).is_none()
        };
        let mut usable: Vec<_> = candidates.into_iter().flatten().copied().filter(is_usable).take(20).collect();
        // One component may export two versions of a track.
        usable.sort_by_key(|it| (it.index, it.interface.name != *wanted));
        usable.dedup_by_key(|it| it.index);
        let mut others = known.iter().filter(|it| it.name != name);

        let first_function = import.functions.keys().next().map(|function| format!(" (for `{function}`)"));
        let needs = format!("{name} imports {wanted}{}", first_function.unwrap_or_default());
        match (&usable[..], others.clone().find(|it| is_compatible(it)), others.next()) {
            ([only], ..) => Ok(*only),
            ([first, ..], ..) => {
                let names: Vec<_> = usable.iter().take(10).map(|it| it.name).collect();
                Err(LoadError::new(format!("{needs}, which more than one component exports: {}", names.join(", ")))
                    .help(format!("choose one: `links = {{ \"{}\" = \"{}\" }}`", wanted.base(), first.name)))
            }
            ([], Some(first), _) => {
                // An earlier exporter is the one that was most likely meant, and the manifest has those first.
                let (why, help) = self.obstacle(name, settings, first).expect("it would be usable otherwise");
                Err(LoadError::new(format!("{needs} from {}, which {why}", first.name)).help(help))
            }
            ([], None, Some(other)) => {
                Err(LoadError::new(format!("{needs}, but {} exports {}", other.name, other.interface.name))
                    .help("build both against compatible versions: the same major, or for 0.x the same minor"))
            }
            ([], None, None) => Err(match chosen {
                Some(chosen) => LoadError::new(format!("{needs}, but {chosen} does not export it")).key("links"),
                None => {
                    let is_set = |name: &&String| {
                        self.manifest.components.get(*name).is_some_and(|it| it.settings.set().is_some())
                    };
                    let help = match settings.uses.iter().flatten().find(is_set) {
                        Some(set) => format!(
                            "to call the members of {set}, add `links = {{ \"{}\" = \"{set}\" }}`",
                            wanted.base()
                        ),
                        None => "put a component that exports it before this one, or take the import out of its world"
                            .to_owned(),
                    };
                    LoadError::new(format!("{needs}, which neither the host nor any component provides")).help(help)
                }
            }),
        }
    }

    /// Why `name` cannot link to an exporter, and what to do.
    fn obstacle(&self, name: &str, settings: &Settings, exporter: &Exporter<'_>) -> Option<(String, String)> {
        let (manifest, provider) = (self.manifest, exporter.name);
        let move_it = || format!("put {provider} before {name} in `system.order`");
        let kind = self.codes[exporter.index].kind(&manifest.components[exporter.index].settings);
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
