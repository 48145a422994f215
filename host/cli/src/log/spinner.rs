//! The line at the foot of a terminal that says what is under way.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Drawing blocks while a terminal is paused, so it has a thread of its own.
#[derive(Clone)]
pub struct Spinner {
    bar: ProgressBar,
    texts: Sender<String>,
}

impl Spinner {
    pub fn new() -> Self {
        let style = |template| ProgressStyle::with_template(template).expect("the template is well formed");
        let bar = ProgressBar::new_spinner().with_style(style(""));
        let (texts, received) = mpsc::channel::<String>();
        let spinner = Self { bar: bar.clone(), texts };
        thread::spawn(move || {
            while let Ok(mut text) = received.recv() {
                bar.reset();
                bar.set_style(style("{spinner:.cyan} {msg} {elapsed:.dim}"));
                while !text.is_empty() {
                    bar.set_message(text.clone());
                    bar.tick();
                    match received.recv_timeout(Duration::from_millis(100)) {
                        Ok(next) => text = next,
                        Err(RecvTimeoutError::Timeout) => {}
                        Err(RecvTimeoutError::Disconnected) => return,
                    }
                }
                bar.finish_and_clear();
            }
        });
        spinner
    }

    pub fn set(&self, text: String) {
        _ = self.texts.send(text);
    }

    /// A writer whose lines appear above the spinner.
    pub fn above<W: Write>(&self, terminal: W) -> Above<W> {
        Above { bar: self.bar.clone(), terminal }
    }
}

pub struct Above<W> {
    bar: ProgressBar,
    terminal: W,
}

impl<W: Write> Write for Above<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bar.suspend(|| self.terminal.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.terminal.flush()
    }
}
