//! Delivering events, in order and one at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{self, Poll};

use futures::Stream;
use parking_lot::{Mutex, ReentrantMutex};
use tokio::sync::mpsc;

use crate::Event;

type Callback = dyn Fn(&Event) + Send + Sync;

#[derive(Default)]
pub(crate) struct Bus {
    /// The event that is being delivered, and those that its listeners have caused.
    delivery: ReentrantMutex<RefCell<VecDeque<Event>>>,
    listeners: Mutex<Arc<Vec<Arc<Callback>>>>,
}

impl Bus {
    pub fn emit(&self, event: Event) {
        // Another thread waits here, so an event has been heard by the time that its emitter goes on.
        let delivery = self.delivery.lock();
        delivery.borrow_mut().push_back(event);
        // An event that a listener causes waits until the other listeners have heard its cause.
        let mut next = delivery.borrow().front().cloned().filter(|_| delivery.borrow().len() == 1);
        while let Some(event) = next {
            let listeners = self.listeners.lock().clone();
            for listener in listeners.iter() {
                // The panic hook has reported it, and a listener must not halt the system.
                _ = catch_unwind(AssertUnwindSafe(|| listener(&event)));
            }
            delivery.borrow_mut().pop_front();
            next = delivery.borrow().front().cloned();
        }
    }

    pub fn listen(self: &Arc<Self>, callback: Arc<Callback>) -> Listener {
        let listener = Listener { bus: Arc::downgrade(self), callback: Arc::downgrade(&callback) };
        Arc::make_mut(&mut self.listeners.lock()).push(callback);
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
            Arc::make_mut(&mut bus.listeners.lock()).retain(|other| !Arc::ptr_eq(other, &callback));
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
