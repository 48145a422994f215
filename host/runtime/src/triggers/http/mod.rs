//! Serving a component's `wasi:http` handler.

mod body;
mod exchange;
mod handler;
mod port;
mod server;
mod watchdog;

use std::sync::Arc;

use cotillion_lifecycle::{Error, ErrorKind, Traffic};
use futures::future::BoxFuture;
use tokio::sync::Notify;

use self::exchange::HandlerExport;
use self::handler::Owner;
pub(crate) use self::port::{Port, Ports};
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
    /// With no `listen` it has none, but may yet get the requests that were waiting for the version before it.
    pub port: Option<Arc<Port>>,
}

impl Trigger for Http {
    fn open(&self, version: &Version, traffic: &Traffic) -> Result<(), Error> {
        let Some(port) = &self.port else { return Ok(()) };
        let (handler, definition) = (self.handler.clone(), version.definition.clone());
        port.open(Arc::new(Owner { handler, definition, traffic: traffic.clone() })).map_err(|error| {
            let message = format!("The component {} cannot listen on {}: {error}", traffic.name(), port.address);
            Error::new(ErrorKind::Host, message)
        })
    }

    fn serve(&self) {
        self.port.iter().for_each(|port| port.serve(&self.handler));
    }

    fn close(&self) -> Option<BoxFuture<'static, ()>> {
        let connections = self.port.as_ref()?.close(&self.handler)?.close();
        Some(Box::pin(async { _ = connections.await }))
    }

    fn cut(&self) {
        self.handler.cut.notify_waiters();
    }
}
