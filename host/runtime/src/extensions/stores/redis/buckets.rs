//! `wasi:keyvalue`. A bucket is the hash `keyvalue:NAME`.

use std::sync::Arc;

use redis::{Cmd, cmd};

use super::Redis;
use super::bindings::cotillion::redis::commands;
use crate::extensions::stores::buckets::{Buckets, Error, KeyResponse, Pair};
use crate::extensions::stores::server::Deadline;
use crate::link::Call;

/// Leaves a negative value alone, and answers in digits because Lua's numbers lose precision.
const INCREMENT: &str = "
    if string.sub(redis.call('HGET', KEYS[1], ARGV[1]) or '', 1, 1) == '-' then
        return redis.error_reply('ERR the value is not a count in decimal digits')
    end
    redis.call('HINCRBY', KEYS[1], ARGV[1], ARGV[2])
    return redis.call('HGET', KEYS[1], ARGV[1])";

/// Drops the values on the server, as HSCAN's NOVALUES does from Redis 7.4 on.
const LIST_KEYS: &str = "
    local page, keys = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 1000), {}
    for i = 1, #page[2], 2 do keys[#keys + 1] = page[2][i] end
    return {page[1], keys}";

impl Call<Redis> {
    fn on_hash(&self, command: &str) -> Cmd {
        cmd(command).arg(format!("keyvalue:{}", self.name)).take()
    }

    fn script(&self, script: &str) -> Cmd {
        cmd("EVAL").arg(script).arg(1).arg(format!("keyvalue:{}", self.name)).take()
    }
}

impl Buckets for Redis {
    async fn get(call: Call<Self>, keys: Vec<String>) -> Result<Vec<Option<Pair>>, Error> {
        // A user may be allowed the one command and not the other.
        let values: Vec<Option<Vec<u8>>> = match &keys[..] {
            [key] => vec![call.ask(call.on_hash("HGET").arg(key)).await?],
            _ => call.ask(call.on_hash("HMGET").arg(&keys)).await?,
        };
        Ok(keys.into_iter().zip(values).map(|(key, value)| Some((key, value?))).collect())
    }

    async fn set(call: Call<Self>, pairs: Vec<Pair>) -> Result<(), Error> {
        Ok(call.ask_batched(call.on_hash("HSET").arg(pairs)).await?)
    }

    async fn delete(call: Call<Self>, keys: Vec<String>) -> Result<(), Error> {
        Ok(call.ask_batched(call.on_hash("HDEL").arg(keys)).await?)
    }

    async fn exists(call: Call<Self>, key: String) -> Result<bool, Error> {
        Ok(call.ask_batched(call.on_hash("HEXISTS").arg(key)).await?)
    }

    async fn keys(call: Call<Self>, cursor: u64) -> Result<KeyResponse, Error> {
        let (cursor, keys) = call.ask(call.script(LIST_KEYS).arg(cursor)).await?;
        Ok(KeyResponse { keys, cursor: Some(cursor).filter(|cursor| *cursor != 0) })
    }

    async fn increment(call: Call<Self>, key: String, delta: u64) -> Result<u64, Error> {
        Ok(call.ask_batched(call.script(INCREMENT).arg(key).arg(delta)).await?)
    }

    async fn purge(self: Arc<Self>, prefix: String) -> Result<(), String> {
        let escaped: String = prefix.chars().flat_map(|character| ['\\', character]).collect();
        let (mut cursor, pattern) = (0_u64, format!("keyvalue:{escaped}*"));
        let (deadline, text) = (|| Deadline::new(self.server.timeout), |error: commands::Error| error.to_string());
        loop {
            let hashes: Vec<Vec<u8>>;
            let scan = cmd("SCAN").arg((cursor, "MATCH", &pattern, "COUNT", 10_000)).take();
            (cursor, hashes) = self.ask(&scan, &deadline()).await.map_err(text)?;
            if !hashes.is_empty() {
                self.ask::<()>(cmd("UNLINK").arg(hashes), &deadline()).await.map_err(text)?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

impl From<commands::Error> for Error {
    fn from(error: commands::Error) -> Self {
        use commands::Error::{Invalid, Server, Unavailable};
        match error {
            Server(message) if message.starts_with("NOPERM") => Self::AccessDenied,
            Server(message) | Invalid(message) => Self::Other(message),
            Unavailable(message) => Self::Other(format!("{message}; it may have taken effect")),
        }
    }
}
