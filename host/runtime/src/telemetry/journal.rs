//! The latest lines by and about one member of a plugin set, for its author to read.

use std::collections::VecDeque;

use parking_lot::Mutex;

const MOST_LINES: usize = 200;
const MOST_BYTES: usize = 32 << 10;

/// The lines, oldest first, and their size.
#[derive(Default)]
pub(crate) struct Journal(Mutex<(VecDeque<Box<str>>, usize)>);

impl Journal {
    /// Secrets must have been taken out of `text`.
    pub fn add(&self, text: &str) {
        let (lines, size) = &mut *self.0.lock();
        for line in text.split('\n') {
            *size += line.len();
            lines.push_back(line.into());
            while lines.len() > MOST_LINES || *size > MOST_BYTES && lines.len() > 1 {
                *size -= lines.pop_front().map_or(0, |line| line.len());
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().0.iter().map(ToString::to_string).collect()
    }

    pub fn clear(&self) {
        *self.0.lock() = Default::default();
    }
}
