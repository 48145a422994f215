//! Making each thing once, however many want it at the same time.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Values by key, each for as long as somebody holds it.
pub(crate) struct Shared<T>(Mutex<HashMap<String, Slot<T>>>);

type Slot<T> = Arc<tokio::sync::Mutex<Weak<T>>>;

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shared<T> {
    /// Others who ask for this key wait while `make` runs.
    pub async fn get_or_make<E>(&self, key: &str, make: impl Future<Output = Result<T, E>>) -> Result<Arc<T>, E> {
        let mut slot = self.slot(key).lock_owned().await;
        let value = match slot.upgrade() {
            Some(value) => value,
            None => Arc::new(make.await?),
        };
        *slot = Arc::downgrade(&value);
        Ok(value)
    }

    fn slot(&self, key: &str) -> Slot<T> {
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            slots
                .retain(|_, slot| Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|it| it.strong_count() > 0));
            let used = slots.len();
            slots.reserve(used);
        }
        slots.entry(key.to_owned()).or_default().clone()
    }
}
