//! Commands and their replies, in RESP2.

use std::time::Duration;

use bytes::Buf;
use connection::{Address, Deadline, Fault, Limits, ServerUrl, Stream};
use cotillion_sdk::{Context, ensure};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::encode::encode_borrowed;
use redis_protocol::resp2::types::{BorrowedFrame, OwnedFrame};

use crate::bindings::exports::cotillion::redis::commands::{Reply, Value};

pub struct Settings(ServerUrl);

impl Settings {
    pub fn from_config(context: &Context) -> cotillion_sdk::Result<Self> {
        let url = ServerUrl::from_config(context, ["redis", "rediss"], 6379)?;
        ensure!(url.parameters.is_empty(), "config.url takes no parameters: remove all from the ? on");
        let numbered = url.database.as_ref().is_none_or(|database| database.parse::<u32>().is_ok());
        ensure!(numbered, "the database in config.url must be a number, as in redis://HOST/0");
        ensure!(
            url.user.is_none() || url.password.is_some(),
            "config.url has a user and no password: write redis://USER:PASSWORD@HOST or redis://:PASSWORD@HOST"
        );
        Ok(Settings(url))
    }
}

pub struct Session {
    stream: Stream,
    limits: Limits,
}

impl connection::Session for Session {
    const SERVER: &str = "Redis";
    type Settings = Settings;

    fn address(Settings(url): &Settings) -> &Address {
        &url.address
    }

    fn open(Settings(url): &Settings, limits: Limits) -> Result<Self, Fault> {
        let deadline = Deadline::after(limits.connect_timeout);
        let mut stream = Stream::connect(&url.address, deadline)?;
        if url.scheme == "rediss" {
            stream = stream.secure(&url.address, deadline)?;
        }
        let mut session = Session { stream, limits };
        let mut require = |command: &[&[u8]]| session.status(command, deadline)?.map_err(Fault::Lost);
        match (&url.user, &url.password) {
            (Some(user), Some(password)) => require(&[b"AUTH", user.as_bytes(), password.as_bytes()])?,
            (None, Some(password)) => require(&[b"AUTH", password.as_bytes()])?,
            (_, None) => {}
        }
        if let Some(database) = &url.database {
            require(&[b"SELECT", database.as_bytes()])?;
        }
        require(&[b"PING"])?;
        Ok(session)
    }

    fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }
}

impl Session {
    /// A server that is loading or busy answers with an error, which leaves the session as it was.
    pub fn ping(&mut self) -> Result<Result<(), String>, Fault> {
        self.status(&[b"PING"], Deadline::after(self.limits.connect_timeout))
    }

    /// Gives exactly one reply for each command.
    pub fn exchange(&mut self, commands: &[&[&[u8]]], wait: Duration) -> Result<Vec<Reply>, Fault> {
        self.exchange_by(commands, Deadline::after(self.limits.timeout.saturating_add(wait)))
    }

    fn status(&mut self, command: &[&[u8]], deadline: Deadline) -> Result<Result<(), String>, Fault> {
        Ok(match self.exchange_by(&[command], deadline)?.remove(0).remove(0) {
            Value::Failed(message) => Err(message),
            _ => Ok(()),
        })
    }

    fn exchange_by(&mut self, commands: &[&[&[u8]]], deadline: Deadline) -> Result<Vec<Reply>, Fault> {
        let mut request = Vec::new();
        for command in commands {
            let words: Vec<_> = command.iter().map(|word| BorrowedFrame::BulkString(word)).collect();
            let (frame, start) = (BorrowedFrame::Array(&words), request.len());
            request.resize(start + frame.encode_len(false), 0);
            encode_borrowed(&mut request[start..], &frame, false).expect("the buffer has the frame's length");
        }
        self.stream.send(&request, deadline)?;
        let mut allowance = self.limits.max_reply;
        commands.iter().map(|_| self.reply(&mut allowance, deadline)).collect()
    }

    /// Reads a reply one element at a time, so that a long one is parsed once and depth costs no stack.
    fn reply(&mut self, allowance: &mut usize, deadline: Deadline) -> Result<Reply, Fault> {
        let (mut reply, mut awaited) = (Vec::new(), 1_u64);
        while awaited > 0 {
            let Some((value, length)) = element(&self.stream.received)? else {
                if self.stream.received.len() > *allowance {
                    return Err(Fault::too_large(&self.limits));
                }
                self.stream.receive(deadline)?;
                continue;
            };
            self.stream.received.advance(length);
            let left = allowance.checked_sub(length + size_of::<Value>());
            *allowance = left.ok_or_else(|| Fault::too_large(&self.limits))?;
            awaited -= 1;
            if let Value::Array(count) = value {
                awaited += u64::from(count);
            }
            reply.push(value);
        }
        Ok(reply)
    }
}

/// The scalar or the head of an array at the front of `bytes`, with its length, if all of it has come.
fn element(bytes: &[u8]) -> Result<Option<(Value, usize)>, Fault> {
    let foreign = || Fault::Lost("the server does not follow Redis's protocol".to_owned());
    if let Some(head) = bytes.strip_prefix(b"*") {
        let Some(end) = head.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let value = match String::from_utf8_lossy(&head[..end]).trim_end() {
            "-1" => Value::Nil,
            count => Value::Array(count.parse().map_err(|_| foreign())?),
        };
        return Ok(Some((value, end + 2)));
    }
    // Taken apart here, because an error may quote a caller's bytes, and `decode` insists on UTF-8.
    if let Some(error) = bytes.strip_prefix(b"-") {
        let end = error.iter().position(|&byte| byte == b'\n');
        return Ok(end.map(|end| (Value::Failed(String::from_utf8_lossy(&error[..end]).trim_end().into()), end + 2)));
    }
    let Some((frame, length)) = decode(bytes).map_err(|_| foreign())? else { return Ok(None) };
    let value = match frame {
        OwnedFrame::Null => Value::Nil,
        OwnedFrame::Integer(integer) => Value::Integer(integer),
        OwnedFrame::SimpleString(bytes) | OwnedFrame::BulkString(bytes) => {
            String::from_utf8(bytes).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text)
        }
        OwnedFrame::Array(_) | OwnedFrame::Error(_) => unreachable!("both are read above"),
    };
    Ok(Some((value, length)))
}
