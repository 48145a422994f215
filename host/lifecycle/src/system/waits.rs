//! The hooks and requests that are being waited for at this moment.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Activity, Pending};

#[derive(Default)]
pub(crate) struct Waits(Mutex<BTreeMap<u64, (String, Activity, Instant)>>);

impl Waits {
    /// Lists the activity until the guard is dropped.
    pub fn begin(&self, name: &str, activity: Activity) -> Wait<'_> {
        let mut waits = self.0.lock();
        let key = waits.last_key_value().map_or(0, |(last, _)| last + 1);
        waits.insert(key, (name.to_owned(), activity, Instant::now()));
        Wait { waits: self, key }
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<Pending> {
        let waits = self.0.lock();
        let pending = waits.values().map(|(name, activity, since)| Pending {
            name: name.clone(),
            activity: activity.clone(),
            elapsed: since.elapsed(),
        });
        pending.collect()
    }
}

pub(crate) struct Wait<'a> {
    waits: &'a Waits,
    key: u64,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.waits.0.lock().remove(&self.key);
    }
}
