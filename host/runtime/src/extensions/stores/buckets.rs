//! `wasi:keyvalue`, on either store. A bucket is only a name, so it outlasts a restart or a reload of its store.

use std::sync::Arc;

use wasmtime::component::Resource;

pub(super) use self::bindings::wasi::keyvalue::store::{Error, KeyResponse};
use crate::component::CallError;
use crate::instance::Membership;
use crate::link::{Call, Opened, Provider};
use crate::value::Proxy;

mod bindings {
    wasmtime::component::bindgen!({ path: "wit/keyvalue", world: "imports" });
}

const STORE: &str = "wasi:keyvalue/store@0.2.0-draft";
const ATOMICS: &str = "wasi:keyvalue/atomics@0.2.0-draft";
const BATCH: &str = "wasi:keyvalue/batch@0.2.0-draft";

/// Each holder of a bucket keeps its name in the host.
const LONGEST_NAME: usize = 1024;

pub(super) type Pair = (String, Vec<u8>);
type Bucket = Resource<Proxy>;

/// Each call's `name` is that of its bucket. No list is empty.
pub(super) trait Buckets: Send + Sync + Sized + 'static {
    fn get(call: Call<Self>, keys: Vec<String>) -> impl Future<Output = Result<Vec<Option<Pair>>, Error>> + Send;
    fn set(call: Call<Self>, pairs: Vec<Pair>) -> impl Future<Output = Result<(), Error>> + Send;
    fn delete(call: Call<Self>, keys: Vec<String>) -> impl Future<Output = Result<(), Error>> + Send;
    fn exists(call: Call<Self>, key: String) -> impl Future<Output = Result<bool, Error>> + Send;
    fn keys(call: Call<Self>, cursor: u64) -> impl Future<Output = Result<KeyResponse, Error>> + Send;
    fn increment(call: Call<Self>, key: String, delta: u64) -> impl Future<Output = Result<u64, Error>> + Send;
    fn purge(self: Arc<Self>, prefix: String) -> impl Future<Output = Result<(), String>> + Send;
}

pub(super) fn export<S: Buckets>(provider: Provider<S>) -> Provider<S> {
    provider
        .purge(S::purge)
        .export(STORE, "open", async |call, (name,): (String,)| match name.len() {
            ..=LONGEST_NAME => {
                Opened::Name(call.caller.membership.as_ref().map(Membership::bucket_prefix).unwrap_or_default() + &name)
            }
            _ => Opened::Failed(Error::Other(format!("a bucket's name may have at most {LONGEST_NAME} bytes"))),
        })
        .method(STORE, "[method]bucket.get", async |call, (_, key): (Bucket, String)| {
            S::get(call, vec![key]).await.map(|mut found| found.pop().flatten().map(|(_, value)| value))
        })
        .method(STORE, "[method]bucket.set", |call, (_, key, value): (Bucket, String, Vec<u8>)| {
            S::set(call, vec![(key, value)])
        })
        .method(STORE, "[method]bucket.delete", |call, (_, key): (Bucket, String)| S::delete(call, vec![key]))
        .method(STORE, "[method]bucket.exists", |call, (_, key): (Bucket, String)| S::exists(call, key))
        .method(STORE, "[method]bucket.list-keys", |call, (_, cursor): (Bucket, Option<u64>)| {
            S::keys(call, cursor.unwrap_or(0))
        })
        .method(ATOMICS, "increment", |call, (_, key, delta): (Bucket, String, u64)| S::increment(call, key, delta))
        .method(
            BATCH,
            "get-many",
            async |call, (_, keys): (Bucket, Vec<String>)| {
                if keys.is_empty() { Ok(Vec::new()) } else { S::get(call, keys).await }
            },
        )
        .method(
            BATCH,
            "set-many",
            async |call, (_, pairs): (Bucket, Vec<Pair>)| {
                if pairs.is_empty() { Ok(()) } else { S::set(call, pairs).await }
            },
        )
        .method(
            BATCH,
            "delete-many",
            async |call, (_, keys): (Bucket, Vec<String>)| {
                if keys.is_empty() { Ok(()) } else { S::delete(call, keys).await }
            },
        )
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Other(error.explain())
    }
}
