//! The `queue` interface. A queue is a stream with one consumer group.

use std::time::Duration;

use crate::bindings::exports::cotillion::redis::commands::Error;
use crate::bindings::exports::cotillion::redis::queue::{Guest, Message};
use crate::reply::{Reader, checked};
use crate::{Redis, call, exchange};

/// The group's name, and its one consumer's: all receivers share it, so that none is left behind in Redis.
const GROUP: &[u8] = b"cotillion";
const FIELD: &str = "payload";

impl Guest for Redis {
    fn send(queue: String, payload: Vec<u8>) -> Result<String, Error> {
        Reader::new(call(&[b"XADD", queue.as_bytes(), b"*", FIELD.as_bytes(), &payload])?).text()
    }

    fn receive(queue: String, wait_ms: u32, redeliver_after_ms: u32) -> Result<Option<Message>, Error> {
        let queue = queue.as_bytes();
        let overdue = match take_overdue(queue, redeliver_after_ms) {
            Err(Error::Server(message)) if message.starts_with("NOGROUP") => create(queue).map(|()| None)?,
            other => other?,
        };
        if overdue.is_some() { Ok(overdue) } else { take_new(queue, wait_ms) }
    }

    fn acknowledge(queue: String, id: String) -> Result<bool, Error> {
        // A script, so that only a message that was delivered can be deleted, and both happen or neither.
        let script = b"return redis.call('XACK', KEYS[1], ARGV[1], ARGV[2]) == 1 \
                       and redis.call('XDEL', KEYS[1], ARGV[2]) or 0";
        Ok(Reader::new(call(&[b"EVAL", script, b"1", queue.as_bytes(), GROUP, id.as_bytes()])?).integer()? > 0)
    }
}

fn create(queue: &[u8]) -> Result<(), Error> {
    match call(&[b"XGROUP", b"CREATE", queue, GROUP, b"0", b"MKSTREAM"]) {
        // Another receiver came first.
        Err(Error::Server(message)) if message.starts_with("BUSYGROUP") => Ok(()),
        other => other.map(drop),
    }
}

fn take_overdue(queue: &[u8], idle_ms: u32) -> Result<Option<Message>, Error> {
    let (idle_ms, mut cursor) = (idle_ms.to_string(), "0-0".to_owned());
    // Each call looks at only ten of the messages that await acknowledgement.
    loop {
        let command = [b"XAUTOCLAIM", queue, GROUP, GROUP, idle_ms.as_bytes(), cursor.as_bytes(), b"COUNT", b"1"];
        let mut reply = Reader::new(call(&command)?);
        reply.array()?;
        cursor = reply.text()?;
        let message = first_entry(&mut reply)?;
        if message.is_some() || cursor == "0-0" {
            return Ok(message);
        }
    }
}

fn take_new(queue: &[u8], wait_ms: u32) -> Result<Option<Message>, Error> {
    let wait = wait_ms.to_string();
    let mut command: Vec<&[u8]> = vec![b"XREADGROUP", b"GROUP", GROUP, GROUP, b"COUNT", b"1"];
    // To Redis, BLOCK 0 means for ever.
    if wait_ms > 0 {
        command.extend([b"BLOCK", wait.as_bytes()]);
    }
    command.extend([b"STREAMS", queue, b">"]);
    let mut reply = Reader::new(checked(exchange(&[&command], Duration::from_millis(wait_ms.into()))?.remove(0))?);
    if reply.array()? == 0 {
        return Ok(None);
    }
    reply.array()?;
    let _queue = reply.bytes()?;
    first_entry(&mut reply)
}

/// Reads `[[id, [field, value, ...]], ...]`. An entry that something else wrote may lack our field:
/// it is delivered empty, so that it can be acknowledged.
fn first_entry(reply: &mut Reader) -> Result<Option<Message>, Error> {
    if reply.array()? == 0 || reply.array()? == 0 {
        return Ok(None);
    }
    let mut message = Message { id: reply.text()?, payload: Vec::new() };
    for _ in 0..reply.array()? / 2 {
        if let (Some(field), Some(value)) = (reply.bytes()?, reply.bytes()?)
            && field == FIELD.as_bytes()
        {
            message.payload = value;
        }
    }
    Ok(Some(message))
}
