//! The `queue` interface. A queue is a stream with one consumer group.

use std::time::Duration;

use redis::{Value, cmd};

use super::Redis;
use super::bindings::cotillion::redis::commands::Error;
use super::bindings::cotillion::redis::queue::Message;
use crate::link::{Call, Provider};

const QUEUE: &str = "cotillion:redis/queue@0.1.0";

/// The group's name, and its one consumer's: all receivers share it, so that none is left behind in Redis.
const GROUP: &str = "cotillion";
const FIELD: &str = "payload";

/// A script, so that only a message that was delivered can be deleted, and both happen or neither.
const ACKNOWLEDGE: &str =
    "return redis.call('XACK', KEYS[1], ARGV[1], ARGV[2]) == 1 and redis.call('XDEL', KEYS[1], ARGV[2]) or 0";

pub(super) fn export(provider: Provider<Redis>) -> Provider<Redis> {
    provider
        .export(QUEUE, "send", async |call, (queue, payload): (String, Vec<u8>)| {
            call.ask_batched::<String>(cmd("XADD").arg(queue).arg("*").arg(FIELD).arg(payload)).await
        })
        .export(QUEUE, "receive", receive)
        .export(QUEUE, "acknowledge", async |call, (queue, id): (String, String)| {
            call.ask_batched::<bool>(cmd("EVAL").arg(ACKNOWLEDGE).arg(1).arg(queue).arg(GROUP).arg(id)).await
        })
}

async fn receive(call: Call<Redis>, (queue, wait_ms, idle_ms): (String, u32, u32)) -> Result<Option<Message>, Error> {
    match take_overdue(&call, &queue, idle_ms).await {
        Ok(None) => {}
        Err(Error::Server(message)) if message.starts_with("NOGROUP") => create(&call, &queue).await?,
        outcome => return outcome,
    }
    let mut read = cmd("XREADGROUP");
    // To Redis, BLOCK 0 means for ever.
    read.arg(("GROUP", GROUP, GROUP, "COUNT", 1)).arg((wait_ms > 0).then_some(("BLOCK", wait_ms)));
    let deadline = call.deadline(Duration::from_millis(wait_ms.into()));
    let streams: Value = call.state.ask(read.arg(("STREAMS", queue, ">")), &deadline).await?;
    Ok(element(&streams, 0).and_then(|stream| first_entry(element(stream, 1)?)))
}

async fn create(call: &Call<Redis>, queue: &str) -> Result<(), Error> {
    match call.ask(cmd("XGROUP").arg(("CREATE", queue, GROUP, 0, "MKSTREAM"))).await {
        // Another receiver came first.
        Err(Error::Server(message)) if message.starts_with("BUSYGROUP") => Ok(()),
        outcome => outcome,
    }
}

async fn take_overdue(call: &Call<Redis>, queue: &str, idle_ms: u32) -> Result<Option<Message>, Error> {
    let mut cursor = b"0-0".to_vec();
    // Each command looks at only ten of the messages that await acknowledgement.
    loop {
        let reply: Value = call.ask(cmd("XAUTOCLAIM").arg((queue, GROUP, GROUP, idle_ms, cursor, "COUNT", 1))).await?;
        match (element(&reply, 1).and_then(first_entry), element(&reply, 0).and_then(bytes)) {
            (None, Some(next)) if next != b"0-0" => cursor = next.to_vec(),
            (message, _) => return Ok(message),
        }
    }
}

/// Reads `[[id, [field, value, ...]], ...]`. An entry that something else wrote may lack our field:
/// it is delivered empty, so that it can be acknowledged.
fn first_entry(entries: &Value) -> Option<Message> {
    let entry = element(entries, 0)?;
    let mut fields = element(entry, 1)?.as_sequence().unwrap_or_default().chunks_exact(2);
    let payload = fields.rfind(|field| bytes(&field[0]) == Some(FIELD.as_bytes())).and_then(|field| bytes(&field[1]));
    let id = String::from_utf8_lossy(bytes(element(entry, 0)?)?).into_owned();
    Some(Message { id, payload: payload.unwrap_or_default().to_vec() })
}

fn element(array: &Value, index: usize) -> Option<&Value> {
    array.as_sequence()?.get(index)
}

fn bytes(string: &Value) -> Option<&[u8]> {
    if let Value::BulkString(bytes) = string { Some(bytes) } else { None }
}
