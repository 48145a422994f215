//! The `commands` interface.

use std::iter;
use std::time::Duration;

use crate::bindings::exports::cotillion::redis::commands::{Argument, Error, Guest, Reply, Request};
use crate::reply::{Reader, checked};
use crate::{Redis, call, exchange};

/// After one of these the connection's next user would get other data, other rights or no answer.
const STATEFUL: [&str; 18] = [
    "AUTH",
    "DISCARD",
    "EXEC",
    "HELLO",
    "MONITOR",
    "MULTI",
    "PSUBSCRIBE",
    "PSYNC",
    "PUNSUBSCRIBE",
    "QUIT",
    "RESET",
    "SELECT",
    "SSUBSCRIBE",
    "SUBSCRIBE",
    "SUNSUBSCRIBE",
    "SYNC",
    "UNSUBSCRIBE",
    "WATCH",
];

/// The same, for subcommands.
const STATEFUL_PAIRS: [(&str, &str); 3] = [("CLIENT", "REPLY"), ("CLIENT", "TRACKING"), ("SCRIPT", "DEBUG")];

impl Guest for Redis {
    fn get(key: String) -> Result<Option<Vec<u8>>, Error> {
        Reader::new(call(&[b"GET", key.as_bytes()])?).bytes()
    }

    fn set(key: String, value: Vec<u8>, ttl_ms: Option<u64>) -> Result<(), Error> {
        set(&[b"SET", key.as_bytes(), &value], ttl_ms).map(drop)
    }

    fn set_if_absent(key: String, value: Vec<u8>, ttl_ms: Option<u64>) -> Result<bool, Error> {
        set(&[b"SET", key.as_bytes(), &value, b"NX"], ttl_ms)
    }

    fn delete(key: String) -> Result<bool, Error> {
        Ok(integer(&[b"DEL", key.as_bytes()])? > 0)
    }

    fn increment(key: String, by: i64) -> Result<i64, Error> {
        integer(&[b"INCRBY", key.as_bytes(), by.to_string().as_bytes()])
    }

    fn expire(key: String, ttl_ms: u64) -> Result<bool, Error> {
        Ok(integer(&[b"PEXPIRE", key.as_bytes(), ttl_ms.to_string().as_bytes()])? > 0)
    }

    fn publish(channel: String, message: Vec<u8>) -> Result<u64, Error> {
        Ok(integer(&[b"PUBLISH", channel.as_bytes(), &message])?.unsigned_abs())
    }

    fn command(name: String, arguments: Vec<Argument>) -> Result<Reply, Error> {
        checked(run(&[words(Request { name, arguments })?])?.remove(0))
    }

    fn pipeline(requests: Vec<Request>) -> Result<Vec<Reply>, Error> {
        run(&requests.into_iter().map(words).collect::<Result<Vec<_>, _>>()?)
    }

    fn transaction(requests: Vec<Request>) -> Result<Vec<Reply>, Error> {
        let bare = |name: &str| iter::once(Ok(vec![name.into()]));
        let commands = bare("MULTI").chain(requests.into_iter().map(words)).chain(bare("EXEC"));
        // A command that was refused as it was queued says more than EXEC's "discarded".
        let mut replies = run(&commands.collect::<Result<Vec<_>, _>>()?)?.into_iter().map(checked);
        let mut results = Reader::new(replies.try_fold(Vec::new(), |_, reply| reply)?);
        Ok((0..results.array()?).map(|_| results.whole()).collect())
    }
}

fn integer(command: &[&[u8]]) -> Result<i64, Error> {
    Reader::new(call(command)?).integer()
}

/// True if the key was set.
fn set(command: &[&[u8]], ttl_ms: Option<u64>) -> Result<bool, Error> {
    let ttl_ms = ttl_ms.map(|ttl_ms| ttl_ms.to_string());
    let mut command = command.to_vec();
    command.extend(ttl_ms.iter().flat_map(|ttl_ms| [b"PX", ttl_ms.as_bytes()]));
    Ok(Reader::new(call(&command)?).bytes()?.is_some())
}

fn words(Request { name, arguments }: Request) -> Result<Vec<Vec<u8>>, Error> {
    let arguments = arguments.into_iter().map(|argument| match argument {
        Argument::Text(text) => text.into_bytes(),
        Argument::Bytes(bytes) => bytes,
        Argument::Integer(integer) => integer.to_string().into_bytes(),
    });
    let words: Vec<_> = iter::once(name.into_bytes()).chain(arguments).collect();
    let is = |position: usize, name: &str| {
        words.get(position).is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    let single = STATEFUL.into_iter().find(|name| is(0, name)).map(str::to_owned);
    let pair = STATEFUL_PAIRS.into_iter().find(|(name, second)| is(0, name) && is(1, second));
    match single.or(pair.map(|(name, second)| format!("{name} {second}"))) {
        Some(name) => Err(Error::Invalid(format!("{name} would change the connection for its next user"))),
        None => Ok(words),
    }
}

fn run(commands: &[Vec<Vec<u8>>]) -> Result<Vec<Reply>, Error> {
    let commands: Vec<Vec<&[u8]>> = commands.iter().map(|words| words.iter().map(Vec::as_slice).collect()).collect();
    exchange(&commands.iter().map(Vec::as_slice).collect::<Vec<_>>(), Duration::ZERO)
}
