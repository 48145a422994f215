//! `wasi:keyvalue` in memory. Its one instance hands the contents to the next, so they last until it crashes or the host exits.

mod entries;

use bytesize::ByteSize;
use cotillion_sdk::{Component, Components, Context, ensure};

use self::bindings::exports::wasi::keyvalue::store::{BucketBorrow, Error, GuestBucket, KeyResponse};
use self::bindings::exports::wasi::keyvalue::{atomics, batch, store};
use self::entries::Entries;
use self::handover::cotillion::handover::state;

mod bindings {
    cotillion_sdk::generate!(world: "exports");
}

mod handover {
    cotillion_sdk::generate!(path: "../../wit/handover");
}

struct MemoryStore(Entries);

impl Component for MemoryStore {
    fn start(_: Components, context: Context) -> cotillion_sdk::Result<Self> {
        ensure!(context.instance() == 0, "each instance would have contents of its own: remove `instances`");
        let limit = context.config_or("max-size", ByteSize::mib(64))?;
        // What was stored stays, even if the limit is now below it.
        let (mut entries, mut pieces) = (Entries::new(ByteSize(u64::MAX)), (0..).map_while(state::get));
        while let (Some(bucket), Some(key), Some(value)) = (pieces.next(), pieces.next(), pieces.next()) {
            entries.set(str::from_utf8(&bucket)?, String::from_utf8(key)?, value).map_err(cotillion_sdk::Error::msg)?;
        }
        entries.limit = limit;
        state::clear();
        Ok(MemoryStore(entries))
    }

    fn stop(&mut self) -> cotillion_sdk::Result<()> {
        state::clear();
        let mut pieces = self.0.iter().flat_map(|(bucket, key, value)| [bucket.as_bytes(), key.as_bytes(), value]);
        pieces.try_for_each(state::append).map_err(cotillion_sdk::Error::msg)
    }
}

fn entries<R>(borrower: impl FnOnce(&mut Entries) -> R) -> R {
    MemoryStore::with(|MemoryStore(entries)| borrower(entries))
}

impl store::Guest for MemoryStore {
    type Bucket = Bucket;

    fn open(identifier: String) -> Result<store::Bucket, Error> {
        Ok(store::Bucket::new(Bucket(identifier)))
    }
}

struct Bucket(String);

impl GuestBucket for Bucket {
    fn get(&self, key: String) -> Result<Option<Vec<u8>>, Error> {
        Ok(entries(|entries| entries.get(&self.0, &key).map(<[u8]>::to_vec)))
    }

    fn set(&self, key: String, value: Vec<u8>) -> Result<(), Error> {
        entries(|entries| entries.set(&self.0, key, value)).map_err(Error::Other)
    }

    fn delete(&self, key: String) -> Result<(), Error> {
        entries(|entries| entries.delete(&self.0, &key));
        Ok(())
    }

    fn exists(&self, key: String) -> Result<bool, Error> {
        Ok(entries(|entries| entries.get(&self.0, &key).is_some()))
    }

    fn list_keys(&self, cursor: Option<u64>) -> Result<KeyResponse, Error> {
        let (keys, cursor) = entries(|entries| entries.page(&self.0, cursor.unwrap_or(0)));
        Ok(KeyResponse { keys, cursor })
    }
}

impl atomics::Guest for MemoryStore {
    /// Counts as Redis does: in plain decimal digits, up to the largest `s64`.
    fn increment(bucket: BucketBorrow<'_>, key: String, delta: u64) -> Result<u64, Error> {
        let bucket = bucket.get::<Bucket>();
        let stored = bucket.get(key.clone())?.unwrap_or_else(|| b"0".to_vec());
        let count = str::from_utf8(&stored).ok().and_then(|digits| digits.parse::<u64>().ok());
        let count = count.filter(|count| count.to_string().as_bytes() == stored);
        let count = count.ok_or_else(|| Error::Other("the value is not a count in decimal digits".to_owned()))?;
        let sum = count.checked_add(delta).filter(|&sum| i64::try_from(sum).is_ok());
        let sum = sum.ok_or_else(|| Error::Other("the count would overflow".to_owned()))?;
        bucket.set(key, sum.to_string().into_bytes())?;
        Ok(sum)
    }
}

impl batch::Guest for MemoryStore {
    fn get_many(bucket: BucketBorrow<'_>, keys: Vec<String>) -> Result<Vec<Option<(String, Vec<u8>)>>, Error> {
        entries(|entries| entries.get_many(&bucket.get::<Bucket>().0, keys)).map_err(Error::Other)
    }

    fn set_many(bucket: BucketBorrow<'_>, pairs: Vec<(String, Vec<u8>)>) -> Result<(), Error> {
        pairs.into_iter().try_for_each(|(key, value)| bucket.get::<Bucket>().set(key, value))
    }

    fn delete_many(bucket: BucketBorrow<'_>, keys: Vec<String>) -> Result<(), Error> {
        keys.into_iter().try_for_each(|key| bucket.get::<Bucket>().delete(key))
    }
}

cotillion_sdk::component!(MemoryStore);
bindings::export!(MemoryStore with_types_in bindings);
