//! Delivering events, in order and with no lock held.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{self, Poll};

use futures::Stream;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, watch};

use crate::{Event, EventKind};

type Callback = dyn Fn(&Event) + Send + Sync;

#[derive(Default)]
pub(crate) struct Bus {
    queue: Mutex<Queue>,
    delivered: watch::Sender<u64>,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    total: u64,
    /// Whoever finds this false delivers until the queue is empty. So a listener that causes an
    /// event does not see it ahead of the other listeners seeing the cause.
    delivering: bool,
    listeners: Arc<Vec<Arc<Callback>>>,
}

impl Bus {
    pub fn emit(&self, name: &str, kind: EventKind) {
        self.queue(Event::new(name, kind));
        self.flush();
    }

    /// Fixes the event's place in the order. Safe under any lock; `flush` must follow.
    pub fn queue(&self, event: Event) {
        let mut queue = self.queue.lock();
        queue.events.push_back(event);
        queue.total += 1;
    }

    pub fn flush(&self) {
        let mut queue = self.queue.lock();
        if std::mem::replace(&mut queue.delivering, true) {
            return;
        }
        while let Some(event) = queue.events.pop_front() {
            let listeners = queue.listeners.clone();
            MutexGuard::unlocked(&mut queue, move || {
                for listener in listeners.iter() {
                    // The panic hook has reported it, and a listener must not halt the system.
                    let _ = catch_unwind(AssertUnwindSafe(|| listener(&event)));
                }
                self.delivered.send_modify(|count| *count += 1);
            });
        }
        queue.delivering = false;
    }

    /// Resolves once listeners have seen every event so far, which another thread may be
    /// delivering.
    pub async fn delivered(&self) {
        let total = self.queue.lock().total;
        if *self.delivered.borrow() < total {
            let mut delivered = self.delivered.subscribe();
            let _ = delivered.wait_for(|count| *count >= total).await;
        }
    }

    pub fn listen(self: &Arc<Self>, callback: Arc<Callback>) -> Listener {
        let listener = Listener { bus: Arc::downgrade(self), callback: Arc::downgrade(&callback) };
        Arc::make_mut(&mut self.queue.lock().listeners).push(callback);
        listener
    }

    pub fn stream(self: &Arc<Self>) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        let listener = self.listen(Arc::new(move |event| drop(sender.send(event.clone()))));
        Events { receiver, listener }
    }
}

/// A listener that was added. Dropping this leaves it in place.
pub struct Listener {
    bus: Weak<Bus>,
    callback: Weak<Callback>,
}

impl Listener {
    /// Sends it no more events.
    pub fn remove(&self) {
        if let (Some(bus), Some(callback)) = (self.bus.upgrade(), self.callback.upgrade()) {
            let mut queue = bus.queue.lock();
            Arc::make_mut(&mut queue.listeners).retain(|other| !Arc::ptr_eq(other, &callback));
        }
    }
}

/// A stream of events. It keeps each until it is read, so read it or drop it.
pub struct Events {
    receiver: mpsc::UnboundedReceiver<Event>,
    listener: Listener,
}

impl Events {
    /// The next event, or `None` once the system is gone.
    pub async fn recv(&mut self) -> Option<Event> {
        self.receiver.recv().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Event>> {
        self.receiver.poll_recv(cx)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.listener.remove();
    }
}
