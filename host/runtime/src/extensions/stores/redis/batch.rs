//! One round trip for the commands that several callers have ready at the same moment.
//!
//! The first of them opens a batch, lets the other ready tasks run, and sends what has joined it on its own connection.

use parking_lot::Mutex;
use redis::{Arg, Cmd, FromRedisValue, Value};
use tokio::sync::oneshot;
use tokio::task::yield_now;

use super::bindings::cotillion::redis::commands::Error;
use super::{Redis, converted, is_unrun};
use crate::extensions::stores::server::Deadline;
use crate::link::Call;

/// A longer command would keep the others waiting while it is sent.
const LONGEST: usize = 4096;
/// The least that the protocol adds to an argument, so that many empty ones count too.
const FRAMING: usize = 6;
/// So many short replies fit in the least `max-reply`.
const MOST: usize = 16;

type Reply = Result<Value, Error>;

/// The batch that a call to any instance of one version can join.
#[derive(Default)]
pub(super) struct OpenBatch(Mutex<Option<Batch>>);

#[derive(Default)]
struct Batch {
    request: Vec<u8>,
    /// Those who have joined it, in the order of their commands.
    waiters: Vec<oneshot::Sender<Reply>>,
}

impl OpenBatch {
    fn join(&self, command: &Cmd) -> Option<oneshot::Receiver<Reply>> {
        let mut open = self.0.lock();
        let batch = open.as_mut().filter(|batch| batch.waiters.len() + 1 < MOST)?;
        let (waiter, reply) = oneshot::channel();
        command.write_packed_command(&mut batch.request);
        batch.waiters.push(waiter);
        Some(reply)
    }

    /// Returns a batch that begins with `command`. It never waits for another command to come.
    async fn gather(&self, command: &Cmd) -> Batch {
        let mut batch = Batch { request: command.get_packed_command(), waiters: Vec::new() };
        match &mut *self.0.lock() {
            Some(_) => return batch,
            open => *open = Some(std::mem::take(&mut batch)),
        }
        // It is closed even if this call is dropped.
        let close = scopeguard::guard((), |()| batch = self.0.lock().take().unwrap_or_default());
        yield_now().await;
        drop(close);
        batch
    }
}

impl Call<Redis> {
    /// As `ask`, for a command that never blocks and has a short reply, and so cannot spoil a round trip for others.
    pub(super) async fn ask_batched<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        let lengths = command.args_iter().map(|it| if let Arg::Simple(bytes) = it { bytes.len() } else { 0 });
        if lengths.map(|length| length + FRAMING).sum::<usize>() <= LONGEST {
            let open: &OpenBatch = self.state.server.definition.get().expect("the provider attaches one");
            let reply = match open.join(command) {
                Some(reply) => reply.await.map_err(|_| Error::Unavailable("the connection has been closed".into()))?,
                None => self.send_batch(open, command).await,
            };
            match reply? {
                Value::ServerError(error) if is_unrun(&error) => {}
                reply => return converted(reply),
            }
        }
        Box::pin(self.ask(command)).await
    }

    async fn send_batch(&self, open: &OpenBatch, command: &Cmd) -> Reply {
        let mut guard = self.state.take().await?;
        let Batch { request, waiters } = open.gather(command).await;
        // A caller that gives up must not cost the others their replies.
        let abandoned = waiters.is_empty().then(|| self.abandoned.clone());
        let deadline = Deadline { abandoned, ..Deadline::new(self.state.server.timeout) };
        let replies = guard.session.exchange_packed(&request, 1 + waiters.len(), &deadline).await;
        let mut replies = guard.give_back(replies).map(Vec::into_iter).map_err(Error::from);
        let mut next = || replies.as_mut().map(|it| it.next().expect("one for each")).map_err(|error| error.clone());
        let own = next();
        waiters.into_iter().for_each(|waiter| _ = waiter.send(next()));
        own
    }
}
