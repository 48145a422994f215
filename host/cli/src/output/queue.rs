//! A bounded queue of lines with a thread to write them, so that a slow reader never blocks the host.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A pipe keeps a write of this size whole, even if another stream shares it.
const BATCH: usize = 4096;
/// A flush gives up on a reader that has taken nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
/// A flush waits no longer than this for a reader that is only slow.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct WriteQueue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    written: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<String>,
    bytes: usize,
    writing_since: Option<Instant>,
}

impl WriteQueue {
    /// `on_loss` is told of each write that fails, and how many lines were in it.
    pub fn new(
        name: &str,
        mut sink: impl Write + Send + 'static,
        on_loss: impl Fn(io::Error, usize) + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let writer = Self(shared.clone());
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            let mut queue = shared.queue.lock();
            loop {
                shared.filled.wait_while(&mut queue, |queue| queue.lines.is_empty());
                let batch = queue.take_batch();
                queue.writing_since = Some(Instant::now());
                MutexGuard::unlocked(&mut queue, || {
                    write_all(&mut sink, batch.as_bytes())
                        .unwrap_or_else(|error| on_loss(error, batch.lines().count()));
                });
                queue.writing_since = None;
                shared.written.notify_all();
            }
        })?;
        Ok(writer)
    }

    /// Queues whole lines, unless `limit` bytes are waiting already.
    #[must_use]
    pub fn try_push(&self, lines: String, limit: usize) -> bool {
        let mut queue = self.0.queue.lock();
        let has_room = queue.bytes < limit;
        if has_room {
            queue.bytes += lines.len();
            queue.lines.push_back(lines);
            self.0.filled.notify_one();
        }
        has_room
    }

    /// How many bytes are queued.
    pub fn queued_bytes(&self) -> usize {
        self.0.queue.lock().bytes
    }

    /// Waits, within limits, until everything is written.
    pub fn flush(&self) {
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        let mut queue = self.0.queue.lock();
        while queue.writing_since.is_some() || !queue.lines.is_empty() {
            let until = queue.writing_since.map_or(deadline, |since| deadline.min(since + STALL_TIMEOUT));
            if Instant::now() >= until {
                return;
            }
            self.0.written.wait_until(&mut queue, until);
        }
    }
}

impl Queue {
    fn take_batch(&mut self) -> String {
        let mut batch = self.lines.pop_front().unwrap_or_default();
        while let Some(next) = self.lines.pop_front_if(|next| batch.len() + next.len() <= BATCH) {
            batch.push_str(&next);
        }
        self.bytes -= batch.len();
        batch
    }
}

/// As `Write::write_all`, but a parent may have left the pipe in non-blocking mode.
fn write_all(sink: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn an_unread_pipe_refuses_lines_and_loses_none_that_it_took() {
        let (reader, writer) = io::pipe().unwrap();
        let writer = WriteQueue::new("test", writer, |error, _| panic!("{error}")).unwrap();
        let taken: Vec<_> = (0..100_000).filter(|n| writer.try_push(format!("{n:20}\n"), 10_000)).collect();
        assert!(taken.len() < 100_000);
        writer.flush();
        let lines = BufReader::new(reader).lines().take(taken.len());
        assert!(lines.map(|line| line.unwrap().trim().parse::<i32>().unwrap()).eq(taken));
    }
}
