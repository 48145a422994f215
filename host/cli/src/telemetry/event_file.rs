//! `--events`: one line of JSON for each event.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use cotillion_lifecycle::Event;
use cotillion_runtime::Diagnostic;

use crate::output::queue::WriteQueue;
use crate::output::text;

/// Bytes that may wait for the reader: some hundred thousand events.
const CAPACITY: usize = 16 << 20;

pub struct EventFile {
    writer: WriteQueue,
    dropped: AtomicU64,
}

impl EventFile {
    /// Appends to `path`, or to stdout for `-`.
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let file = match path.to_str() {
            Some("-") => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            _ => File::options().append(true).create(true).open(path),
        };
        let writer = file
            .and_then(|file| WriteQueue::new("events", file))
            .map_err(|error| Diagnostic::new(format!("cannot write events to {}: {error}", path.display())))?;
        Ok(Self { writer, dropped: AtomicU64::new(0) })
    }

    pub fn write(&self, event: &Event) {
        if !self.writer.try_push(text::json_line(event), CAPACITY) && self.dropped.fetch_add(1, Ordering::Relaxed) == 0
        {
            tracing::warn!("dropping events: they are not read in time");
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub fn close(&self) {
        self.writer.flush();
        if let Some(error) = self.writer.take_error() {
            tracing::warn!("some events could not be written: {error}");
        }
    }
}
