//! The `sql` interface. No call leaves a transaction open for the connection's next user.

use connection::Fault;
use cotillion_sdk::{Component, Reservation};

use crate::Postgres;
use crate::session::{Outcome, Rows, Session, Status};
use crate::sql::{self, DatabaseError, Error, Table, Value};

impl sql::Guest for Postgres {
    type Transaction = Transaction;

    fn query(sql: String, parameters: Vec<Value>) -> Result<Table, Error> {
        alone(|session| session.statement(&sql, &parameters, Rows::Keep)).map(|reply| reply.table)
    }

    fn execute(sql: String, parameters: Vec<Value>) -> Result<u64, Error> {
        alone(|session| session.statement(&sql, &parameters, Rows::Discard)).map(|reply| reply.affected)
    }

    fn run_script(sql: String) -> Result<(), Error> {
        alone(|session| session.script(&sql))
    }

    fn begin() -> Result<sql::Transaction, Error> {
        Postgres::with(|Postgres(connection)| {
            connection.run(|session| session.script("begin"))??;
            Ok(sql::Transaction::new(Transaction { _reservation: connection.context().reserve() }))
        })
    }
}

pub struct Transaction {
    _reservation: Reservation,
}

impl sql::GuestTransaction for Transaction {
    fn query(&self, sql: String, parameters: Vec<Value>) -> Result<Table, Error> {
        within(|session| session.statement(&sql, &parameters, Rows::Keep)).map(|reply| reply.table)
    }

    fn execute(&self, sql: String, parameters: Vec<Value>) -> Result<u64, Error> {
        within(|session| session.statement(&sql, &parameters, Rows::Discard)).map(|reply| reply.affected)
    }

    fn run_script(&self, sql: String) -> Result<(), Error> {
        within(|session| session.script(&sql))
    }

    fn commit(_ends_with_this_call: sql::Transaction) -> Result<(), Error> {
        within(|session| match session.status() {
            // The server would take a COMMIT here, roll back, and call that a success.
            Status::Failed => Ok(Err(Error::Database(DatabaseError {
                code: "25P02".to_owned(),
                message: "the transaction was rolled back, because a statement in it had failed".to_owned(),
                detail: None,
                hint: None,
                constraint: None,
            }))),
            _ => session.script("commit"),
        })
    }

    fn rollback(_ends_with_this_call: sql::Transaction) {}
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // A fault has been reported, and has closed the connection, which rolls back as well.
        _ = Postgres::with(|Postgres(connection)| connection.resume(Session::roll_back));
    }
}

/// Runs a request outside any transaction.
fn alone<T>(request: impl FnOnce(&mut Session) -> Outcome<T>) -> Result<T, Error> {
    Postgres::with(|Postgres(connection)| {
        connection.run(|session| {
            let result = request(session)?;
            if session.status() == Status::Idle {
                return Ok(result);
            }
            session.roll_back()?;
            let advice = "a transaction was left open, and has been rolled back: use the function `begin`";
            Ok(result.and_then(|_| Err(Error::Invalid(advice.to_owned()))))
        })
    })?
}

/// Runs a request in the open transaction, and never outside it.
fn within<T>(request: impl FnOnce(&mut Session) -> Outcome<T>) -> Result<T, Error> {
    Postgres::with(|Postgres(connection)| {
        connection.resume(|session| match session.status() {
            Status::Idle => Ok(Err(Error::Invalid("one of its own statements has ended the transaction".to_owned()))),
            _ => request(session),
        })
    })?
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Abandoned(message) => Error::Invalid(message),
            lost => Error::Unavailable(lost.to_string()),
        }
    }
}
