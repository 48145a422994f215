//! Serving `wasi:http` handlers, on their own ports and behind listeners.

mod access;
mod body;
mod endpoint;
mod exchange;
mod handler;
mod listener;
mod origin;
mod path;
mod port;
mod rules;
mod server;
mod tls;
mod watchdog;

use std::sync::Arc;

use cotillion_lifecycle::pool::VersionId;
use cotillion_lifecycle::{Error, Traffic};
use futures::future::BoxFuture;
use tokio::sync::Notify;

use self::endpoint::{Endpoint, Routing};
use self::exchange::HandlerExport;
pub(crate) use self::listener::Listener;
pub(crate) use self::port::{Port, Ports};
pub(crate) use self::tls::Identity;
use crate::component::{Trigger, Version};
use crate::instance::Template;

/// The handler of one version, which a request finds through whichever instance it gets.
pub(crate) struct Handler {
    export: HandlerExport,
    /// Tells the requests in progress that they have outlasted a drain.
    cut: Notify,
}

impl Handler {
    pub fn new(template: &Template) -> wasmtime::Result<Option<Arc<Self>>> {
        Ok(HandlerExport::of(template)?.map(|export| Arc::new(Self { export, cut: Notify::new() })))
    }
}

pub(crate) struct Http {
    pub handler: Arc<Handler>,
    pub version: VersionId,
    /// With no `listen` it has none, but may yet get the requests that were waiting for the version before it.
    pub port: Option<Arc<Port>>,
}

impl Trigger for Http {
    fn open(&self, version: &Version, traffic: &Traffic) -> Result<(), Error> {
        let Some(port) = &self.port else { return Ok(()) };
        let routing = Routing::Component(version.definition.clone());
        port.open(Endpoint {
            name: traffic.name().to_owned(),
            version: self.version,
            traffic: traffic.clone(),
            routing,
        })
    }

    fn serve(&self) {
        self.port.iter().for_each(|port| port.serve(self.version));
    }

    fn close(&self) -> Option<BoxFuture<'static, ()>> {
        self.port.as_ref()?.close(self.version)
    }

    fn cut(&self) {
        self.handler.cut.notify_waiters();
    }
}
