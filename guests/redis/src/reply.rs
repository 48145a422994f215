//! Reads what is expected out of a flattened reply.

use connection::Fault;

use crate::bindings::exports::cotillion::redis::commands::{Error, Reply, Value};

/// The reply, unless it is an error.
pub fn checked(reply: Reply) -> Result<Reply, Error> {
    match reply.as_slice() {
        [Value::Failed(message)] => Err(Error::Server(message.clone())),
        _ => Ok(reply),
    }
}

/// A reply's elements, taken in order.
pub struct Reader(std::vec::IntoIter<Value>);

impl Reader {
    pub fn new(reply: Reply) -> Self {
        Reader(reply.into_iter())
    }

    pub fn integer(&mut self) -> Result<i64, Error> {
        match self.0.next() {
            Some(Value::Integer(integer)) => Ok(integer),
            other => Err(unexpected(other)),
        }
    }

    /// A string, or None for nil.
    pub fn bytes(&mut self) -> Result<Option<Vec<u8>>, Error> {
        match self.0.next() {
            Some(Value::Nil) => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text.into_bytes())),
            Some(Value::Bytes(bytes)) => Ok(Some(bytes)),
            other => Err(unexpected(other)),
        }
    }

    pub fn text(&mut self) -> Result<String, Error> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            other => Err(unexpected(other)),
        }
    }

    /// A string of digits.
    pub fn number(&mut self) -> Result<u64, Error> {
        self.text()?.parse().map_err(|_| unexpected(None))
    }

    /// Enters an array and gives its length. Nil counts as an empty one.
    pub fn array(&mut self) -> Result<u32, Error> {
        match self.0.next() {
            Some(Value::Nil) => Ok(0),
            Some(Value::Array(length)) => Ok(length),
            other => Err(unexpected(other)),
        }
    }

    /// The next element with all that is inside it.
    pub fn whole(&mut self) -> Reply {
        let (mut whole, mut awaited) = (Vec::new(), 1_u64);
        while awaited > 0
            && let Some(value) = self.0.next()
        {
            awaited -= 1;
            if let Value::Array(length) = value {
                awaited += u64::from(length);
            }
            whole.push(value);
        }
        whole
    }
}

fn unexpected(value: Option<Value>) -> Error {
    match value {
        Some(Value::Failed(message)) => Error::Server(message),
        _ => Error::Invalid("the server's reply is not of the form that this command has in Redis".to_owned()),
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Abandoned(message) => Error::Invalid(message),
            lost => Error::Unavailable(lost.to_string()),
        }
    }
}
