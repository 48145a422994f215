//! `builtin:keyvalue`: `wasi:keyvalue` in SQLite.

mod database;

use std::collections::HashMap;
use std::sync::Arc;

use bytesize::ByteSize;
use cotillion_lifecycle::BoxError;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use self::database::{Database, Limits};
use super::buckets::{self, Buckets, Error, KeyResponse, Pair};
use super::config::Config;
use crate::instance::Definition;
use crate::link::{Call, Provider};

/// The stores that are in memory, by the names of their components.
type InMemory = Mutex<HashMap<String, Arc<Mutex<Database>>>>;

pub(super) struct Store {
    database: Arc<Mutex<Database>>,
    limits: Limits,
}

pub(super) fn provider() -> Provider<Store> {
    let in_memory = Arc::<InMemory>::default();
    let start = move |_, definition: Arc<Definition>| {
        let in_memory = in_memory.clone();
        async move { spawn_blocking(move || Store::open(&definition, &in_memory)).await?.map(Arc::new) }
    };
    // Closing a file copies its log into it, which blocks.
    let stop = async |store: Arc<Store>| Ok(store.run(|database, _| database.checkpoint()).await?);
    buckets::export(Provider::exclusive(start).stop(stop))
}

impl Store {
    fn open(definition: &Definition, in_memory: &InMemory) -> Result<Self, BoxError> {
        let (config, file) = (Config(definition.settings()), definition.settings().store_file());
        let limits = Limits {
            store: config.size("max-size")?.or(file.is_none().then_some(ByteSize::mib(64))),
            member: config.size("max-member-size")?.unwrap_or(ByteSize::mib(16)),
        };
        // The lock also keeps two instances from setting up one file at once.
        let (mut in_memory, name) = (in_memory.lock(), definition.name());
        let database = match (file, in_memory.get(name)) {
            (Some(file), _) => {
                let opened = Database::open(file).map_err(|error| format!("cannot open {}: {error}", file.display()));
                Arc::new(opened?.into())
            }
            (None, Some(database)) => database.clone(),
            (None, None) => in_memory.entry(name.to_owned()).or_insert(Arc::new(Database::in_memory()?.into())).clone(),
        };
        Ok(Self { database, limits })
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database, Limits) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, String> {
        let (database, limits) = (self.database.clone(), self.limits);
        let outcome = async { spawn_blocking(move || work(&mut database.lock(), limits)).await? };
        outcome.await.map_err(|error| error.to_string())
    }
}

impl Buckets for Store {
    async fn get(Call { state, name, limit, .. }: Call<Self>, keys: Vec<String>) -> Result<Vec<Option<Pair>>, Error> {
        state.run(move |database, _| database.get(&name, keys, limit)).await.map_err(Error::Other)
    }

    async fn set(Call { state, name, .. }: Call<Self>, pairs: Vec<Pair>) -> Result<(), Error> {
        let changes = pairs.into_iter().map(|(key, value)| (key, Some(value)));
        state.run(move |database, limits| database.write(&name, changes, limits)).await.map_err(Error::Other)
    }

    async fn delete(Call { state, name, .. }: Call<Self>, keys: Vec<String>) -> Result<(), Error> {
        let changes = keys.into_iter().map(|key| (key, None));
        state.run(move |database, limits| database.write(&name, changes, limits)).await.map_err(Error::Other)
    }

    async fn exists(Call { state, name, .. }: Call<Self>, key: String) -> Result<bool, Error> {
        state.run(move |database, _| database.exists(&name, &key)).await.map_err(Error::Other)
    }

    async fn keys(Call { state, name, limit, .. }: Call<Self>, cursor: u64) -> Result<KeyResponse, Error> {
        let page = state.run(move |database, _| database.page(&name, cursor, limit));
        page.await.map(|(keys, cursor)| KeyResponse { keys, cursor }).map_err(Error::Other)
    }

    async fn increment(Call { state, name, .. }: Call<Self>, key: String, delta: u64) -> Result<u64, Error> {
        state.run(move |database, limits| database.increment(&name, key, delta, limits)).await.map_err(Error::Other)
    }

    async fn purge(self: Arc<Self>, prefix: String) -> Result<(), String> {
        self.run(move |database, _| database.purge(&prefix)).await
    }
}
