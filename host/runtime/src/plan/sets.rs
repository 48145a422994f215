//! The types around a plugin set: what its members may import, how they are called, and whether one fits both.

use std::sync::Arc;

use wasmtime::component::Type;
use wasmtime::component::types::ComponentFunc;

use super::links::{Resolver, chosen_link, split_imports};
use super::types::{Comparison, Difference, Origins};
use super::{Blueprint, Code, HANDLER, Kind, LIFECYCLE, Link, Planned};
use crate::error::LoadError;
use crate::manifest::{self, Set, Settings};
use crate::program::{Interface, Name, Program};
use crate::value::Fallback;

/// What the host provides to a member without a word in `imports`. Each gives it nothing beyond its own grants.
const ALWAYS: [&str; 5] =
    ["cotillion:call/", "wasi:", "cotillion:lifecycle/", "cotillion:lifecycle-async/", "cotillion:plugins/"];

/// An interface that members may import, as its provider exports it.
pub(crate) struct ProvidedInterface {
    pub interface: Interface,
    provider: String,
    native: Option<String>,
    /// The provider's place in the manifest, and the resources that it imports.
    origins: (usize, Origins),
}

impl ProvidedInterface {
    pub(super) fn link(&self) -> (Link, Option<String>) {
        (
            Link { interface: self.interface.name.to_string(), provider: self.provider.clone(), export: None },
            self.native.clone(),
        )
    }
}

impl Resolver<'_> {
    /// Finds each of a set's `imports` among the components that it uses.
    pub(super) fn offers(
        &self,
        name: &str,
        settings: &Settings,
        set: &Set,
    ) -> Result<Vec<ProvidedInterface>, LoadError> {
        let mut offers = Vec::<ProvidedInterface>::new();
        let used = settings.uses.iter().flatten().filter_map(|name| self.manifest.components.get_full(name));
        for (index, provider, component) in used {
            let code = &self.codes[index];
            let is_wanted = |it: &&Interface| {
                code.kind(&component.settings).is_some_and(Kind::takes_calls)
                    && set.imports.iter().any(|pattern| it.name.fits(pattern))
                    && chosen_link(settings, &it.name).is_none_or(|link| link.provider == *provider)
            };
            for interface in code.exports().iter().filter(is_wanted).cloned() {
                let rival = offers
                    .iter()
                    .find(|it| it.provider != *provider && it.interface.name.is_compatible(&interface.name));
                if let Some(ProvidedInterface { provider: rival, .. }) = rival {
                    let help = format!("choose one: `links = {{ \"{}\" = \"{rival}\" }}`", interface.name.base());
                    let message = format!("{name} may import {} from both {rival} and {provider}", interface.name);
                    return Err(LoadError::new(message).key("imports").help(help));
                }
                let (native, origins) = (code.native().map(str::to_owned), (index, self.origins[index].clone()));
                offers.push(ProvidedInterface { interface, provider: provider.clone(), native, origins });
            }
        }
        let is_met = |pattern: &str| {
            (self.is_hosts)(Name::base_of(pattern)) || offers.iter().any(|it| it.interface.name.fits(pattern))
        };
        let imports = set.imports.iter().map(|it| ("imports", it));
        match imports.chain(settings.links.keys().map(|it| ("links", it))).find(|(_, pattern)| !is_met(pattern)) {
            None => Ok(offers),
            Some((key, pattern)) => Err(LoadError::new(format!("the members of {name} cannot import {pattern}"))
                .key(key)
                .help("it must be in `imports`, and a component in `uses` must export it")),
        }
    }
}

/// Checks an import that `link` ties to a set, and finds the export that it calls.
pub(super) fn dispatch(name: &str, import: &Interface, link: &manifest::Link, set: &Set) -> Result<Link, LoadError> {
    let refuse = |why: String, help: &str| {
        let message = format!("{name} cannot call the set {} through {}: {why}", link.provider, import.name);
        Err(LoadError::new(message).key("links").help(help))
    };
    if let Some(resource) = import.resources.keys().next() {
        let help = "a member may stop between two calls, so pass plain values";
        return refuse(format!("`{resource}` is a resource"), help);
    }
    for (function, ty) in &import.functions {
        let takes_name = ty.params().next().is_some_and(|(_, first)| first == Type::String);
        if !takes_name || !matches!(Fallback::of(ty), Some(Fallback::CallError)) {
            let help = format!("write it as `{function}: func(plugin: string, ARGS) -> result<R, call-error>`");
            return refuse(format!("`{function}` must take a member's name first, and fail with `call-error`"), &help);
        } else if let Err(difference) = without_resources(|it| it.functions(ty, ty)) {
            return refuse(format!("in `{function}`, {difference}"), difference.help);
        }
    }
    match export_for(&import.name, link.export.as_deref(), &set.exports) {
        Some(export) => {
            Ok(Link { interface: import.name.to_string(), provider: link.provider.clone(), export: Some(export) })
        }
        None => refuse(
            "it is not clear which of the set's `exports` that calls".to_owned(),
            &format!("name one of them: `{{ set = \"{}\", export = \"…\" }}`", link.provider),
        ),
    }
}

fn export_for(import: &Name, named: Option<&str>, exports: &[String]) -> Option<String> {
    let is_listed = |name: &str| exports.iter().any(|it| Name::from(name).fits(it) || Name::from(&**it).fits(name));
    if let Some(named) = named {
        return is_listed(named).then(|| named.to_owned());
    }
    // Both are then in one package, and so have one version.
    let (base, version) = import.as_str().split_at(import.base().len());
    let singular = base.strip_suffix('s').map(|base| format!("{base}{version}")).filter(|name| is_listed(name));
    singular.or_else(|| exports.first().filter(|_| exports.len() == 1).cloned())
}

fn without_resources(compare: impl FnOnce(&mut Comparison<'_>) -> Result<(), Difference>) -> Result<(), Difference> {
    compare(&mut Comparison { importer: &mut Origins::default(), provider: (0, &Origins::default()) })
}

/// Whether a function that is tied to a set can call this function of a member.
pub(crate) fn fits_dispatch(wanted: &ComponentFunc, found: &ComponentFunc) -> bool {
    without_resources(|it| it.dispatch(wanted, found)).is_ok()
}

/// Plans a member of `set`, or says why it is refused. `callers` are the other components of the set's plan.
pub(crate) fn admit<'a>(
    (set, callers): (&Blueprint, impl Iterator<Item = &'a Blueprint>),
    (name, program, settings): (&str, &Arc<Program>, Settings),
    is_hosts: &dyn Fn(&str) -> bool,
) -> Result<Blueprint, LoadError> {
    let keys = set.settings.set().expect("only a set has members");
    let exports = |pattern: &String| program.exports.iter().any(|it| it.name.fits(pattern));
    if !keys.exports.is_empty() && !keys.exports.iter().any(exports) {
        let own: Vec<_> = program.exports.iter().take(10).map(|it| it.name.as_str()).collect();
        let own = if own.is_empty() { "no interface".to_owned() } else { own.join(", ") };
        let message = format!("{name} must export {}, but exports {own}", keys.exports.join(" or "));
        return Err(LoadError::new(message).help("build it for the world that the application gives to its plugins"));
    }
    for caller in callers {
        for link in caller.planned.links.iter().filter(|link| link.provider == set.planned.name) {
            check_exports(name, program, caller, link)?;
        }
    }
    let code = Code::Wasm(program.clone());
    let (links, natives) = links(name, &code, set, is_hosts)?.into_iter().unzip();
    let kind = match program.exports_any(LIFECYCLE) {
        true => Kind::Service,
        false if program.exports_any(HANDLER) => Kind::WarmHandler,
        false => Kind::Library,
    };
    let (sha256, is_async) = (program.sha256.clone(), program.is_async);
    let planned = Planned { name: name.to_owned(), kind, sha256, is_async, listen: None, links };
    Ok(Blueprint { planned, settings: Arc::new(settings), code, natives, offers: Vec::new(), unlinked: Vec::new() })
}

/// A member may lack any function that a caller wants, but must not have it with other types.
fn check_exports(name: &str, program: &Program, caller: &Blueprint, link: &Link) -> Result<(), LoadError> {
    let export = link.export.as_ref().and_then(|pattern| program.exports.iter().find(|it| it.name.fits(pattern)));
    let Some((import, export)) = caller.import(link).zip(export) else { return Ok(()) };
    for (function, wanted) in &import.functions {
        let Some(found) = export.functions.get(function) else { continue };
        without_resources(|it| it.dispatch(wanted, found)).map_err(|difference| {
            let message =
                format!("{} cannot call `{function}` in {} of {name}: {difference}", caller.planned.name, export.name);
            LoadError::new(message).help("build it against the application's WIT")
        })?;
    }
    Ok(())
}

fn links(
    name: &str,
    code: &Code,
    set: &Blueprint,
    is_hosts: &dyn Fn(&str) -> bool,
) -> Result<Vec<(Link, Option<String>)>, LoadError> {
    let allowed = &set.settings.set().expect("only a set has members").imports;
    let refuse = |import: &Interface| {
        let all: Vec<_> = ["WASI"].into_iter().chain(allowed.iter().map(String::as_str)).collect();
        LoadError::new(format!("{name} imports {}, which plugins here may not", import.name))
            .help(format!("take it out of its world; it may import {}", all.join(", ")))
    };
    let is_allowed = |import: &Name| {
        ALWAYS.iter().any(|start| import.as_str().starts_with(start)) || allowed.iter().any(|it| import.fits(it))
    };
    let mut from_host = code.program().into_iter().flat_map(|it| &it.imports).filter(|it| is_hosts(it.name.base()));
    if let Some(import) = from_host.find(|it| !it.functions.is_empty() && !is_allowed(&it.name)) {
        return Err(refuse(import));
    }
    let ((mut origins, imports), mut links) = (split_imports(code, is_hosts), Vec::new());
    for import in imports {
        let compatible = set.offers.iter().filter(|it| it.interface.name.is_compatible(&import.name));
        let offer = match compatible.min_by_key(|it| it.interface.name != import.name) {
            _ if import.functions.is_empty() && import.resources.is_empty() => continue,
            None if import.functions.is_empty() => continue,
            offer => offer.ok_or_else(|| refuse(import))?,
        };
        if offer.native.is_none() {
            let mut comparison = Comparison { importer: &mut origins, provider: (offer.origins.0, &offer.origins.1) };
            comparison.interfaces(import, &offer.interface).map_err(|difference| {
                LoadError::new(format!("{name} cannot import {}: {difference}", import.name))
                    .help("build it against the application's WIT")
            })?;
        }
        let (link, native) = offer.link();
        links.push((Link { interface: import.name.to_string(), ..link }, native));
    }
    Ok(links)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_import_calls_its_singular_or_the_only_export_or_the_one_that_is_named() {
        for (import, named, exports, found) in [
            ("a:b/hooks", None, &["a:b/hook", "a:b/other"][..], Some("a:b/hook")),
            ("a:b/hooks@2.1.0", None, &["a:b/hook"], Some("a:b/hook@2.1.0")),
            ("a:b/hooks@2.1.0", None, &["a:b/hook@1", "a:b/hook@2"], Some("a:b/hook@2.1.0")),
            ("a:b/dispatch", None, &["a:b/hook@1"], Some("a:b/hook@1")),
            ("a:b/dispatch", None, &["a:b/hook", "a:b/other"], None),
            ("a:b/dispatch", Some("a:b/hook@2"), &["a:b/hook", "a:b/other"], Some("a:b/hook@2")),
            ("a:b/hooks", Some("a:b/absent"), &["a:b/hook"], None),
        ] {
            let exports: Vec<_> = exports.iter().map(ToString::to_string).collect();
            assert_eq!(super::export_for(&import.into(), named, &exports).as_deref(), found, "{import} {exports:?}");
        }
    }
}
