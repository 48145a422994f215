//! One request and its reply, within the limits on time and size.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use futures::FutureExt;
use postgres_protocol::Oid;
use postgres_protocol::message::backend::{DataRowBody, ErrorFields, Header, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::connect::Transport;
use super::settings::Settings;
use super::sql::{Column, DatabaseError, Error, Table, Value};
use super::value::ColumnType;
use crate::extensions::stores::server::{Address, Deadline, Fault, Server, Stream};

pub(super) const FOREIGN: &str = "the server does not follow PostgreSQL's protocol";
/// How long the server has to act on a cancellation, or to take our goodbye.
pub(super) const GRACE: Duration = Duration::from_secs(2);
const BUFFER: usize = 16 * 1024;

/// What tells a session from all others on its server.
#[derive(Clone, Copy, Default)]
pub(super) struct Key {
    pub process: i32,
    pub secret: i32,
}

/// Where a session stands between requests.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Idle,
    InTransaction,
    /// In a transaction that an error has spoilt.
    Failed,
}

/// Whether to keep the rows of a reply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rows {
    Keep,
    Discard,
}

pub(super) struct Reply {
    pub table: Table,
    /// How each column of the table is read.
    pub types: Vec<ColumnType>,
    pub affected: u64,
    pub error: Option<Error>,
    /// The types of a statement that was described.
    pub parameters: Vec<Oid>,
    /// Until then nothing has run.
    pub is_bound: bool,
    /// Whether a `BEGIN`, and a `COMMIT`, were among its commands.
    pub has_begun: bool,
    pub has_committed: bool,
}

impl Reply {
    pub fn new(error: Option<Error>) -> Self {
        let (table, types, parameters) = (Table { columns: Vec::new(), rows: Vec::new() }, Vec::new(), Vec::new());
        Self { table, types, affected: 0, error, parameters, is_bound: false, has_begun: false, has_committed: false }
    }

    pub fn invalid(why: impl Into<String>) -> Self {
        Self::new(Some(Error::Invalid(why.into())))
    }

    /// The SQLSTATE of its error.
    pub fn code(&self) -> Option<&str> {
        if let Some(Error::Database(error)) = &self.error { Some(&error.code) } else { None }
    }

    pub fn into_result(mut self) -> Result<Self, Error> {
        self.error.take().map_or(Ok(self), Err)
    }
}

pub(super) struct Wire {
    pub server: Arc<Server<Settings>>,
    address: Address,
    pub key: Key,
    pub status: Status,
    stream: Box<dyn Stream>,
    received: BytesMut,
    /// How much is still to come of a message that is too large to keep.
    skipping: usize,
    /// How many requests have been sent and not yet answered in full.
    awaited: usize,
}

impl Wire {
    pub async fn open(server: &Arc<Server<Settings>>, address: &Address, deadline: &Deadline) -> Result<Self, Fault> {
        let mut transport = Transport::open(server, address, deadline).await?;
        let key = deadline.wait(transport.sign_in(&server.settings)).await??;
        let (server, address, stream, received) = (server.clone(), address.clone(), transport.stream, BytesMut::new());
        Ok(Self { server, address, key, status: Status::Idle, stream, received, skipping: 0, awaited: 0 })
    }

    pub fn is_quiet(&mut self) -> bool {
        self.received.is_empty() && self.receive().now_or_never().is_none()
    }

    /// Runs statements that are separated by semicolons.
    pub async fn script(&mut self, sql: &str, rows: Rows, deadline: &Deadline) -> Result<Reply, Fault> {
        self.exchange(|request| frontend::query(sql, request), rows, deadline).await
    }

    pub async fn exchange(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
        rows: Rows,
        deadline: &Deadline,
    ) -> Result<Reply, Fault> {
        match self.send(write, 1, deadline).await? {
            Some(unsent) => Ok(unsent),
            None => self.reply(rows, deadline).await,
        }
    }

    /// Sends so many requests at once. Returns the reply for one that cannot be written.
    pub async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
        requests: usize,
        deadline: &Deadline,
    ) -> Result<Option<Reply>, Fault> {
        let mut request = BytesMut::with_capacity(512);
        if let Err(error) = write(&mut request) {
            let rule = "a statement takes no NUL character and at most 65,535 parameters";
            return Ok(Some(Reply::invalid(format!("{rule}: {error}"))));
        }
        self.awaited += requests;
        let send = async { self.stream.write_all(&request).await.and(self.stream.flush().await) };
        deadline.wait(send).await??;
        Ok(None)
    }

    pub async fn reply(&mut self, rows: Rows, deadline: &Deadline) -> Result<Reply, Fault> {
        self.complete(Reply::new(None), rows, deadline).await
    }

    /// Reads to the end of a reply. A statement that is late or says too much is cancelled, and then heard out.
    pub async fn complete(&mut self, mut reply: Reply, rows: Rows, deadline: &Deadline) -> Result<Reply, Fault> {
        let (mut allowance, mut grace) = (Some(self.server.max_reply), None);
        loop {
            let message = match self.parse()? {
                Parsed::Message(message) => message,
                Parsed::TooLarge(tag) => {
                    allowance = allowance.filter(|_| tag != b'E' && (tag != b'D' || rows == Rows::Discard));
                    reply.error = reply.error.or((tag == b'E').then(|| Error::Invalid(String::new())));
                    continue;
                }
                Parsed::Incomplete => {
                    let waited = match &grace {
                        None if allowance.is_none() => Err(Fault::TimedOut),
                        _ => grace.as_ref().unwrap_or(deadline).wait(self.receive()).await,
                    };
                    match waited {
                        Ok(received) => received?,
                        Err(_) if grace.is_none() => {
                            let cancelled = cancel(&self.server, &self.address, self.key).await;
                            cancelled.map_err(|_| Fault::TimedOut)?;
                            // Only the end of a reply that is too large says whether it has stored anything.
                            let left = deadline.at.saturating_duration_since(Instant::now());
                            grace = Some(Deadline::new(if deadline.is_abandoned() { GRACE } else { GRACE.max(left) }));
                        }
                        Err(_) if allowance.is_none() => {
                            return Err(Fault::HungUp(format!(
                                "{}; it may have taken effect",
                                self.server.too_large()
                            )));
                        }
                        Err(fault) => return Err(fault),
                    }
                    continue;
                }
            };
            match message {
                Message::BindComplete => reply.is_bound = true,
                Message::ParameterDescription(body) => reply.parameters = body.parameters().collect()?,
                Message::RowDescription(body) if rows == Rows::Keep => {
                    let described = body.fields().map(|field| {
                        let (type_name, column_type) = ColumnType::of(field.type_oid());
                        Ok((Column { name: field.name().to_owned(), type_name }, column_type))
                    });
                    (reply.table.columns, reply.types) = described.unzip()?;
                }
                Message::DataRow(body) if rows == Rows::Keep => {
                    let size = body.buffer().len() + size_of::<Vec<Value>>() + reply.types.len() * size_of::<Value>();
                    allowance = allowance.and_then(|left| left.checked_sub(size));
                    reply.table.rows.extend(allowance.map(|_| row(&body, &reply.types)).transpose()?);
                }
                Message::CommandComplete(body) => {
                    let tag = body.tag()?;
                    reply.affected = tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
                    reply.has_begun |= ["BEGIN", "START TRANSACTION"].contains(&tag);
                    reply.has_committed |= tag == "COMMIT";
                }
                Message::ErrorResponse(body) => match describe(body.fields())? {
                    (error, Severity::Fatal) => return Err(dismissed(&error.message, &error.code)),
                    (error, _) => reply.error = Some(Error::Database(error)),
                },
                Message::NoticeResponse(body) => {
                    // 25P01 is for a `ROLLBACK` with no transaction, which we send to be sure.
                    if let (notice, Severity::Warning) = describe(body.fields())?
                        && notice.code != "25P01"
                    {
                        let log = &self.server.definition.log;
                        log.warn(&format!("warning from the server: {}", log.clean(&notice.message)));
                    }
                }
                Message::CopyInResponse(_) | Message::CopyOutResponse(_) => {
                    let why = "COPY to or from the client is not supported; what was sent may have taken effect";
                    return Err(Fault::HungUp(why.to_owned()));
                }
                Message::ReadyForQuery(body) => {
                    self.end(body.status());
                    return Ok(if allowance.is_some() { reply } else { self.too_large(&reply) });
                }
                _ => {}
            }
        }
    }

    fn end(&mut self, status: u8) {
        self.awaited -= 1;
        self.status = match status {
            b'I' => Status::Idle,
            b'T' => Status::InTransaction,
            _ => Status::Failed,
        };
        if self.received.is_empty() && self.received.capacity() > 4 * BUFFER {
            self.received = BytesMut::new();
        }
    }

    fn too_large(&self, reply: &Reply) -> Reply {
        let outcome = match reply.error {
            Some(_) if reply.has_committed => "it was stopped after a commit, which has taken effect",
            Some(_) => "the statement was stopped, and has stored nothing",
            None => "the statement ran to its end, and has taken effect",
        };
        Reply { is_bound: true, ..Reply::invalid(format!("{}; {outcome}", self.server.too_large())) }
    }

    fn parse(&mut self) -> io::Result<Parsed> {
        let skipped = self.skipping.min(self.received.len());
        self.received.advance(skipped);
        self.skipping -= skipped;
        // The header is read first, because parsing reserves whatever length it claims.
        Ok(match Header::parse(&self.received)? {
            Some(header) if header.len() as usize > self.server.max_reply => {
                self.skipping = header.len() as usize + 1;
                Parsed::TooLarge(header.tag())
            }
            _ => Message::parse(&mut self.received)?.map_or(Parsed::Incomplete, Parsed::Message),
        })
    }

    async fn receive(&mut self) -> Result<(), Fault> {
        self.received.reserve(BUFFER);
        match self.stream.read_buf(&mut self.received).await? {
            0 => Err(Fault::Lost("the server closed the connection".to_owned())),
            _ => Ok(()),
        }
    }
}

/// Hanging up alone would leave a statement running on the server, with its locks.
impl Drop for Wire {
    fn drop(&mut self) {
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| self.awaited > 0) else { return };
        let (server, address, key) = (self.server.clone(), self.address.clone(), self.key);
        // A pooler cancels only for a client that is still there.
        let stream = std::mem::replace(&mut self.stream, Box::new(tokio::io::empty()));
        runtime.spawn(async move { drop((cancel(&server, &address, key).await, stream)) });
    }
}

enum Parsed {
    Message(Message),
    /// With its tag.
    TooLarge(u8),
    Incomplete,
}

async fn cancel(server: &Server<Settings>, address: &Address, key: Key) -> Result<(), Fault> {
    let (mut request, deadline) = (BytesMut::new(), Deadline::new(GRACE));
    frontend::cancel_request(key.process, key.secret, &mut request);
    let mut stream = Box::pin(Transport::open(server, address, &deadline)).await?.stream;
    stream.write_all(&request).await.and(stream.flush().await)?;
    // The server hangs up once it has acted. Until then the request could hit our next statement.
    deadline.wait(stream.read_u8()).await.map(drop)
}

fn row(body: &DataRowBody, types: &[ColumnType]) -> io::Result<Vec<Value>> {
    let (mut ranges, mut values) = (body.ranges(), Vec::with_capacity(types.len()));
    for ty in types {
        let range = ranges.next()?.ok_or_else(|| io::Error::other(FOREIGN))?;
        values.push(range.map_or(Value::Null, |range| ty.decode(&body.buffer()[range])));
    }
    Ok(values)
}

enum Severity {
    /// The server is about to hang up.
    Fatal,
    Warning,
    Other,
}

/// Reads an error or a notice.
fn describe(mut fields: ErrorFields<'_>) -> io::Result<(DatabaseError, Severity)> {
    let mut error =
        DatabaseError { code: String::new(), message: String::new(), detail: None, hint: None, constraint: None };
    let mut severity = Severity::Other;
    while let Some(field) = fields.next()? {
        let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
        match (field.type_(), text.as_str()) {
            (b'S' | b'V', "FATAL" | "PANIC") => severity = Severity::Fatal,
            (b'S' | b'V', "WARNING") => severity = Severity::Warning,
            (b'C', _) => error.code = text,
            (b'M', _) => error.message = text,
            (b'D', _) => error.detail = Some(text),
            (b'H', _) => error.hint = Some(text),
            (b'n', _) => error.constraint = Some(text),
            _ => {}
        }
    }
    Ok((error, severity))
}

/// The server's parting words.
pub(super) fn dismissed(message: &str, code: &str) -> Fault {
    Fault::Lost(format!("{message} (SQLSTATE {code})"))
}
