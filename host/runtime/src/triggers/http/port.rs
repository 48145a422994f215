//! A port belongs to its address. It outlives instances and versions, and passes to a component of another name.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Handler;
use super::handler::Owner;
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
    pub(super) address: SocketAddr,
    open: Mutex<Option<Open>>,
}

struct Open {
    server: Server,
    /// The versions that have it open. It closes with the last.
    owners: Vec<Arc<Owner>>,
}

impl Port {
    pub(super) fn open(&self, owner: Arc<Owner>) -> io::Result<()> {
        let mut guard = self.open.lock();
        let open = match &mut *guard {
            Some(open) => open,
            none => none.insert(Open { server: Server::bind(self.address, owner.clone())?, owners: Vec::new() }),
        };
        let is_news = open.owners.iter().all(|other| other.traffic.name() != owner.traffic.name());
        let address = open.server.address;
        open.owners.push(owner.clone());
        drop(guard);
        if is_news {
            owner.traffic.listening(address);
        }
        Ok(())
    }

    /// Sends new requests to this version, unless a newer one has them.
    pub(super) fn serve(&self, handler: &Arc<Handler>) {
        if let Some(Open { server: Server { target, .. }, owners }) = &*self.open.lock()
            && let Some(owner) = owners.iter().find(|owner| Arc::ptr_eq(&owner.handler, handler))
            && target.read().definition.terms.id < owner.definition.terms.id
        {
            *target.write() = owner.clone();
        }
    }

    /// Returns the server if this version was the last to have it.
    pub(super) fn close(&self, handler: &Arc<Handler>) -> Option<Server> {
        let mut guard = self.open.lock();
        let Open { server: Server { target, .. }, owners } = guard.as_mut()?;
        owners.retain(|owner| !Arc::ptr_eq(&owner.handler, handler));
        let Some(other) = owners.last() else { return guard.take().map(|open| open.server) };
        if Arc::ptr_eq(&target.read().handler, handler) {
            *target.write() = other.clone();
        }
        None
    }
}
