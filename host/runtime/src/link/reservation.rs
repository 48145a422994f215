//! A caller's sole use of an instance, and `limits.hold`.

use std::sync::{Arc, Weak};
use std::time::Instant;

use cotillion_lifecycle::pool::{Pooled, ReservationId};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::object::Object;
use crate::instance::Instance;

/// The objects that share this are the only way into their instance, until they are dropped or the guest ends it.
pub(super) struct Reservation {
    pub id: ReservationId,
    home: Arc<Instance>,
    state: Mutex<State>,
}

struct State {
    /// Oldest first.
    objects: Vec<Weak<Object>>,
    /// How many calls are using it, and when the last ended.
    calls: u32,
    used: Instant,
    is_taken_back: bool,
    timer: Option<AbortOnDropHandle<()>>,
}

/// A call's use of a reservation, which cannot be taken back meanwhile.
pub(super) struct ReservationGuard(pub Arc<Reservation>);

impl Reservation {
    /// It is made by a call from `holder`.
    pub fn begin(home: &Arc<Instance>, holder: &str) -> ReservationGuard {
        let now = Instant::now();
        *home.reserved_by.lock() = Some((holder.to_owned(), now));
        let state = State { objects: Vec::new(), calls: 1, used: now, is_taken_back: false, timer: None };
        let this = Arc::new(Self { id: home.pool().reserve(home), home: home.clone(), state: state.into() });
        let timer = tokio::spawn(take_back_when_unused(Arc::downgrade(&this), holder.to_owned()));
        this.state.lock().timer = Some(AbortOnDropHandle::new(timer));
        ReservationGuard(this)
    }

    /// Returns `None` if it has been taken back.
    pub fn begin_use(self: &Arc<Self>) -> Option<ReservationGuard> {
        let mut state = self.state.lock();
        (!state.is_taken_back).then(|| {
            state.calls += 1;
            ReservationGuard(self.clone())
        })
    }

    pub fn is_in_force(&self) -> bool {
        self.home.pool().reservation(&self.home) == Some(self.id)
    }

    pub fn is_taken_back(&self) -> bool {
        self.state.lock().is_taken_back
    }

    /// The destructors of its objects must be queued already.
    pub fn take_back(&self) {
        self.state.lock().is_taken_back = true;
        self.home.pool().unreserve(&self.home, Some(self.id));
    }

    pub fn add(&self, object: &Arc<Object>) {
        let objects = &mut self.state.lock().objects;
        if objects.len() == objects.capacity() {
            objects.retain(|object| object.strong_count() > 0);
            objects.reserve(objects.len());
        }
        objects.push(Arc::downgrade(object));
    }

    /// Takes it back and returns its objects, or else returns when to ask again.
    fn expire(&self) -> Result<Vec<Weak<Object>>, Instant> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let end = if state.calls > 0 { now } else { state.used } + self.home.definition.settings().limits.hold;
        state.is_taken_back = end <= now;
        if state.is_taken_back { Ok(std::mem::take(&mut state.objects)) } else { Err(end) }
    }
}

/// Runs the destructors, as the holder should have, before anybody else gets the instance.
async fn take_back_when_unused(reservation: Weak<Reservation>, holder: String) {
    while let Some(this) = reservation.upgrade().filter(|it| it.is_in_force()) {
        match this.expire() {
            Err(end) => {
                drop(this);
                tokio::time::sleep_until(end.into()).await;
            }
            Ok(objects) => {
                let definition = &this.home.definition;
                let limit = humantime::format_duration(definition.settings().limits.hold);
                definition
                    .log
                    .warn(&format!("took back a reservation that {holder} left unused for `limits.hold`, {limit}"));
                for object in objects.iter().rev().filter_map(Weak::upgrade) {
                    futures::future::OptionFuture::from(object.destroy()).await;
                    object.lend_to(None);
                }
                return this.home.pool().unreserve(&this.home, Some(this.id));
            }
        }
    }
}

impl Drop for ReservationGuard {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.calls, state.used) = (state.calls - 1, Instant::now());
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.home.pool().unreserve(&self.home, Some(self.id));
    }
}
