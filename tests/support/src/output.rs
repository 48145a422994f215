use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use crate::PATIENCE;

/// The lines of a child's pipe, collected by a thread of their own.
pub(crate) struct Output {
    shared: Arc<(Mutex<Lines>, Condvar)>,
    reader: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Lines {
    lines: Vec<String>,
    closed: bool,
}

impl Output {
    pub fn collect(pipe: impl Read + Send + 'static) -> Self {
        let shared = Arc::<(Mutex<Lines>, Condvar)>::default();
        let writer = shared.clone();
        let reader = std::thread::spawn(move || {
            let (state, changed) = &*writer;
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                state.lock().unwrap().lines.push(String::from_utf8_lossy(&line).into());
                changed.notify_all();
            }
            state.lock().unwrap().closed = true;
            changed.notify_all();
        });
        Output { shared, reader: Some(reader) }
    }

    pub fn lines(&self) -> Vec<String> {
        self.shared.0.lock().unwrap().lines.clone()
    }

    pub fn text(&self) -> String {
        self.lines().into_iter().map(|line| line + "\n").collect()
    }

    /// Waits for the end of the pipe.
    pub fn finish(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
    }

    /// The `nth` line, counted from 1 and from the beginning, that `pick` accepts.
    #[track_caller]
    pub fn wait<T>(&self, what: &str, nth: usize, mut pick: impl FnMut(&str) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        let (mut seen, mut found) = (0, 0);
        loop {
            let (state, changed) = &*self.shared;
            let patience = deadline.saturating_duration_since(Instant::now());
            let idle = |state: &mut Lines| state.lines.len() == seen && !state.closed;
            let (state, _) = changed.wait_timeout_while(state.lock().unwrap(), patience, idle).unwrap();
            let (fresh, closed) = (state.lines[seen..].to_vec(), state.closed);
            drop(state);

            seen += fresh.len();
            for picked in fresh.iter().filter_map(|line| pick(line)) {
                found += 1;
                if found == nth {
                    return picked;
                }
            }
            assert!(!closed, "the host ended before {what} (saw {found} of {nth})");
            assert!(Instant::now() < deadline, "gave up waiting for {what} (saw {found} of {nth})");
        }
    }
}
