//! Carrying values of any WIT type from one store to another.
//!
//! Wasmtime's dynamic API spends a 32-byte `Val` on every byte of a list. So a [`Message`] is read
//! straight from one guest's memory by the canonical ABI, and written straight into the other's.
//! The plan has checked that both sides have the same types.

mod fallback;
mod layout;
mod lift;
mod lower;
mod typed;

use wasmtime::component::ResourceAny;
use wasmtime::{Result, format_err};

pub(crate) use fallback::Fallback;
pub(crate) use layout::flat_count;
pub(crate) use typed::{Arguments, Bounded, Values, with_flat_count};

/// A function's arguments or its result, outside any store. `H` stands for a resource.
pub(crate) struct Message<H> {
    /// The values in order: a word for each scalar, case and length, and the bytes of each string and packed list.
    tape: Vec<u8>,
    /// The resources, in the same order.
    pub handles: Vec<H>,
    /// The bytes of its strings and lists, as laid out in guest memory. `u64::MAX` if too many to be read.
    pub size: u64,
}

/// A resource as one store knows it.
pub(crate) enum Local {
    /// This instance made it.
    Native(ResourceAny),
    /// Another did, and this is the proxy's place in the instance's table.
    Proxy { rep: u32, owned: bool },
}

impl<H> Default for Message<H> {
    fn default() -> Self {
        Self { tape: Vec::new(), handles: Vec::new(), size: 0 }
    }
}

impl<H> Message<H> {
    #[inline]
    pub fn map_handles<T>(self, convert: impl FnMut(H) -> Result<T>) -> Result<Message<T>> {
        let handles = match self.handles.is_empty() {
            true => Vec::new(),
            false => self.handles.into_iter().map(convert).collect::<Result<_>>()?,
        };
        Ok(Message { tape: self.tape, handles, size: self.size })
    }

    fn push_word(&mut self, word: u64) {
        self.tape.extend_from_slice(&word.to_le_bytes());
    }

    fn push_text(&mut self, text: &str) {
        self.push_word(text.len() as u64);
        self.tape.extend_from_slice(text.as_bytes());
    }
}

/// What is left to read of a message's tape.
struct Tape<'a>(&'a [u8]);

impl<'a> Tape<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| format_err!("a message is shorter than its type"))
    }

    fn word(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.bytes(8)?.try_into()?))
    }

    fn text(&mut self) -> Result<&'a str> {
        let length = self.word()?.try_into()?;
        Ok(str::from_utf8(self.bytes(length)?)?)
    }
}
