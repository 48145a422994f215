//! Carrying values of any WIT type from one store to another.
//!
//! Wasmtime's dynamic API spends a 32-byte `Val` on every byte of a list. So a [`Message`] is read
//! straight from one guest's memory by the canonical ABI, and written straight into the other's.
//! A message does not carry its type, so the caller must check that both sides have the same one.

mod fallback;
mod layout;
mod lift;
mod lower;
#[cfg(test)]
mod tests;
mod typed;

use wasmtime::Result;
use wasmtime::component::ResourceAny;

pub(crate) use fallback::{Failure, Fallback};
pub(crate) use layout::flat_count;
pub(crate) use typed::{Arguments, Bounded, Values, with_flat_count};

const WORD: usize = size_of::<u64>();

/// A function's arguments or its result, outside any store. `H` stands for a resource.
pub(crate) struct Message<H> {
    /// The values in order: a word for each scalar, case and length, and the bytes of each string and packed list.
    tape: Vec<u8>,
    /// Where in the tape they begin. One that was read from a guest has room for a word before them.
    start: usize,
    /// The resources, in the same order.
    pub handles: Vec<H>,
    /// The bytes of its strings and lists, as laid out in guest memory. `u64::MAX` if too many to be read.
    pub size: u64,
}

/// A resource as one store knows it.
pub(crate) enum Local {
    /// This instance made the resource.
    Native(ResourceAny),
    /// Another instance made it, and `rep` is its proxy's index in this instance's table.
    Proxy { rep: u32, owned: bool },
}

/// Marks the host resource type, `ResourceType::host::<Proxy>()`, that stands for another instance's resources.
pub(crate) struct Proxy;

impl<H> Default for Message<H> {
    fn default() -> Self {
        Self { tape: Vec::new(), start: 0, handles: Vec::new(), size: 0 }
    }
}

impl<H> Message<H> {
    #[inline]
    pub fn map_handles<T>(self, convert: impl FnMut(H) -> Result<T>) -> Result<Message<T>> {
        let handles = match self.handles.is_empty() {
            true => Vec::new(),
            false => self.handles.into_iter().map(convert).collect::<Result<_>>()?,
        };
        Ok(Message { tape: self.tape, start: self.start, handles, size: self.size })
    }

    /// The first value, which must be a string.
    #[inline]
    pub fn first_text(&self) -> Option<&str> {
        let (length, rest) = self.tape[self.start..].split_first_chunk::<WORD>()?;
        str::from_utf8(rest.get(..u64::from_le_bytes(*length) as usize)?).ok()
    }

    /// Takes that string away, given its length.
    #[inline]
    pub fn drop_first_text(&mut self, length: usize) {
        self.start += WORD + length;
    }

    pub fn prefix_first_text(&mut self, prefix: &str) {
        let Some(length) = self.first_text().map(|old| (old.len() + prefix.len()) as u64) else { return };
        self.tape.splice(self.start..self.start + WORD, length.to_le_bytes().into_iter().chain(prefix.bytes()));
    }

    /// Makes a function's result the `ok` case of a `result`.
    #[inline]
    pub fn into_ok(mut self) -> Self {
        match self.start.checked_sub(WORD) {
            Some(start) => {
                self.start = start;
                self.tape[start..][..WORD].fill(0);
            }
            None => _ = self.tape.splice(..0, [0; WORD]),
        }
        self
    }

    fn push_word(&mut self, word: u64) {
        self.tape.extend_from_slice(&word.to_le_bytes());
    }

    fn push_text(&mut self, text: &str) {
        self.push_word(text.len() as u64);
        self.tape.extend_from_slice(text.as_bytes());
    }
}
