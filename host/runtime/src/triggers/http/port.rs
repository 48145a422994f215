//! A port belongs to its address. It outlives instances and versions, and passes to a component or a listener of another name.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use cotillion_lifecycle::pool::VersionId;
use cotillion_lifecycle::{Error, ErrorKind, Event};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::endpoint::{Endpoint, Routing};
use super::server::Server;

/// The ports of one host.
#[derive(Default)]
pub(crate) struct Ports(Mutex<HashMap<Key, Weak<Port>>>);

/// Port 0 stands for a different port in each component, so there the component's name is part of the key.
type Key = (SocketAddr, Option<String>);

impl Ports {
    pub fn get(&self, address: SocketAddr, name: &str) -> Arc<Port> {
        let mut ports = self.0.lock();
        if ports.len() == ports.capacity() {
            ports.retain(|_, port| port.strong_count() > 0);
        }
        let known = ports.entry((address, (address.port() == 0).then(|| name.to_owned()))).or_default();
        let port = known.upgrade().unwrap_or_else(|| Arc::new(Port { address, open: Mutex::new(None) }));
        *known = Arc::downgrade(&port);
        port
    }
}

pub(crate) struct Port {
    address: SocketAddr,
    open: Mutex<Option<Open>>,
}

struct Open {
    server: Server,
    /// The versions that have it open. It closes with the last.
    endpoints: Vec<Arc<Endpoint>>,
}

impl Port {
    pub(super) fn open(&self, endpoint: Endpoint) -> Result<(), Error> {
        let (endpoint, mut guard) = (Arc::new(endpoint), self.open.lock());
        let taken = |error| {
            let what = if matches!(endpoint.routing, Routing::Component(_)) { "component" } else { "listener" };
            Error::new(
                ErrorKind::Host,
                format!("The {what} {} cannot listen on {}: {error}", endpoint.name, self.address),
            )
        };
        let open = match &mut *guard {
            Some(open) => open,
            none => none.insert(Open {
                server: Server::bind(self.address, endpoint.clone()).map_err(taken)?,
                endpoints: Vec::new(),
            }),
        };
        let (is_news, address) = (open.endpoints.iter().all(|other| other.name != endpoint.name), open.server.address);
        open.endpoints.push(endpoint.clone());
        drop(guard);
        if is_news {
            endpoint.traffic.emit(Event::listening(&endpoint.name, address));
        }
        Ok(())
    }

    /// Sends new requests to this version, unless a newer one has them.
    pub(super) fn serve(&self, version: VersionId) {
        if let Some(Open { server: Server { target, .. }, endpoints }) = &*self.open.lock()
            && let Some(endpoint) = endpoints.iter().find(|endpoint| endpoint.version == version)
            && target.read().version < version
        {
            *target.write() = endpoint.clone();
        }
    }

    /// If this version was the last to have it, the future waits for the connections, and dropping it cuts them.
    pub(super) fn close(&self, version: VersionId) -> Option<BoxFuture<'static, ()>> {
        let mut guard = self.open.lock();
        let Open { server: Server { target, .. }, endpoints } = guard.as_mut()?;
        endpoints.retain(|endpoint| endpoint.version != version);
        let Some(other) = endpoints.last() else {
            let connections = guard.take()?.server.close();
            return Some(Box::pin(async { _ = connections.await }));
        };
        if target.read().version == version {
            *target.write() = other.clone();
        }
        None
    }
}
