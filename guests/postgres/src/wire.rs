//! Whole messages to and from the server.

use std::io;

use bytes::BytesMut;
use connection::{Address, Deadline, Fault, Limits, Stream};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorFields, Header, Message};
use postgres_protocol::message::frontend;

use crate::settings::Tls;
use crate::sql::DatabaseError;

pub struct Wire {
    pub stream: Stream,
    pub limits: Limits,
    /// How to reach the same server again.
    pub route: (Address, Tls),
    /// The bytes that the current reply may still take.
    allowance: usize,
}

impl Wire {
    pub fn connect(address: &Address, tls: Tls, limits: Limits, deadline: Deadline) -> Result<Self, Fault> {
        let mut stream = Stream::connect(address, deadline)?;
        if tls != Tls::Never {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            stream.send(&request, deadline)?;
            stream.receive(deadline)?;
            match stream.received.split_to(1)[0] {
                b'S' => stream = stream.secure(address, deadline)?,
                b'N' if tls == Tls::IfOffered => {}
                b'N' => return Err(Fault::Lost("the server does not offer TLS, which sslmode requires".to_owned())),
                _ => return Err(foreign()),
            }
        }
        Ok(Wire { stream, limits, route: (address.clone(), tls), allowance: 0 })
    }

    /// Sends a request, whose reply starts with a full allowance.
    pub fn send(&mut self, request: &[u8], deadline: Deadline) -> Result<(), Fault> {
        self.allowance = self.limits.max_reply;
        self.stream.send(request, deadline)
    }

    /// Counts `bytes` against the limit on the current reply.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(|| Fault::too_large(&self.limits))?;
        Ok(())
    }

    /// The next message that is part of the conversation. After a timeout it may be asked again.
    pub fn next(&mut self, deadline: Deadline) -> Result<Message, Fault> {
        loop {
            if let Some(header) = Header::parse(&self.stream.received).map_err(garbled)? {
                // Checked first, because parsing reserves whatever length the header claims.
                if header.len() as usize > self.limits.max_reply {
                    return Err(Fault::too_large(&self.limits));
                }
                match Message::parse(&mut self.stream.received).map_err(garbled)? {
                    Some(Message::NoticeResponse(body)) => {
                        if let (notice, Severity::Warning) = describe(body.fields())? {
                            eprintln!("warning from the server: {}", notice.message);
                        }
                        continue;
                    }
                    Some(Message::ParameterStatus(_) | Message::NotificationResponse(_)) => continue,
                    Some(message) => return Ok(message),
                    None => {}
                }
            }
            self.stream.receive(deadline)?;
        }
    }
}

pub enum Severity {
    /// The server is about to hang up.
    Fatal,
    Warning,
    Other,
}

/// Reads an error or a notice.
pub fn describe(mut fields: ErrorFields<'_>) -> Result<(DatabaseError, Severity), Fault> {
    let mut error =
        DatabaseError { code: String::new(), message: String::new(), detail: None, hint: None, constraint: None };
    let mut severity = Severity::Other;
    while let Some(field) = fields.next().map_err(garbled)? {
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
pub fn dismissed(error: &DatabaseError) -> Fault {
    Fault::Lost(format!("{} (SQLSTATE {})", error.message, error.code))
}

pub fn garbled(error: io::Error) -> Fault {
    Fault::Lost(format!("the server's message cannot be read: {error}"))
}

pub fn foreign() -> Fault {
    Fault::Lost("the server does not follow PostgreSQL's protocol".to_owned())
}
