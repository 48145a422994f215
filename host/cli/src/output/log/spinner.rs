//! The line at the foot of a terminal that says what is under way.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::output::text::short_list;

const FRAME: Duration = Duration::from_millis(100);

/// Drawing blocks while a terminal is paused, so it has a thread of its own.
#[derive(Clone)]
pub struct Spinner {
    bar: ProgressBar,
    changes: Sender<Change>,
}

enum Change {
    /// What a component is doing, or `None` when it has finished.
    Set(String, Option<String>),
    /// The sender is dropped once the line is gone.
    Clear(Sender<()>),
}

impl Spinner {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg}");
        let bar = ProgressBar::new_spinner().with_style(style.expect("the template is well formed"));
        // A finished bar stays hidden until it is reset.
        bar.finish_and_clear();
        let (changes, received) = mpsc::channel();
        let spinner = Self { bar: bar.clone(), changes };
        thread::spawn(move || draw(&bar, &received));
        spinner
    }

    pub fn set(&self, component: &str, activity: Option<String>) {
        _ = self.changes.send(Change::Set(component.to_owned(), activity));
    }

    /// Waits until the line is gone, unless the terminal is paused.
    pub fn clear(&self) {
        let (cleared, done) = mpsc::channel();
        _ = self.changes.send(Change::Clear(cleared));
        _ = done.recv_timeout(FRAME);
    }
}

/// Writes to stderr, above the spinner.
impl Write for Spinner {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bar.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

fn draw(bar: &ProgressBar, changes: &Receiver<Change>) {
    let mut activities = BTreeMap::new();
    loop {
        let was_shown = !activities.is_empty();
        let mut _waiter = None;
        match changes.recv_timeout(if was_shown { FRAME } else { Duration::MAX }) {
            Ok(Change::Set(component, Some(activity))) => drop(activities.insert(component, activity)),
            Ok(Change::Set(component, None)) => drop(activities.remove(&component)),
            Ok(Change::Clear(waiter)) => (activities, _waiter) = (BTreeMap::new(), Some(waiter)),
            Err(RecvTimeoutError::Timeout) => bar.tick(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if activities.is_empty() {
            bar.finish_and_clear();
            continue;
        }
        bar.set_message(short_list(activities.values()));
        if !was_shown {
            bar.reset();
        }
    }
}
