//! The line at the foot of a terminal that says what is under way.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const FRAME: Duration = Duration::from_millis(100);

/// Drawing blocks while a terminal is paused, so it has a thread of its own.
#[derive(Clone)]
pub struct Spinner {
    bar: ProgressBar,
    /// Each text, with a sender that is dropped once it is on the terminal.
    texts: Sender<(String, Sender<()>)>,
}

impl Spinner {
    pub fn new() -> Self {
        let style = |template| ProgressStyle::with_template(template).expect("the template is well formed");
        let bar = ProgressBar::new_spinner().with_style(style(""));
        let (texts, received) = mpsc::channel();
        let spinner = Self { bar: bar.clone(), texts };
        thread::spawn(move || {
            let mut is_shown = false;
            loop {
                match received.recv_timeout(if is_shown { FRAME } else { Duration::MAX }) {
                    Ok((text, _drawn)) if text.is_empty() => {
                        bar.finish_and_clear();
                        is_shown = false;
                    }
                    Ok((text, _drawn)) => {
                        bar.set_message(text);
                        if !std::mem::replace(&mut is_shown, true) {
                            bar.set_style(style("{spinner:.cyan} {msg} {elapsed:.dim}"));
                            bar.reset();
                        }
                    }
                    Err(RecvTimeoutError::Timeout) => bar.tick(),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        spinner
    }

    /// Empty text clears it.
    pub fn set(&self, text: String) {
        _ = self.texts.send((text, mpsc::channel().0));
    }

    /// Clears it, and waits for that unless the terminal is paused.
    pub fn close(&self) {
        let (drawn, done) = mpsc::channel();
        _ = self.texts.send((String::new(), drawn));
        _ = done.recv_timeout(FRAME);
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
