//! `recycle`: asking for an instance to be replaced before a leak in it matters.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{Cause, Error, ErrorKind};

use super::Instance;

impl Instance {
    /// Counts a call that has ended and left the instance with so much `memory`.
    #[inline]
    pub(super) fn count_call(&self, kind: Kind, memory: u64) {
        let recycle = &self.definition.settings().recycle;
        if !matches!(kind, Kind::Call | Kind::Work) {
            return;
        }
        if let Some(calls) = recycle.calls.filter(|limit| self.calls.fetch_add(1, Relaxed) + 1 == *limit) {
            self.recycle(&format!("`recycle.calls`, {calls}"));
        } else if let Some(limit) = recycle.memory.filter(|limit| memory >= *limit) {
            self.recycle(&format!("`recycle.memory`, {}", ByteSize(limit)));
        }
    }

    /// The instance has begun to serve.
    pub fn count_age(self: &Arc<Self>) {
        let Some(age) = self.definition.settings().recycle.age else { return };
        let instance = self.clone();
        tokio::spawn(self.dead.clone().run_until_cancelled_owned(async move {
            tokio::time::sleep(age).await;
            instance.recycle(&format!("`recycle.age`, {}", humantime::format_duration(age)));
        }));
    }

    #[cold]
    fn recycle(&self, limit: &str) {
        if !self.is_worn.swap(true, Relaxed) {
            let (log, message) =
                (&self.definition.log, format!("instance {} has reached {limit}", self.context.instance()));
            if log.admit_report(message.len()) {
                tracing::info!(component = log.name, "{message}");
            }
            self.context.report(Error::new(ErrorKind::Host, message), Cause::Worn);
        }
    }
}
