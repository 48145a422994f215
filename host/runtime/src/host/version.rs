//! Making one version of a component: its extensions, its links and its triggers.

use std::any::Any;
use std::sync::Arc;

use cotillion_lifecycle::pool::{Terms, VersionId};
use indexmap::IndexMap;

use super::loader::Platform;
use crate::component::{Component, Trigger, Version};
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Cpu, Definition, Template};
use crate::link::{Handle, Wiring};
use crate::plan::{Blueprint, Code, Kind};
use crate::telemetry::Log;
use crate::triggers::command::Command;
use crate::triggers::http::{Handler, Http};
use crate::triggers::service::Service;
use crate::triggers::worker::Worker;

/// Where a version stands among the others.
pub(super) struct Surroundings<'a> {
    pub component: Arc<Component>,
    pub earlier: &'a IndexMap<String, Version>,
    /// The older versions of its callers that its types do not fit.
    pub excluded: Vec<VersionId>,
}

impl Platform {
    pub fn version(&self, blueprint: Blueprint, surroundings: Surroundings<'_>) -> Result<Version, LoadError> {
        let Surroundings { component, earlier, excluded } = surroundings;
        let (name, settings) = (&blueprint.planned.name.clone(), blueprint.settings.clone());
        let (instances, queue_limit) = (settings.instances.unwrap_or(1), settings.limits.queue);
        let mut definition = Definition {
            terms: Terms { id: VersionId::new(), instances, queue_limit, excluded: excluded.into() },
            blueprint,
            log: Log::new(
                name,
                settings.limits.log_rate,
                self.secrets.clone(),
                component.counters.clone(),
                self.loader.traced,
            ),
            pool: component.pool.clone(),
            cpu: Cpu::new(component.permits.clone(), component.counters.clone(), settings.limits.cpu),
            template: None,
            extensions: Vec::new(),
            attachments: Vec::new(),
            value: None.into(),
        };
        let triggers = match &definition.blueprint.code {
            Code::Native(provider, _) => vec![self.loader.providers[provider].clone().trigger()],
            Code::Wasm(program) => {
                let template = self.template(program, &definition.blueprint)?;
                let info = ComponentInfo { name, settings: &settings, log: &definition.log, template: &template };
                definition.extensions =
                    self.extensions.iter().map(|it| it.configure(&info)).collect::<Result<_, _>>()?;
                let triggers = self.triggers(&template, earlier, &mut definition);
                definition.template = Some(template);
                triggers.map_err(|error| LoadError::bad_export(&settings.wasm, &error))?
            }
        };
        let value = Arc::new(Handle::hosted(component.clone()));
        Ok(Version { component, definition: Arc::new(definition), triggers: triggers.into(), value })
    }

    fn triggers(
        &self,
        template: &Template,
        earlier: &IndexMap<String, Version>,
        definition: &mut Definition,
    ) -> wasmtime::Result<Vec<Box<dyn Trigger>>> {
        fn boxed(trigger: impl Trigger) -> Box<dyn Trigger> {
            Box::new(trigger)
        }
        let (kind, links) = (definition.kind(), definition.blueprint.planned.links.iter());
        // A provider that is missing here has an error of its own.
        let links = links.filter_map(|link| Some((link, earlier.get(&link.provider)?.component.clone()))).collect();
        let (wiring, handler) = (Arc::new(Wiring::new(template, kind.takes_calls(), links)?), Handler::new(template)?);
        definition.attachments.push(wiring.clone());
        definition.attachments.extend(handler.clone().map(|handler| handler as Arc<dyn Any + Send + Sync>));
        let port = definition.settings().listen.map(|address| self.ports.get(address, definition.name()));
        let triggers = [
            Some(boxed(wiring)),
            Service::new(template)?.filter(|_| kind == Kind::Service).map(boxed),
            Command::new(template)?.filter(|_| kind.is_command()).map(boxed),
            Worker::new(template, definition.terms.instances)?.filter(|_| kind.takes_calls()).map(boxed),
            handler.map(|handler| boxed(Http { handler, port })),
        ];
        Ok(triggers.into_iter().flatten().collect())
    }
}
