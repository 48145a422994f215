//! The contents of every bucket, under one limit on their size.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bytesize::ByteSize;

/// Keys in one answer to `list-keys`.
const PAGE: usize = 1000;
/// About what an entry costs in the two maps, beside its key and value.
const ENTRY_COST: usize = 128;
/// About what a bucket's two maps cost at their smallest.
const BUCKET_COST: usize = 512;

type Pair = (String, Vec<u8>);

pub struct Entries {
    buckets: HashMap<String, Contents>,
    /// Running out of memory would trap and lose everything, so a write is refused well before that.
    pub limit: ByteSize,
    size: usize,
    serial: u64,
}

#[derive(Default)]
struct Contents {
    values: HashMap<Rc<str>, Entry>,
    /// Keys by serial number. A cursor is such a number, so writes between pages cannot move it.
    order: BTreeMap<u64, Rc<str>>,
}

struct Entry {
    serial: u64,
    value: Vec<u8>,
}

impl Entries {
    pub fn new(limit: ByteSize) -> Self {
        Entries { buckets: HashMap::new(), limit, size: 0, serial: 0 }
    }

    pub fn get(&self, bucket: &str, key: &str) -> Option<&[u8]> {
        Some(&self.buckets.get(bucket)?.values.get(key)?.value)
    }

    pub fn get_many(&self, bucket: &str, keys: Vec<String>) -> Result<Vec<Option<Pair>>, String> {
        // One key may be named many times, so the answer could outgrow the contents.
        let size: u64 = keys.iter().filter_map(|key| self.get(bucket, key)).map(|value| value.len() as u64).sum();
        if size > self.limit.0 {
            return Err(format!("the values come to more than {}: ask for fewer at a time", self.limit));
        }
        Ok(keys.into_iter().map(|key| self.get(bucket, &key).map(|value| (key, value.to_vec()))).collect())
    }

    pub fn set(&mut self, bucket: &str, key: String, value: Vec<u8>) -> Result<(), String> {
        let size = match self.get(bucket, &key) {
            Some(old) => self.size - old.len() + value.len(),
            None if self.buckets.contains_key(bucket) => self.size + entry_cost(&key, &value),
            None => self.size + entry_cost(&key, &value) + bucket_cost(bucket),
        };
        if size > self.size && size as u64 > self.limit.0 {
            return Err(format!("the store is full at {}: delete keys, or raise config.max-size", self.limit));
        }
        self.size = size;
        let contents = self.buckets.entry(bucket.to_owned()).or_default();
        if let Some(entry) = contents.values.get_mut(key.as_str()) {
            entry.value = value;
        } else {
            self.serial += 1;
            let key = Rc::<str>::from(key);
            contents.order.insert(self.serial, key.clone());
            contents.values.insert(key, Entry { serial: self.serial, value });
        }
        Ok(())
    }

    pub fn delete(&mut self, bucket: &str, key: &str) {
        let Some(contents) = self.buckets.get_mut(bucket) else { return };
        let Some(entry) = contents.values.remove(key) else { return };
        contents.order.remove(&entry.serial);
        self.size -= entry_cost(key, &entry.value);
        if contents.values.is_empty() {
            self.buckets.remove(bucket);
            self.size -= bucket_cost(bucket);
        }
    }

    /// Each bucket, key and value, oldest first within a bucket.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &[u8])> {
        self.buckets.iter().flat_map(|(bucket, contents)| {
            contents.order.values().map(|key| (bucket.as_str(), &**key, &contents.values[key].value[..]))
        })
    }

    /// The keys from `cursor` on, and the cursor of the next page.
    pub fn page(&self, bucket: &str, cursor: u64) -> (Vec<String>, Option<u64>) {
        let mut rest = self.buckets.get(bucket).into_iter().flat_map(|contents| contents.order.range(cursor..));
        let keys = rest.by_ref().take(PAGE).map(|(_, key)| key.to_string()).collect();
        (keys, rest.next().map(|(&serial, _)| serial))
    }
}

fn entry_cost(key: &str, value: &[u8]) -> usize {
    ENTRY_COST + key.len() + value.len()
}

fn bucket_cost(name: &str) -> usize {
    BUCKET_COST + name.len()
}
