//! `builtin:redis`: `cotillion:redis` and `wasi:keyvalue`.

mod batch;
mod buckets;
mod commands;
mod queue;
mod session;

use std::time::Duration;

use redis::{Cmd, FromRedisValue, ServerError, Value};

use self::bindings::cotillion::redis::commands::Error;
use self::session::Session;
use super::server::{Connection, Deadline, Fault};
use crate::component::CallError;
use crate::link::{Call, Provider};

mod bindings {
    wasmtime::component::bindgen!({ path: "wit/redis", world: "client" });
}

type Redis = Connection<Session>;

pub(super) fn provider() -> Provider<Redis> {
    let provider = Provider::exclusive(Redis::start).attach::<batch::OpenBatch>();
    super::buckets::export(queue::export(commands::export(provider)))
}

impl Call<Redis> {
    /// `wait` is how long its commands may rightly block on the server.
    fn deadline(&self, wait: Duration) -> Deadline {
        Deadline::of_caller(self.state.server.timeout + wait, self.abandoned.clone())
    }

    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        self.state.ask(command, &self.deadline(Duration::ZERO)).await
    }
}

impl Redis {
    /// Runs one command, whose error reply is an error.
    async fn ask<T: FromRedisValue>(&self, command: &Cmd, deadline: &Deadline) -> Result<T, Error> {
        converted(match self.pipeline(std::slice::from_ref(command), deadline).await?.remove(0) {
            // It has not run, and the next connection may reach the new primary.
            Value::ServerError(error) if is_unrun(&error) => {
                self.pipeline(std::slice::from_ref(command), deadline).await?.remove(0)
            }
            reply => reply,
        })
    }

    async fn pipeline(&self, commands: &[Cmd], deadline: &Deadline) -> Result<Vec<Value>, Error> {
        let mut guard = self.take().await?;
        let replies = guard.session.exchange(commands, deadline).await;
        Ok(guard.give_back(replies)?)
    }
}

/// A script may have done other things before its write was refused, and its error then says more.
fn is_unrun(error: &ServerError) -> bool {
    error.code() == "READONLY" && error.details() == Some("You can't write against a read only replica.")
}

fn converted<T: FromRedisValue>(reply: Value) -> Result<T, Error> {
    let unexpected =
        |_| Error::Invalid("the command has run, but its reply is not of the form that it has in Redis".into());
    T::from_redis_value(checked(reply)?).map_err(unexpected)
}

fn checked(reply: Value) -> Result<Value, Error> {
    if let Value::ServerError(error) = reply { Err(Error::Server(text_of(&error))) } else { Ok(reply) }
}

/// As the server sent it.
fn text_of(error: &ServerError) -> String {
    error.details().map_or_else(|| error.code().to_owned(), |details| format!("{} {details}", error.code()))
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
