//! The `[listeners]` of a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::loader::{Platform, Problems};
use super::plan::Previous;
use crate::component::Version;
use crate::manifest::{self, Manifest};
use crate::plan::Kind;
use crate::triggers::http::{Handler, Identity, Listener};

pub(super) type Listeners = BTreeMap<String, Arc<Listener>>;

/// What a listener is called in the lifecycle, where it has a start and a drain as a component does.
pub(super) fn step_name(listener: &str) -> String {
    format!("listeners.{listener}")
}

impl Platform {
    /// Those that are unchanged since `previous` are kept, and in a reload of one component they all are.
    pub fn listeners(
        &self,
        manifest: &Manifest,
        entries: &IndexMap<String, Version>,
        previous: Option<Previous<'_>>,
    ) -> Result<Listeners, Problems> {
        let (mut listeners, mut problems) = (Listeners::new(), Problems::default());
        let mut refuse = |name: &str, key, message: String, help: &str| {
            problems.0.push((step_name(name), manifest.listener_diagnostic(name, key, message).help(help)))
        };
        match previous {
            Some(Previous { plan, only: Some(_) }) => listeners = plan.listeners.clone(),
            _ => {
                for (name, settings) in &manifest.listeners {
                    let old = previous.and_then(|it| it.plan.listeners.get(name));
                    match self.listener(manifest, (name, settings), entries, old) {
                        Ok(listener) => _ = listeners.insert(name.clone(), listener),
                        Err(why) => {
                            refuse(name, "tls", why, "it takes a certificate, its chain and its key, in PEM form")
                        }
                    }
                }
            }
        }
        for (name, listener) in &listeners {
            for definition in listener.components().into_iter().map(|name| &entries[name].definition) {
                let kind = definition.kind();
                let serves = definition.get::<Handler>().is_some() && (kind.takes_calls() || kind == Kind::Handler);
                if !serves && kind != Kind::Set {
                    let message = format!("a route leads to {}, which serves no HTTP", definition.name());
                    refuse(name, "routes", message, "it must export a `wasi:http` handler, and not run as a command");
                }
            }
        }
        problems.or(listeners)
    }

    fn listener(
        &self,
        manifest: &Manifest,
        (name, settings): (&str, &manifest::Listener),
        entries: &IndexMap<String, Version>,
        old: Option<&Arc<Listener>>,
    ) -> Result<Arc<Listener>, String> {
        let identity = settings.tls.as_ref().filter(|_| !manifest.lacks_secrets).map(Identity::load).transpose()?;
        if let Some(old) = old.filter(|old| old.is_same(settings, identity.as_ref())) {
            return Ok(old.clone());
        }
        let destination = |route| manifest.destination(route).map(|it| (entries[&it.component].component.clone(), it));
        let destinations = settings.routes.iter().map(destination).collect::<Result<_, _>>()?;
        let port = self.ports.get(settings.listen, &step_name(name));
        Ok(Arc::new(Listener::new(name, settings.clone(), destinations, identity, port)))
    }
}
