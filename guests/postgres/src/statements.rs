//! Encodes statements, and remembers which of them the server has prepared.

use std::collections::HashMap;
use std::io;

use bytes::BytesMut;
use postgres_protocol::Oid;
use postgres_protocol::message::frontend::{self, BindError};

use crate::sql::Value;
use crate::value;

/// A longer statement is nearly always built for one use.
const LONGEST_KEPT: usize = 64 * 1024;

pub struct Statements {
    capacity: usize,
    prepared: HashMap<String, Prepared>,
    /// Forgotten here, and to be closed on the server with the next request.
    retired: Vec<String>,
    /// Counts uses, and names statements.
    clock: u64,
}

struct Prepared {
    name: String,
    types: Vec<Oid>,
    last_used: u64,
}

/// All the messages that run one statement, for a single round trip.
pub struct Request {
    pub bytes: BytesMut,
    /// Whether it relies on a statement that an earlier request prepared.
    pub reused: bool,
}

impl Statements {
    pub fn new(capacity: usize) -> Self {
        Statements { capacity, prepared: HashMap::new(), retired: Vec::new(), clock: 0 }
    }

    /// From here on the statement counts as prepared. If the server does not bind it, [`forget`](Self::forget) it.
    pub fn request(&mut self, sql: &str, parameters: &[Value]) -> io::Result<Request> {
        self.clock += 1;
        let types: Vec<Oid> = parameters.iter().map(value::declared_type).collect();
        if let Some(prepared) = self.prepared.get_mut(sql).filter(|prepared| prepared.types == types) {
            prepared.last_used = self.clock;
            let name = prepared.name.clone();
            return Ok(Request { bytes: self.encode(&name, None, parameters)?, reused: true });
        }

        let keep = self.capacity > 0 && sql.len() <= LONGEST_KEPT;
        let name = if keep { format!("s{}", self.clock) } else { String::new() };
        if keep {
            self.make_room(sql);
        }
        let bytes = self.encode(&name, Some((sql, &types)), parameters)?;
        if keep {
            self.prepared.insert(sql.to_owned(), Prepared { name, types, last_used: self.clock });
        }
        Ok(Request { bytes, reused: false })
    }

    pub fn forget(&mut self, sql: &str) {
        self.retired.extend(self.prepared.remove(sql).map(|prepared| prepared.name));
    }

    fn make_room(&mut self, sql: &str) {
        self.forget(sql);
        if self.prepared.len() >= self.capacity {
            let oldest = self.prepared.iter().min_by_key(|(_, prepared)| prepared.last_used);
            if let Some(oldest) = oldest.map(|(sql, _)| sql.clone()) {
                self.forget(&oldest);
            }
        }
    }

    fn encode(&mut self, name: &str, parse: Option<(&str, &[Oid])>, parameters: &[Value]) -> io::Result<BytesMut> {
        let mut out = BytesMut::with_capacity(512);
        for retired in &self.retired {
            frontend::close(b'S', retired, &mut out)?;
        }
        if let Some((sql, types)) = parse {
            frontend::parse(name, sql, types.iter().copied(), &mut out)?;
        }
        let formats = parameters.iter().map(value::format);
        frontend::bind("", name, formats, parameters, |value, out| Ok(value::encode(value, out)), [], &mut out)
            .map_err(|error| match error {
                BindError::Conversion(error) => io::Error::other(error),
                BindError::Serialization(error) => error,
            })?;
        frontend::describe(b'P', "", &mut out)?;
        frontend::execute("", 0, &mut out)?;
        frontend::sync(&mut out);
        self.retired.clear();
        Ok(out)
    }
}
