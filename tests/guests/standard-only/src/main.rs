//! Puts a store through its paces, in the bucket that `config.bucket` names, and logs what it saw.
//! With `config.visit`, it only adds that key and lists them all.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Debug;

use wasi::keyvalue::store::{self, Bucket};
use wasi::keyvalue::{atomics, batch};
use wasi::logging::logging::{Level, log};

wit_bindgen::generate!({
    path: ["../../../wit/keyvalue", "wit"],
    world: "test:standard-only/standard",
    generate_all,
});

fn saw(what: &str, value: impl Debug) {
    log(Level::Info, "", &format!("saw {what}: {value:?}"));
}

fn main() -> Result<(), Box<dyn Error>> {
    let name = wasi::config::store::get("bucket")?.ok_or("config.bucket is missing")?;
    let bucket = store::open(&name)?;
    if let Some(visit) = wasi::config::store::get("visit")? {
        bucket.set(&visit, &[0; 1000]).unwrap_or_else(|error| saw("a refusal", error));
        saw("visits", bucket.list_keys(None)?.keys);
        return Ok(());
    }

    saw("an absent key", (bucket.get("a")?, bucket.exists("a")?, bucket.delete("a")?));
    bucket.set("a", &[1])?;
    bucket.set("a", &[0, 255, 13, 10])?;
    bucket.set("", &[])?;
    saw("an overwritten key", (bucket.get("a")?, bucket.exists("a")?));
    saw("the empty key", bucket.get("")?);
    saw("the bucket opened again", store::open(&name)?.exists("a")?);
    saw("another bucket", store::open("another")?.list_keys(None)?.keys);
    bucket.delete("a")?;
    saw("a deleted key", bucket.exists("a")?);

    let increment = |key, delta| atomics::increment(&bucket, key, delta).ok();
    saw("counts", (increment("n", 5), increment("n", 1 << 60), bucket.get("n")?.map(String::from_utf8)));
    saw("overflows", (increment("n", i64::MAX as u64), increment("n", u64::MAX), increment("n", 0)));
    for text in ["words", "-5", "007", "+7", ""] {
        bucket.set("n", text.as_bytes())?;
        saw("no count", (increment("n", 10), bucket.get("n")? == Some(text.into())));
    }

    let keys: Vec<_> = (0..2500).map(|number| format!("key {number}")).collect();
    batch::set_many(&bucket, &keys.iter().map(|key| (key.clone(), vec![7])).collect::<Vec<_>>())?;
    saw("many", batch::get_many(&bucket, &["key 9".into(), "absent".into()])?);
    saw("none", (batch::get_many(&bucket, &[])?, batch::set_many(&bucket, &[])?, batch::delete_many(&bucket, &[])?));
    saw("keys listed while deleting them", drain(&bucket)?);
    saw("keys left", bucket.list_keys(None)?.keys);
    Ok(())
}

fn drain(bucket: &Bucket) -> Result<usize, store::Error> {
    let (mut seen, mut cursor) = (BTreeSet::new(), None);
    loop {
        let page = bucket.list_keys(cursor)?;
        batch::delete_many(bucket, &page.keys)?;
        seen.extend(page.keys);
        cursor = page.cursor;
        if cursor.is_none() {
            return Ok(seen.len());
        }
    }
}
