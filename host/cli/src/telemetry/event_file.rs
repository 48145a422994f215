//! `--events`: one line of JSON for each event.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cotillion_lifecycle::Event;
use cotillion_runtime::Diagnostic;

use crate::output::queue::WriteQueue;
use crate::output::text;

/// Bytes that may wait for the reader: some hundred thousand events.
const CAPACITY: usize = 16 << 20;

pub struct EventFile {
    writer: WriteQueue,
    dropped: Arc<AtomicU64>,
}

impl EventFile {
    /// Appends to `path`, or to stdout for `-`.
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let file = match path.to_str() {
            Some("-") => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            _ => File::options().append(true).create(true).open(path),
        };
        let dropped = Arc::<AtomicU64>::default();
        let counter = dropped.clone();
        let on_loss = move |error, lines| count_loss(&counter, lines, &format!("they cannot be written: {error}"));
        let writer = file
            .and_then(|file| WriteQueue::new("events", file, on_loss))
            .map_err(|error| Diagnostic::new(format!("cannot write events to {}: {error}", path.display())))?;
        Ok(Self { writer, dropped })
    }

    pub fn write(&self, event: &Event) {
        if !self.writer.try_push(text::json_line(event), CAPACITY) {
            count_loss(&self.dropped, 1, "they are not read in time");
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub fn close(&self) {
        self.writer.flush();
    }
}

fn count_loss(dropped: &AtomicU64, events: usize, reason: &str) {
    if dropped.fetch_add(events as u64, Ordering::Relaxed) == 0 {
        tracing::warn!("dropping events: {reason}");
    }
}
