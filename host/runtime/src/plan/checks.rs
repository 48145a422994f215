//! Whether a component's keys fit its program and this machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Kind, Planned};
use crate::manifest::{Allow, Settings};
use crate::program::Program;
use crate::unfit::Unfit;
use crate::version::Version;
use crate::{Diagnostic, Manifest};

pub(super) fn kind(name: &str, settings: &Settings, program: &Program) -> Result<Kind, Unfit> {
    let kind = Kind::of(program, Some(settings)).ok_or_else(|| {
        Unfit::new(format!("{name} exports nothing that the host can start or call")).help(
            "build it for a world that exports `cotillion:lifecycle/lifecycle@0.1.0`, a `wasi:http` handler or \
             `wasi:cli/run`; in Rust, end with `cotillion_sdk::component!`",
        )
    })?;
    if settings.run.is_some() && program.known.run.is_none() {
        let message = format!("{name} has a `run` key, but does not export `wasi:cli/run`");
        return Err(Unfit::new(message).key("run").help("remove `run`, or build it as a command"));
    }
    if settings.listen.is_some() && program.known.handler.is_none() {
        let message = format!("{name} has a `listen` key, but exports no `wasi:http` handler");
        let help =
            "export `wasi:http/incoming-handler`; a component that opens its own socket takes `allow.bind` instead";
        return Err(Unfit::new(message).key("listen").help(help));
    }
    if settings.listen.is_some() && settings.run.is_some() {
        let message = format!("{name} cannot both run as a command and serve HTTP");
        return Err(Unfit::new(message).key("run").help("remove `run` or `listen`"));
    }
    Ok(kind)
}

pub(super) fn folders(allow: &Allow, cache_dir: &Path) -> Result<(), Unfit> {
    for (key, folders) in [("allow.read", &allow.read), ("allow.write", &allow.write)] {
        for folder in folders {
            let shown = folder.host.display();
            let real = (folder.host.read_dir().and_then(|_| folder.host.canonicalize()))
                .map_err(|error| Unfit::new(format!("cannot open the folder {shown}: {error}")).key(key))?;
            // A link on the way to the cache could be turned to point elsewhere, so its parents count too.
            let cache = std::path::absolute(cache_dir).unwrap_or_else(|_| cache_dir.to_owned());
            let covers_cache = cache.ancestors().any(|path| resolved(path).starts_with(&real));
            if key == "allow.write" && (covers_cache || real.starts_with(resolved(&cache))) {
                let message = format!("`allow.write` on {shown} covers the compile cache, {}", cache.display());
                let help =
                    "the host runs the cache as native code; grant another folder, or move the cache with --cache-dir";
                return Err(Unfit::new(message).key(key).help(help));
            }
        }
    }
    Ok(())
}

/// `path` with no symbolic links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}

pub(super) fn warnings<'a>(
    manifest: &Manifest,
    components: impl Iterator<Item = (&'a Planned, &'a Version)> + Clone,
) -> Vec<Diagnostic> {
    let links = components.clone().flat_map(|(planned, _)| &planned.links);
    let providers: HashSet<_> = links.map(|link| link.provider.as_str()).collect();
    let mut warnings = Vec::new();
    for (Planned { name, kind, listen, is_async, .. }, Version { settings, program, .. }) in components {
        let mut warn = |unfit: Unfit| warnings.push(unfit.at(manifest, name).warning());
        for need in program.imports.needs().filter(|need| !(need.is_granted)(&settings.allow)) {
            let message = format!("{name} imports {}, but has no `{}`", need.what, need.keys.join("` or `"));
            warn(Unfit::new(message).help(format!("if it uses that, add a line such as `{}`", need.example)));
        }
        if listen.is_some() && *kind == Kind::Service && settings.instances.is_none_or(|count| count == 1) && !is_async
        {
            let message = format!("{name} listens with one instance, so it serves one request at a time");
            warn(Unfit::new(message).key("listen").help("add `instances = 8`, unless its state must be in one place"));
        }
        if listen.is_none() && matches!(kind, Kind::Handler | Kind::WarmHandler) {
            let message = format!("{name} is an HTTP handler, but has no `listen`");
            warn(Unfit::new(message).help("add `listen = \"127.0.0.1:8080\"`"));
        }
        let is_used = program.known.callable.is_some() || program.known.worker.is_some() || providers.contains(&**name);
        if *kind == Kind::Library && !is_used {
            let exports: Vec<_> = program.exports.iter().map(|interface| interface.name.to_string()).collect();
            let message = format!("{name} has no start, and nothing links to what it exports: {}", exports.join(", "));
            warn(Unfit::new(message).help("to be started, it must export `cotillion:lifecycle/lifecycle@0.1.0`"));
        }
    }
    warnings
}
