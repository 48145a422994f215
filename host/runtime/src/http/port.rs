//! A component's listener, which outlives its instances and its versions.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use cotillion_lifecycle::{Error, ErrorKind, Traffic};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::server::Server;
use crate::version::{Slot, Version};

/// Shared by the versions that have the same `listen`. It closes when the last of them does.
pub(crate) struct SharedPort {
    address: SocketAddr,
    state: Mutex<State>,
    /// The last version to open it, which serves while the component's current one listens elsewhere.
    opener: RwLock<Weak<Version>>,
}

#[derive(Default)]
struct State {
    open: Option<(Arc<Server>, Traffic)>,
    /// The one that was closed, until it is cut or the port opens again.
    closing: Option<Arc<Server>>,
    owners: Vec<Weak<Version>>,
    /// Reloads that are about to give it a new owner.
    holds: usize,
}

/// One version's requests in progress.
#[derive(Default)]
pub(crate) struct Requests {
    pub(super) running: TaskTracker,
    /// True once they have outlasted a drain.
    pub(super) cut: watch::Sender<bool>,
}

impl SharedPort {
    pub fn new(address: SocketAddr) -> Arc<Self> {
        Arc::new(Self { address, state: Mutex::default(), opener: RwLock::default() })
    }

    pub fn hold(&self) {
        self.state.lock().holds += 1;
    }

    pub fn let_go(&self) {
        let mut state = self.state.lock();
        state.holds -= 1;
        state.close_if_unused(false);
    }

    /// The version that takes its requests now.
    pub(super) fn target(&self, slot: &Slot) -> Option<Arc<Version>> {
        let listens_here =
            |version: &Arc<Version>| version.port.as_deref().is_some_and(|port| std::ptr::eq(port, self));
        slot.current().filter(listens_here).or_else(|| self.opener.read().upgrade())
    }
}

impl State {
    /// In a drain, the current version closes it whatever a reload still holds. Another version does not,
    /// since it may go in the flip window.
    fn close_if_unused(&mut self, by_current: bool) {
        let is_unused = self.owners.is_empty() && self.holds == 0;
        if let Some((server, _)) = self.open.take_if(|(_, traffic)| is_unused || (by_current && traffic.is_leaving())) {
            server.close();
            self.closing = Some(server);
        }
    }
}

impl Version {
    pub async fn open_port(self: Arc<Self>, traffic: Traffic) -> Result<(), Error> {
        let Some(port) = &self.port else { return Ok(()) };
        self.requests.cut.send_replace(false);
        if port.state.lock().open.is_none() {
            let handler = Arc::new(super::handler::Router { port: Arc::downgrade(port), slot: self.slot.clone() });
            *port.opener.write() = Arc::downgrade(&self);
            let server = Server::bind(port.address, traffic.clone(), handler).await.map_err(|error| {
                Error::new(
                    ErrorKind::Host,
                    format!("The component {} cannot listen on {}: {error}", self.name(), port.address),
                )
            })?;
            let address = server.address();
            port.state.lock().open = Some((Arc::new(server), traffic.clone()));
            traffic.listening(address);
        }
        let mut state = port.state.lock();
        state.owners.retain(|owner| owner.strong_count() > 0 && owner.as_ptr() != Arc::as_ptr(&self));
        state.owners.push(Arc::downgrade(&self));
        *port.opener.write() = Arc::downgrade(&self);
        Ok(())
    }

    /// Resolves when this version's requests have ended, and the connections too if it was the last owner.
    pub fn close_port(&self) -> impl Future<Output = ()> + use<> {
        let closing = self.port.as_ref().and_then(|port| {
            let mut state = port.state.lock();
            state.owners.retain(|owner| owner.strong_count() > 0 && !std::ptr::eq(owner.as_ptr(), self));
            state.close_if_unused(self.slot.current().is_some_and(|current| std::ptr::eq(&*current, self)));
            state.closing.clone().filter(|_| state.open.is_none())
        });
        let running = self.requests.running.clone();
        async move {
            if let Some(server) = closing {
                server.finished().await;
            }
            running.close();
            running.wait().await;
        }
    }

    pub fn cut_requests(&self) {
        self.requests.cut.send_replace(true);
        if let Some(server) = self.port.as_ref().and_then(|port| port.state.lock().closing.take()) {
            server.cut();
        }
    }
}
