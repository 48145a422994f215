//! `builtin:postgres`: `cotillion:postgres/sql`.
//!
//! `tokio-postgres` reads the URL and signs in. Statements are sent with its `postgres-protocol` crate, since its client
//! takes only binary rows, hides whether a transaction is open, and prepares named statements of its own, which a pooler mixes up.

mod array;
mod connect;
mod session;
mod settings;
mod statements;
mod taint;
mod value;
mod wire;

use std::sync::Arc;

use wasmtime::component::Resource;

use self::bindings::cotillion::postgres::sql::{self, Error, Value};
use self::session::{Request, Session};
use self::wire::{Reply, Rows};
use super::server::{Connection, Deadline, Fault};
use crate::component::CallError;
use crate::link::{Call, Opened, Provider};
use crate::value::Proxy;

mod bindings {
    wasmtime::component::bindgen!({ path: "wit/postgres", world: "client" });
}

const SQL: &str = "cotillion:postgres/sql@0.1.0";

type Postgres = Connection<Session>;
type Transaction = Resource<Proxy>;

pub(super) fn provider() -> Provider<Postgres> {
    type Within = (Transaction, String, Vec<Value>);
    Provider::exclusive(Postgres::start)
        .stop(async |postgres| {
            if let Ok(guard) = postgres.resume().await {
                guard.session.terminate().await;
            }
            Ok(())
        })
        .roll_back(roll_back)
        .export(SQL, "query", async |call, (sql, parameters)| {
            alone(call, Request::Statement(sql, parameters, Rows::Keep)).await.map(|reply| reply.table)
        })
        .export(SQL, "execute", async |call, (sql, parameters)| {
            alone(call, Request::Statement(sql, parameters, Rows::Discard)).await.map(|reply| reply.affected)
        })
        .export(SQL, "run-script", async |call, (sql,)| alone(call, Request::Script(sql)).await.map(drop))
        .export(SQL, "begin", async |call, ()| {
            alone(call, Request::Begin).await.map_or_else(Opened::Failed, |_| Opened::Transaction)
        })
        .method(SQL, "[method]transaction.query", async |call, (_, sql, parameters): Within| {
            within(call, Request::Statement(sql, parameters, Rows::Keep)).await.map(|reply| reply.table)
        })
        .method(SQL, "[method]transaction.execute", async |call, (_, sql, parameters): Within| {
            within(call, Request::Statement(sql, parameters, Rows::Discard)).await.map(|reply| reply.affected)
        })
        .method(SQL, "[method]transaction.run-script", async |call, (_, sql): (Transaction, String)| {
            within(call, Request::Script(sql)).await.map(drop)
        })
        .method(SQL, "[static]transaction.commit", async |call, _: (Transaction,)| {
            within(call, Request::Commit).await.map(drop)
        })
        .method(SQL, "[static]transaction.rollback", |call, _: (Transaction,)| roll_back(call.state))
}

async fn alone(call: Call<Postgres>, request: Request) -> Result<Reply, Error> {
    let mut guard = call.state.take().await?;
    let deadline = Deadline::of_caller(call.state.server.timeout, call.abandoned);
    let outcome = guard.session.alone(call.caller.spec.id, request, &deadline).await;
    guard.give_back(outcome)?.into_result()
}

async fn within(call: Call<Postgres>, request: Request) -> Result<Reply, Error> {
    let mut guard = call.state.resume().await?;
    let deadline = Deadline::of_caller(call.state.server.timeout, call.abandoned);
    let outcome = guard.session.within(request, &deadline).await;
    guard.give_back(outcome)?.into_result()
}

async fn roll_back(postgres: Arc<Postgres>) {
    // A connection that has been closed has rolled back as well.
    if let Ok(mut guard) = postgres.resume().await {
        guard.session.tidy().await;
        _ = guard.give_back(Ok(()));
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::HungUp(message) => Self::Invalid(message),
            lost => Self::Unavailable(lost.to_string()),
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Unavailable(error.explain())
    }
}
