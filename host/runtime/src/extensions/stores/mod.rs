//! The built-in providers: `builtin:postgres`, `builtin:redis` and `builtin:keyvalue`.

mod buckets;
mod config;
#[cfg(feature = "keyvalue")]
mod keyvalue;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::link::AnyProvider;

pub(crate) fn providers() -> BTreeMap<String, Arc<dyn AnyProvider>> {
    let providers: [(&str, Arc<dyn AnyProvider>); _] = [
        #[cfg(feature = "keyvalue")]
        ("keyvalue", Arc::new(keyvalue::provider())),
        #[cfg(feature = "postgres")]
        ("postgres", Arc::new(postgres::provider())),
        #[cfg(feature = "redis")]
        ("redis", Arc::new(redis::provider())),
    ];
    providers.into_iter().map(|(name, provider)| (name.to_owned(), provider)).collect()
}
