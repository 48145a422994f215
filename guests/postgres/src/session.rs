//! Requests and their replies, on a connection that has signed in.

use std::time::Duration;

use bytes::BytesMut;
use connection::{Address, Deadline, Fault, Limits, Stream};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, Message, RowDescriptionBody};
use postgres_protocol::message::frontend;

use crate::settings::Settings;
use crate::sign_in::sign_in;
use crate::sql::{Column, Error, Table, Value};
use crate::statements::Statements;
use crate::value::ColumnType;
use crate::wire::{Severity, Wire, describe, dismissed, foreign, garbled};

/// How long the server has to act on a cancellation, or to take our goodbye.
const GRACE: Duration = Duration::from_secs(2);

/// What a prepared statement gives after a migration changed its columns, and after `DEALLOCATE`.
const STALE_STATEMENT: [&str; 2] = ["0A000", "26000"];

pub struct Session {
    wire: Wire,
    cancel_request: BytesMut,
    statements: Statements,
    status: Status,
}

/// Where the session stands between requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Idle,
    InTransaction,
    /// In a transaction that an error has spoilt.
    Failed,
}

/// Whether to keep the rows of a reply.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Keep,
    Discard,
}

pub struct Reply {
    pub table: Table,
    pub affected: u64,
}

/// A fault ends the session; an error ends only the call.
pub type Outcome<T> = Result<Result<T, Error>, Fault>;

impl connection::Session for Session {
    const SERVER: &str = "PostgreSQL";
    type Settings = Settings;

    fn address(settings: &Settings) -> &Address {
        &settings.address
    }

    fn open(settings: &Settings, limits: Limits) -> Result<Self, Fault> {
        let deadline = Deadline::after(limits.connect_timeout);
        let mut wire = Wire::connect(&settings.address, settings.tls, limits, deadline)?;
        let cancel_request = sign_in(&mut wire, settings, deadline)?;
        Ok(Session {
            wire,
            cancel_request,
            statements: Statements::new(settings.statement_cache),
            status: Status::Idle,
        })
    }

    fn stream(&mut self) -> &mut Stream {
        &mut self.wire.stream
    }
}

impl Session {
    pub fn status(&self) -> Status {
        self.status
    }

    pub fn statement(&mut self, sql: &str, parameters: &[Value], rows: Rows) -> Outcome<Reply> {
        let request = match self.statements.request(sql, parameters) {
            Ok(request) => request,
            Err(error) => return Ok(Err(unsendable(&error))),
        };
        let (reply, bound) = self.exchange(&request.bytes, rows, self.wire.limits.timeout)?;
        if !bound {
            self.statements.forget(sql);
            let stale = matches!(&reply, Err(Error::Database(error)) if STALE_STATEMENT.contains(&error.code.as_str()));
            // Nothing has run, and outside a transaction nothing is spoilt.
            if stale && request.reused && self.status == Status::Idle {
                return self.statement(sql, parameters, rows);
            }
        }
        Ok(reply)
    }

    pub fn script(&mut self, sql: &str) -> Outcome<()> {
        self.script_within(sql, self.wire.limits.timeout)
    }

    pub fn ping(&mut self) -> Result<(), Fault> {
        self.script_within("", self.wire.limits.connect_timeout)?.map_err(fault)
    }

    /// If this fails the connection is closed, which also rolls back.
    pub fn roll_back(&mut self) -> Result<(), Fault> {
        if self.status == Status::Idle {
            return Ok(());
        }
        self.script("rollback")?.map_err(fault)
    }

    pub fn terminate(mut self) {
        let mut goodbye = BytesMut::new();
        frontend::terminate(&mut goodbye);
        // A server that cannot hear this has ended the session already.
        _ = self.wire.send(&goodbye, Deadline::after(GRACE));
    }

    fn script_within(&mut self, sql: &str, timeout: Duration) -> Outcome<()> {
        let mut request = BytesMut::new();
        if let Err(error) = frontend::query(sql, &mut request) {
            return Ok(Err(unsendable(&error)));
        }
        Ok(self.exchange(&request, Rows::Discard, timeout)?.0.map(drop))
    }

    /// Sends a request and reads to the end of its reply. Also says whether a statement was bound.
    fn exchange(
        &mut self,
        request: &[u8],
        rows: Rows,
        timeout: Duration,
    ) -> Result<(Result<Reply, Error>, bool), Fault> {
        let mut deadline = Deadline::after(timeout);
        self.wire.send(request, deadline)?;

        let mut reply = Reply { table: Table { columns: Vec::new(), rows: Vec::new() }, affected: 0 };
        let (mut types, mut refusal) = (Vec::new(), None);
        let (mut bound, mut cancelled) = (false, false);
        loop {
            let message = match self.wire.next(deadline) {
                // Hanging up would leave the statement running on the server, with its locks.
                Err(Fault::TimedOut) if !cancelled => {
                    (deadline, cancelled) = (Deadline::after(GRACE), true);
                    self.cancel(deadline).map_err(|_| Fault::TimedOut)?;
                    continue;
                }
                other => other?,
            };
            match message {
                Message::BindComplete => bound = true,
                Message::RowDescription(body) if rows == Rows::Keep => (reply.table.columns, types) = columns(&body)?,
                Message::DataRow(body) if rows == Rows::Keep => {
                    self.wire
                        .charge(body.buffer().len() + size_of::<Vec<Value>>() + types.len() * size_of::<Value>())?;
                    reply.table.rows.push(row(&body, &types)?);
                }
                Message::CommandComplete(body) => {
                    let count = body.tag().map_err(garbled)?.rsplit(' ').next();
                    reply.affected = count.and_then(|count| count.parse().ok()).unwrap_or(0);
                }
                Message::ErrorResponse(body) => match describe(body.fields())? {
                    (error, Severity::Fatal) => return Err(dismissed(&error)),
                    (error, _) => refusal = Some(Error::Database(error)),
                },
                Message::ReadyForQuery(body) => {
                    self.status = match body.status() {
                        b'I' => Status::Idle,
                        b'T' => Status::InTransaction,
                        _ => Status::Failed,
                    };
                    return Ok((refusal.map_or(Ok(reply), Err), bound));
                }
                Message::CopyInResponse(_) | Message::CopyOutResponse(_) => {
                    return Err(Fault::Abandoned("COPY to or from the client is not supported".to_owned()));
                }
                Message::ParseComplete
                | Message::CloseComplete
                | Message::NoData
                | Message::EmptyQueryResponse
                | Message::RowDescription(_)
                | Message::DataRow(_) => {}
                _ => return Err(foreign()),
            }
        }
    }

    fn cancel(&self, deadline: Deadline) -> Result<(), Fault> {
        let (address, tls) = &self.wire.route;
        let mut side = Wire::connect(address, *tls, self.wire.limits, deadline)?;
        side.send(&self.cancel_request, deadline)?;
        // The server hangs up once it has acted. Until then the request could hit our next statement.
        match side.stream.receive(deadline) {
            Err(Fault::Lost(_)) => Ok(()),
            _ => Err(Fault::TimedOut),
        }
    }
}

fn columns(body: &RowDescriptionBody) -> Result<(Vec<Column>, Vec<ColumnType>), Fault> {
    let described = body.fields().map(|field| {
        let (type_name, column_type) = ColumnType::of(field.type_oid());
        Ok((Column { name: field.name().to_owned(), type_name }, column_type))
    });
    described.unzip().map_err(garbled)
}

fn row(body: &DataRowBody, types: &[ColumnType]) -> Result<Vec<Value>, Fault> {
    let mut ranges = body.ranges();
    let mut values = Vec::with_capacity(types.len());
    for column_type in types {
        values.push(match ranges.next().map_err(garbled)?.ok_or_else(foreign)? {
            Some(range) => column_type.decode(&body.buffer()[range]),
            None => Value::Null,
        });
    }
    Ok(values)
}

fn unsendable(error: &std::io::Error) -> Error {
    Error::Invalid(format!("a statement takes no NUL character and at most 65,535 parameters: {error}"))
}

/// A session that refuses a ping or a rollback is of no more use.
fn fault(error: Error) -> Fault {
    match error {
        Error::Database(error) => dismissed(&error),
        Error::Invalid(message) | Error::Unavailable(message) => Fault::Lost(message),
    }
}
