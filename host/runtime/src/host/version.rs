//! Making one version of a component: its extensions, its links and its triggers.

use std::any::Any;
use std::sync::Arc;

use cotillion_lifecycle::pool::{VersionId, VersionSpec};

use super::loader::Platform;
use crate::component::{Component, Trigger, Version};
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Cpu, Definition, Membership, Template};
use crate::link::{Handle, Wiring};
use crate::net::{Access, Network, Resolver, Trust};
use crate::plan::{Blueprint, Code, Kind};
use crate::sets::{PluginSet, SetTrigger};
use crate::telemetry::{Journal, Log, Secrets};
use crate::triggers::command::Command;
use crate::triggers::http::{Handler, Http};
use crate::triggers::schedule::Scheduled;
use crate::triggers::service::Service;
use crate::triggers::worker::Worker;

/// How many calls may wait for a set that is being replaced.
const SET_QUEUE: u32 = 1024;

/// Where a version stands among the others.
pub(super) struct Placement<'a> {
    pub component: Arc<Component>,
    pub provider: &'a dyn Fn(&str) -> Option<Arc<Component>>,
    /// The older versions of its callers that its types do not fit.
    pub excluded: Vec<VersionId>,
    /// The version that it is to replace.
    pub old: Option<&'a Definition>,
    pub member: Option<(Membership, Arc<Secrets>, Arc<Journal>)>,
}

impl Platform {
    pub fn version(self: &Arc<Self>, blueprint: Blueprint, placement: Placement<'_>) -> Result<Version, LoadError> {
        let Placement { component, provider, excluded, old, member } = placement;
        let (name, settings) = (&blueprint.planned.name.clone(), blueprint.settings.clone());
        let (instances, queue_limit) = match blueprint.code {
            Code::Set => (1, SET_QUEUE),
            _ => (settings.instances.unwrap_or(1), settings.limits.queue),
        };
        let secrets = member.as_ref().map_or(&self.secrets, |(_, secrets, _)| secrets).clone();
        let mut log = Log::new(name, settings.limits.log_rate, secrets, component.counters.clone(), self.loader.traced);
        log.journal = member.as_ref().map(|(.., journal)| journal.clone());
        let mut definition = Definition {
            spec: VersionSpec { id: VersionId::new(), instances, queue_limit, excluded: excluded.into() },
            blueprint,
            log: Arc::new(log),
            pool: component.pool.clone(),
            cpu: Cpu::new(component.permits.clone(), component.counters.clone(), settings.limits.cpu),
            template: None,
            is_exclusive: false,
            extensions: Vec::new(),
            attachments: Vec::new(),
            value: None.into(),
            membership: member.map(|(membership, ..)| membership),
        };
        let bad_export = |error| LoadError::bad_export(&settings.wasm, &error);
        let triggers = match &definition.blueprint.code {
            Code::Native(provider, _) => {
                let (provider, trust) = (self.loader.providers[provider].clone(), Trust::load(&settings.tls)?);
                let network = Network::new(&settings.allow, self.admin_port.clone());
                definition.attachments.push(Arc::new(Access { network, resolver: Resolver::default(), trust }));
                vec![provider.trigger(&mut definition)]
            }
            Code::Set => {
                // Otherwise each member would be refused for it.
                Trust::load(&settings.tls)?;
                let wiring = Arc::new(Wiring::new(&definition, None, provider).map_err(bad_export)?);
                let set = PluginSet::after(old.and_then(Definition::get), &definition, self.clone());
                definition.attachments.extend([wiring.clone() as Arc<dyn Any + Send + Sync>, Arc::new(set.clone())]);
                vec![boxed(wiring), boxed(SetTrigger::new(set))]
            }
            Code::Wasm(program) => {
                let template = self.template(program, &definition.blueprint)?;
                let info = ComponentInfo { name, settings: &settings, log: &definition.log, template: &template };
                definition.extensions =
                    self.extensions.iter().map(|it| it.configure(&info)).collect::<Result<_, _>>()?;
                let triggers = self.triggers(&template, provider, old, &mut definition);
                definition.template = Some(template);
                triggers.map_err(bad_export)?
            }
        };
        let value = Arc::new(Handle::hosted(component.clone()));
        Ok(Version { component, definition: Arc::new(definition), triggers: triggers.into(), value })
    }

    fn triggers(
        &self,
        template: &Template,
        provider: &dyn Fn(&str) -> Option<Arc<Component>>,
        old: Option<&Definition>,
        definition: &mut Definition,
    ) -> wasmtime::Result<Vec<Box<dyn Trigger>>> {
        let kind = definition.kind();
        let (wiring, handler) = (Arc::new(Wiring::new(definition, Some(template), provider)?), Handler::new(template)?);
        definition.attachments.push(wiring.clone());
        definition.attachments.extend(handler.clone().map(|handler| handler as Arc<dyn Any + Send + Sync>));
        let scheduled = (kind == Kind::ScheduledCommand).then(|| {
            Scheduled::new(template, definition.spec.id, old.and_then(Definition::get), self.loader.schedules)
        });
        let scheduled = scheduled.transpose()?.flatten();
        definition.attachments.extend(scheduled.clone().map(|it| it as Arc<dyn Any + Send + Sync>));
        let version = definition.spec.id;
        let port = definition.settings().listen.map(|address| self.ports.get(address, definition.name()));
        let triggers = [
            Some(boxed(wiring)),
            Service::new(template)?.filter(|_| kind == Kind::Service).map(boxed),
            Command::new(template)?.filter(|_| kind.is_command()).map(boxed),
            scheduled.map(boxed),
            Worker::new(template, definition.spec.instances)?.filter(|_| kind.takes_calls()).map(boxed),
            handler.map(|handler| boxed(Http { handler, version, port })),
        ];
        Ok(triggers.into_iter().flatten().collect())
    }
}

fn boxed(trigger: impl Trigger) -> Box<dyn Trigger> {
    Box::new(trigger)
}
