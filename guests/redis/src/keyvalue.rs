//! `wasi:keyvalue`. A bucket is the hash `keyvalue:NAME`.

use crate::bindings::exports::cotillion::redis::commands;
use crate::bindings::exports::wasi::keyvalue::store::{BucketBorrow, Error, GuestBucket, KeyResponse};
use crate::bindings::exports::wasi::keyvalue::{atomics, batch, store};
use crate::reply::Reader;
use crate::{Redis, call};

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

impl store::Guest for Redis {
    type Bucket = Bucket;

    fn open(identifier: String) -> Result<store::Bucket, Error> {
        Ok(store::Bucket::new(Bucket { hash: format!("keyvalue:{identifier}") }))
    }
}

pub struct Bucket {
    hash: String,
}

impl Bucket {
    fn call<'a>(&'a self, name: &'a str, words: impl IntoIterator<Item = &'a [u8]>) -> Result<Reader, Error> {
        let command: Vec<_> = [name.as_bytes(), self.hash.as_bytes()].into_iter().chain(words).collect();
        Ok(Reader::new(call(&command)?))
    }

    fn eval(&self, script: &str, arguments: &[&str]) -> Result<Reader, Error> {
        let words = ["EVAL", script, "1", &self.hash];
        let command: Vec<_> = words.iter().chain(arguments).map(|word| word.as_bytes()).collect();
        Ok(Reader::new(call(&command)?))
    }
}

impl GuestBucket for Bucket {
    fn get(&self, key: String) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.call("HGET", [key.as_bytes()])?.bytes()?)
    }

    fn set(&self, key: String, value: Vec<u8>) -> Result<(), Error> {
        self.call("HSET", [key.as_bytes(), &value]).map(drop)
    }

    fn delete(&self, key: String) -> Result<(), Error> {
        self.call("HDEL", [key.as_bytes()]).map(drop)
    }

    fn exists(&self, key: String) -> Result<bool, Error> {
        Ok(self.call("HEXISTS", [key.as_bytes()])?.integer()? > 0)
    }

    fn list_keys(&self, cursor: Option<u64>) -> Result<KeyResponse, Error> {
        let mut page = self.eval(LIST_KEYS, &[&cursor.unwrap_or(0).to_string()])?;
        page.array()?;
        let cursor = Some(page.number()?).filter(|&cursor| cursor != 0);
        let keys = (0..page.array()?).map(|_| page.text()).collect::<Result<_, _>>()?;
        Ok(KeyResponse { keys, cursor })
    }
}

impl atomics::Guest for Redis {
    fn increment(bucket: BucketBorrow<'_>, key: String, delta: u64) -> Result<u64, Error> {
        Ok(bucket.get::<Bucket>().eval(INCREMENT, &[&key, &delta.to_string()])?.number()?)
    }
}

// Redis refuses each of these commands when it has no keys.
impl batch::Guest for Redis {
    fn get_many(bucket: BucketBorrow<'_>, keys: Vec<String>) -> Result<Vec<Option<(String, Vec<u8>)>>, Error> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = bucket.get::<Bucket>().call("HMGET", keys.iter().map(String::as_bytes))?;
        values.array()?;
        keys.into_iter().map(|key| Ok(values.bytes()?.map(|value| (key, value)))).collect()
    }

    fn set_many(bucket: BucketBorrow<'_>, pairs: Vec<(String, Vec<u8>)>) -> Result<(), Error> {
        if !pairs.is_empty() {
            bucket.get::<Bucket>().call("HSET", pairs.iter().flat_map(|(key, value)| [key.as_bytes(), value]))?;
        }
        Ok(())
    }

    fn delete_many(bucket: BucketBorrow<'_>, keys: Vec<String>) -> Result<(), Error> {
        if !keys.is_empty() {
            bucket.get::<Bucket>().call("HDEL", keys.iter().map(String::as_bytes))?;
        }
        Ok(())
    }
}

impl From<commands::Error> for Error {
    fn from(error: commands::Error) -> Self {
        use commands::Error::{Invalid, Server, Unavailable};
        match error {
            Server(message) if message.starts_with("NOPERM") => Error::AccessDenied,
            Server(message) | Invalid(message) | Unavailable(message) => Error::Other(message),
        }
    }
}
