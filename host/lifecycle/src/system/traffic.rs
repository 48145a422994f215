//! Counting a component's requests, so that a drain can wait for them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::Notify;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::listeners::Bus;
use crate::{Event, EventKind};

/// The requests of one component name, across its restarts and reloads.
#[derive(Clone)]
pub struct Traffic(Arc<Inner>);

struct Inner {
    name: String,
    bus: Arc<Bus>,
    in_flight: AtomicUsize,
    leaving: AtomicBool,
    /// Set by those who wait on `idle`, so that a request's end otherwise takes no lock.
    awaited: AtomicBool,
    idle: Notify,
}

impl Traffic {
    pub(crate) fn new(name: &str, bus: Arc<Bus>) -> Self {
        Self(Arc::new(Inner {
            name: name.to_owned(),
            bus,
            in_flight: AtomicUsize::new(0),
            leaving: AtomicBool::new(false),
            awaited: AtomicBool::new(false),
            idle: Notify::new(),
        }))
    }

    /// Keeps a drain waiting until the guard is dropped.
    pub fn begin_request(&self) -> InFlight {
        self.0.in_flight.fetch_add(1, SeqCst);
        InFlight { traffic: self.clone(), _owners: None }
    }

    /// Emits `listening`.
    pub fn listening(&self, address: SocketAddr) {
        self.emit(Event::new(self.name(), EventKind::Listening { address }));
    }

    /// Adds an event to its system's stream.
    pub fn emit(&self, event: Event) {
        self.0.bus.emit(event);
    }

    /// The component's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its clones have the same.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn set_leaving(&self, leaving: bool) {
        self.0.leaving.store(leaving, Relaxed);
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.0.in_flight.load(SeqCst)
    }

    pub(crate) async fn idle(&self) {
        loop {
            let notified = self.0.idle.notified();
            self.0.awaited.store(true, SeqCst);
            if self.in_flight() == 0 {
                return;
            }
            notified.await;
        }
    }
}

/// A request that a drain waits for. Drop it when all the work is done.
#[must_use = "the request ends when this is dropped"]
pub struct InFlight {
    traffic: Traffic,
    _owners: Option<[TaskTrackerToken; 2]>,
}

impl InFlight {
    /// True from the start of a drain: ask the client to close its connection.
    pub fn is_leaving(&self) -> bool {
        self.traffic.0.leaving.load(Relaxed)
    }

    /// Counts it for one instance and its version too.
    pub(crate) fn also(mut self, owners: [TaskTrackerToken; 2]) -> Self {
        self._owners = Some(owners);
        self
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let traffic = &self.traffic.0;
        if traffic.in_flight.fetch_sub(1, SeqCst) == 1 && traffic.awaited.swap(false, SeqCst) {
            traffic.idle.notify_waiters();
        }
    }
}
