//! Whether a component's keys fit its code.

use std::collections::HashSet;

use bytesize::ByteSize;

use super::{Blueprint, CALLABLE, Code, HANDLER, Kind, OUTCOME, Planned, RUN, WORKER, diagnose, needs};
use crate::error::LoadError;
use crate::manifest::{Diagnostic, Manifest, Recycle, Settings};

pub(super) fn kind(name: &str, settings: &Settings, code: &Code) -> Result<Kind, LoadError> {
    let exports = |interfaces| code.program().is_some_and(|program| program.exports_any(interfaces));
    let kind = code.kind(settings).ok_or_else(|| {
        LoadError::new(format!("{name} exports nothing that the host can start or call")).help(
            "build it for a world that exports `cotillion:lifecycle/lifecycle@0.1.0`, a `wasi:http` handler or \
             `wasi:cli/run`; in Rust, end with `cotillion_sdk::component!`",
        )
    })?;
    if let Some(key) = settings.run.map(|_| "run").or(settings.schedule.as_ref().map(|_| "schedule"))
        && !exports(RUN)
    {
        let message = format!("{name} has a `{key}` key, but does not export `wasi:cli/run`");
        return Err(LoadError::new(message).key(key).help(format!("remove `{key}`, or build it as a command")));
    }
    if settings.listen.is_some() && !exports(HANDLER) {
        let message = format!("{name} has a `listen` key, but exports no `wasi:http` handler");
        let help =
            "export `wasi:http/incoming-handler`; a component that opens its own socket takes `allow.bind` instead";
        return Err(LoadError::new(message).key("listen").help(help));
    }
    if settings.listen.is_some() && settings.run.is_some() {
        let message = format!("{name} cannot both run as a command and serve HTTP");
        return Err(LoadError::new(message).key("run").help("remove `run` or `listen`"));
    }
    if settings.recycle != Recycle::default() && !kind.takes_calls() {
        let message = format!("{name} has a `recycle` key, but keeps no instance between calls");
        return Err(LoadError::new(message).key("recycle").help("remove `recycle`, or give a handler `instances`"));
    }
    Ok(kind)
}

pub(crate) fn warnings<'a>(
    manifest: &Manifest,
    components: impl Iterator<Item = &'a Blueprint> + Clone,
) -> Vec<Diagnostic> {
    let links = components.clone().flat_map(|blueprint| &blueprint.planned.links);
    let providers: HashSet<_> = links.map(|link| link.provider.as_str()).collect();
    let routed: HashSet<_> = manifest.listeners.values().flat_map(|it| &it.routes).map(|route| &route.to).collect();
    let mut warnings = manifest.warnings.clone();
    for Blueprint { planned: Planned { name, kind, listen, is_async, .. }, settings, code, unlinked, .. } in components
    {
        let Some(program) = code.program() else { continue };
        if program.footprint.memory > settings.limits.memory {
            let (need, most) = (ByteSize(program.footprint.memory), ByteSize(settings.limits.memory));
            let error =
                LoadError::new(format!("{name} starts with {need} of memory, over its `limits.memory` of {most}"));
            let error = diagnose(manifest, name, error.key("limits.memory").help("raise the limit, with room to grow"));
            warnings.push(if settings.critical { error } else { error.warning() });
        }
        let mut warn = |error| warnings.push(diagnose(manifest, name, error).warning());
        for import in unlinked {
            warn(LoadError::new(format!("{name} imports {import}, which nothing provides, so a call to it will trap")));
        }
        // An interpreter imports all that any program might use.
        let is_script = !program.libraries.is_empty() || program.imports.iter().any(|it| it.name.base() == OUTCOME);
        for need in needs(program).filter(|need| !is_script && !(need.is_granted)(&settings.allow)) {
            let message = format!("{name} imports {}, but has no `{}`", need.what, need.keys.join("` or `"));
            warn(LoadError::new(message).help(format!("if it uses that, add a line such as `{}`", need.example)));
        }
        let is_served = listen.is_some() || routed.contains(name);
        if is_served && *kind == Kind::Service && settings.instances.is_none_or(|count| count == 1) && !is_async {
            let message = format!("{name} listens with one instance, so it serves one request at a time");
            warn(
                LoadError::new(message)
                    .key("listen")
                    .help("add `instances = 8`, unless its state must be in one place"),
            );
        }
        if !is_served && (*kind == Kind::Handler || kind.takes_calls()) && program.exports_any(HANDLER) {
            let message = format!("{name} is an HTTP handler, but has no `listen`");
            warn(LoadError::new(message).help("add `listen = \"127.0.0.1:8080\"`"));
        }
        let is_used = program.exports_any(CALLABLE) || program.exports_any(WORKER) || providers.contains(&**name);
        if *kind == Kind::Library && !is_used {
            let exports: Vec<_> = program.exports.iter().map(|interface| interface.name.to_string()).collect();
            let message = format!("{name} has no start, and nothing links to what it exports: {}", exports.join(", "));
            warn(LoadError::new(message).help("to be started, it must export `cotillion:lifecycle/lifecycle@0.1.0`"));
        }
    }
    warnings
}
