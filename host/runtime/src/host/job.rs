//! Running a command on request, in a whole system or in as much of one as it needs.

use std::collections::HashSet;
use std::time::SystemTime;

use cotillion_lifecycle::{Error, ErrorKind};

use super::loader::Platform;
use super::{Host, Loader, Plan};
use crate::manifest::{Diagnostic, Manifest};
use crate::plan::Kind;
use crate::triggers::schedule::Scheduled;

impl Loader {
    /// Plans one command and what it uses, with no listener and no schedule. Start that, and then [run](Host::run) it.
    pub async fn load_job(&self, mut manifest: Manifest, name: &str) -> Result<Plan, Diagnostic> {
        let job = manifest.components.get_mut(name).map(|it| &mut it.settings);
        let job = job.ok_or_else(|| Diagnostic::new(format!("the manifest has no component named {name}")))?;
        job.schedule.get_or_insert_default();
        manifest.listeners.clear();
        manifest.components.values_mut().for_each(|it| it.settings.listen = None);

        // The manifest says what it may use, and only the code says what it does.
        let reachable = closure(&manifest, name, |user, other| manifest.may_use(user, other));
        manifest.retain(|name| reachable.contains(name));
        let platform = Platform::new(&self.clone().schedules(false), manifest.engine);
        let codes = platform.codes(&manifest, Vec::new()).await?;
        if !codes[codes.len() - 1].program().is_some_and(|program| program.exports_any(crate::plan::RUN)) {
            return Err(manifest.diagnostic(name, "wasm", format!("{name} is not a command")));
        }
        let whole = Plan::new(platform.clone(), manifest.clone(), &codes, None)?;
        let used = closure(whole.manifest(), name, |user, other| {
            let [user, other] = [user, other].map(|name| &whole.entries[name].definition.blueprint);
            let is_named = user.settings.uses.as_ref().map(|uses| uses.contains(&other.planned.name));
            // Only a service is given handles.
            let may_take_handle = user.planned.kind == Kind::Service
                && other.planned.kind.takes_calls()
                && whole.manifest().may_use(&user.planned.name, &other.planned.name);
            is_named.unwrap_or(may_take_handle) || user.planned.links.iter().any(|it| it.provider == other.planned.name)
        });
        let codes = manifest.components.keys().zip(codes).filter(|(name, _)| used.contains(*name));
        let codes: Vec<_> = codes.map(|(_, code)| code).collect();
        manifest.retain(|name| used.contains(name));
        Ok(Plan::new(platform, manifest, &codes, None)?)
    }
}

/// `name`, and all that it uses directly or not. Those come before it, so one pass finds them.
fn closure(manifest: &Manifest, name: &str, uses: impl Fn(&str, &str) -> bool) -> HashSet<String> {
    let mut found = HashSet::from([name.to_owned()]);
    for other in manifest.components.keys().rev() {
        if found.iter().any(|user| uses(user, other)) {
            found.insert(other.clone());
        }
    }
    found
}

impl Host {
    /// Runs a scheduled command now, unless it is running. It goes on if the future is dropped.
    pub async fn run(&self, name: &str) -> Result<(), Error> {
        let begun = self.scheduled(name, |it| it.timetable.begin()).unwrap_or(Err("is not a scheduled command"));
        begun.map_err(|why| Error::new(ErrorKind::Host, format!("{name} {why}")))?.await.map_err(Error::component)?
    }

    /// When a scheduled command next falls due.
    pub fn next_run(&self, name: &str) -> Option<SystemTime> {
        self.scheduled(name, |it| it.timetable.next())?
    }

    fn scheduled<T>(&self, name: &str, act: impl FnOnce(&Scheduled) -> T) -> Option<T> {
        self.plan().entries.get(name)?.definition.get().map(act)
    }
}
