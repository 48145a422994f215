//! The store's file. Every function here blocks.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytesize::ByteSize;
use cotillion_lifecycle::BoxError;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use crate::extensions::stores::buckets::Pair;

type Result<T> = std::result::Result<T, BoxError>;

/// "CoKV", as SQLite's `application_id`.
const APPLICATION: i64 = 0x436f_4b56;
/// As its `user_version`.
const FORMAT: i64 = 1;

/// An `id` is never used again, so writes between two pages cannot move a cursor.
/// `usage` has the size of each member's entries under its prefix, and that of all under the empty one.
const SCHEMA: &str = "
    create table entries (
        id integer primary key autoincrement,
        bucket text not null,
        key text not null,
        value blob not null,
        unique (bucket, key)
    ) strict;
    create index pages on entries (bucket, id);
    create table usage (prefix text primary key, bytes integer not null) strict, without rowid;";

/// Keys in one answer to `list-keys`.
const PAGE: usize = 1000;
/// About what an entry costs beside its bucket's name, its key and its value.
const ENTRY_COST: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub store: Option<ByteSize>,
    pub member: ByteSize,
}

pub(super) struct Database(Connection);

impl Database {
    pub fn open(file: &Path) -> Result<Self> {
        file.parent().map(fs::create_dir_all).transpose()?;
        // SQLite would let everybody read it. A file that exists is not opened, as closing it would drop its locks.
        if let Err(error) = File::options().write(true).create_new(true).mode(0o600).open(file)
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(error.into());
        }
        let this = Self::set_up(Connection::open(file)?)?;
        this.0.execute_batch(
            "pragma journal_mode = wal; pragma synchronous = full; pragma journal_size_limit = 16777216",
        )?;
        Ok(this)
    }

    pub fn in_memory() -> Result<Self> {
        Self::set_up(Connection::open_in_memory()?)
    }

    fn set_up(connection: Connection) -> Result<Self> {
        let mut this = Self(connection);
        let transaction = this.begin()?;
        let number = |query| transaction.query_one(query, [], |row| row.get::<_, i64>(0));
        let tables = number("select count(*) from sqlite_schema")?;
        match (number("pragma application_id")?, number("pragma user_version")?) {
            (APPLICATION, FORMAT) => {}
            (APPLICATION, format) => return Err(format!("it has format {format}, from a later release").into()),
            (0, 0) if tables == 0 => transaction.execute_batch(&format!(
                "{SCHEMA} pragma application_id = {APPLICATION}; pragma user_version = {FORMAT}"
            ))?,
            _ => return Err("it is some other program's database".into()),
        }
        transaction.commit()?;
        Ok(this)
    }

    fn begin(&mut self) -> Result<Transaction<'_>> {
        Ok(self.0.transaction_with_behavior(TransactionBehavior::Immediate)?)
    }

    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.0.execute_batch("pragma wal_checkpoint(passive)")?)
    }

    /// One key may be named many times, so the answer could outgrow the store. `limit` bounds it.
    pub fn get(&mut self, bucket: &str, keys: Vec<String>, limit: u64) -> Result<Vec<Option<Pair>>> {
        let (snapshot, mut size) = (self.0.transaction()?, 0);
        let get = |key: String| {
            let value = value(&snapshot, bucket, &key)?;
            size += value.as_ref().map_or(0, Vec::len) as u64;
            if size > limit {
                return Err(format!("the values come to more than `limits.message`, {}", ByteSize(limit)).into());
            }
            Ok(value.map(|value| (key, value)))
        };
        keys.into_iter().map(get).collect()
    }

    pub fn exists(&self, bucket: &str, key: &str) -> Result<bool> {
        Ok(self.0.prepare_cached("select 1 from entries where bucket = ? and key = ?")?.exists((bucket, key))?)
    }

    /// The keys from `cursor` on, oldest first, and the cursor of the next page.
    pub fn page(&self, bucket: &str, cursor: u64, limit: u64) -> Result<(Vec<String>, Option<u64>)> {
        let mut query =
            self.0.prepare_cached("select id, key from entries where bucket = ? and id >= ? order by id")?;
        let (mut keys, mut size) = (Vec::new(), 0);
        for entry in query.query_map((bucket, i64::try_from(cursor).unwrap_or(i64::MAX)), |row| row.try_into())? {
            let (id, key): (i64, String) = entry?;
            size += key.len() as u64;
            if keys.len() == PAGE || size > limit && !keys.is_empty() {
                return Ok((keys, Some(id.unsigned_abs())));
            }
            keys.push(key);
        }
        Ok((keys, None))
    }

    /// Makes every change or none. A value of `None` deletes its key.
    pub fn write(&mut self, bucket: &str, changes: impl Iterator<Item = Change>, limits: Limits) -> Result<()> {
        write(self.begin()?, bucket, changes, limits)
    }

    /// Counts as Redis does: in plain decimal digits, up to the largest `s64`.
    pub fn increment(&mut self, bucket: &str, key: String, delta: u64, limits: Limits) -> Result<u64> {
        let transaction = self.begin()?;
        let stored = value(&transaction, bucket, &key)?.unwrap_or_else(|| b"0".to_vec());
        let count = str::from_utf8(&stored).ok().and_then(|digits| digits.parse::<u64>().ok());
        let count = count.filter(|count| count.to_string().as_bytes() == stored);
        let sum = count.ok_or("the value is not a count in decimal digits")?.checked_add(delta);
        let sum = sum.filter(|sum| i64::try_from(*sum).is_ok()).ok_or("the count would overflow")?;
        write(transaction, bucket, [(key, Some(sum.to_string().into()))].into_iter(), limits)?;
        Ok(sum)
    }

    pub fn purge(&mut self, prefix: &str) -> Result<()> {
        // The prefix ends in `/`, and the next character is `0`.
        let (transaction, end) = (self.begin()?, format!("{}0", prefix.trim_end_matches('/')));
        transaction.execute("delete from entries where bucket >= ? and bucket < ?", (prefix, end))?;
        charge(&transaction, "", -charge(&transaction, prefix, 0)?)?;
        transaction.execute("delete from usage where prefix = ?", [prefix])?;
        Ok(transaction.commit()?)
    }
}

type Change = (String, Option<Vec<u8>>);

fn value(database: &Connection, bucket: &str, key: &str) -> Result<Option<Vec<u8>>> {
    let mut query = database.prepare_cached("select value from entries where bucket = ? and key = ?")?;
    Ok(query.query_row((bucket, key), |row| row.get(0)).optional()?)
}

fn write(
    transaction: Transaction<'_>,
    bucket: &str,
    changes: impl Iterator<Item = Change>,
    limits: Limits,
) -> Result<()> {
    let (mut growth, prepare) = (0, |sql| transaction.prepare_cached(sql));
    for (key, value) in changes {
        let cost = |length: Option<i64>| length.map_or(0, |it| it + (ENTRY_COST + bucket.len() + key.len()) as i64);
        let mut length = prepare("select length(value) from entries where bucket = ? and key = ?")?;
        growth -= cost(length.query_row((bucket, &key), |row| row.get(0)).optional()?);
        growth += cost(value.as_ref().map(|value| value.len() as i64));
        match value {
            Some(value) => {
                prepare("insert into entries values (null, ?1, ?2, ?3) on conflict do update set value = ?3")?
                    .execute((bucket, &key, value))?
            }
            None => prepare("delete from entries where bucket = ? and key = ?")?.execute((bucket, &key))?,
        };
    }
    // A store that is over a limit which has been lowered can still shrink.
    let is_over = |prefix, limit: Option<ByteSize>| -> Result<_> {
        let size = if growth == 0 { 0 } else { charge(&transaction, prefix, growth)? };
        Ok(limit.filter(|limit| growth > 0 && size.unsigned_abs() > limit.0))
    };
    if let Some(prefix) = member_prefix(bucket)
        && let Some(limit) = is_over(prefix, Some(limits.member))?
    {
        return Err(format!("this plugin's buckets are full at {limit}: delete keys").into());
    } else if let Some(limit) = is_over("", limits.store)? {
        return Err(format!("the store is full at {limit}: delete keys, or raise config.max-size").into());
    }
    Ok(transaction.commit()?)
}

/// Returns the new size.
fn charge(database: &Connection, prefix: &str, growth: i64) -> Result<i64> {
    let sql = "insert into usage values (?1, ?2) on conflict do update set bytes = bytes + ?2 returning bytes";
    Ok(database.prepare_cached(sql)?.query_one((prefix, growth), |row| row.get(0))?)
}

/// `plugins/SET/NAME/GENERATION/`, if the bucket is a member's.
fn member_prefix(bucket: &str) -> Option<&str> {
    let (end, _) = bucket.match_indices('/').nth(3).filter(|_| bucket.starts_with("plugins/"))?;
    Some(&bucket[..=end])
}
