//! Making the members of plugin sets, which are components that no manifest names.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::Error;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::Semaphore;

use super::loader::Platform;
use super::version::Placement;
use super::{Plan, steps};
use crate::component::Version;
use crate::error::LoadError;
use crate::instance::{Definition, Membership};
use crate::link::Wiring;
use crate::manifest::{self, Diagnostic, Settings, Wasm};
use crate::plan::admit;
use crate::program::{Program, Source, compile_slots};
use crate::sets::{self, Draft, MemberFactory};

impl MemberFactory for Platform {
    fn compile<'a>(
        &'a self,
        name: &'a str,
        source: Arc<Source>,
        limits: (Duration, &'a Semaphore),
    ) -> BoxFuture<'a, Result<Arc<Program>, LoadError>> {
        self.program(name, source, limits, &|_| {}).boxed()
    }

    fn make(self: Arc<Self>, set: &Definition, draft: Draft) -> Result<cotillion_lifecycle::Component, LoadError> {
        let version = self.member(set, draft)?;
        let (definition, driver) = (version.definition.clone(), Arc::new(version));
        let component = cotillion_lifecycle::Component::driven(definition.name(), &definition.spec, driver);
        // It is alone in its system, which should end if it does.
        Ok(steps::configure(component, definition.settings()).critical(true))
    }

    fn purge<'a>(&self, set: &'a Definition, member: &Membership) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(Wiring::of(set).purge(member.bucket_prefix()))
    }

    fn forget(&self, set: &Definition, sha256: &str) {
        let directory = Wiring::of(set).directory();
        let mut components = directory.iter().flat_map(|it| it.components.values()).filter_map(|(_, it)| it.upgrade());
        if !components.any(|it| it.blueprint.planned.sha256 == sha256) {
            self.toolchain.forget(sha256);
        }
    }
}

impl Platform {
    fn member(self: &Arc<Self>, set: &Definition, draft: Draft) -> Result<Version, LoadError> {
        let Draft { name, program, settings: manifest::Member { mut settings, secrets, .. }, component, place } = draft;
        let directory = Wiring::of(set).directory().expect("a plan gives each of its versions a directory");
        let callers: Vec<_> = directory.components.values().filter_map(|(_, planned)| planned.upgrade()).collect();
        // Messages name it by this, and its author need not know where the set's folder is.
        settings.wasm = Wasm::File(name.clone().into());
        let callers = callers.iter().map(|caller| &caller.blueprint);
        let blueprint = admit((&set.blueprint, callers), (&name, &program, settings), &|it| self.provides(it))?;
        let secrets = self.secrets.with(secrets.iter().map(manifest::Secret::expose));
        let placement = Placement {
            component,
            provider: &|name| Some(directory.components.get(name)?.0.clone()),
            excluded: Vec::new(),
            old: None,
            member: place.map(|(membership, journal)| (membership, secrets, journal)),
        };
        self.version(blueprint, placement)
    }

    /// Fills the cache for the members of a set. One that cannot be compiled is no error of the system's.
    pub async fn compile_members(&self, set: &str, settings: &Settings) {
        let slots = &Semaphore::new(compile_slots());
        let compile = async |(name, source): (String, std::io::Result<Source>)| {
            let (component, limits) = (format!("{set}/{name}"), (settings.limits.compile, slots));
            let compiled = match source {
                Ok(source) => self.program(&component, source.into(), limits, &*self.loader.progress).await,
                Err(error) => Err(LoadError::new(error.to_string())),
            };
            compiled.err().inspect(|error| tracing::warn!(component, "{}", error.message));
        };
        let sources = settings.set().into_iter().flat_map(sets::sources);
        stream::iter(sources).for_each_concurrent(compile_slots(), compile).await;
    }
}

impl Plan {
    /// Whether a set would accept the component in `file`, with the settings in the `.toml` file beside it. Nothing is started.
    pub async fn check_plugin(&self, set: &str, file: impl AsRef<Path>) -> Result<(), Diagnostic> {
        let is_set = |version: &&Version| version.definition.settings().set().is_some();
        let version = self
            .entries
            .get(set)
            .filter(is_set)
            .ok_or_else(|| Diagnostic::new(format!("there is no set named `{set}`")))?;
        let checked = async {
            let draft = sets::PluginSet::of(&version.definition).draft(file.as_ref()).await?;
            self.platform.member(&version.definition, draft)
        };
        checked
            .await
            .map(drop)
            .map_err(|error| error.help.into_iter().fold(Diagnostic::new(error.message), Diagnostic::help))
    }
}
