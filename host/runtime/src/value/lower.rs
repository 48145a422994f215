//! Writing a message into a guest.

use wasmtime::component::__internal::wasmtime_environ::component::StringEncoding;
use wasmtime::component::__internal::{InterfaceType, LowerContext};
use wasmtime::component::Resource;
use wasmtime::{Result, ValRaw, format_err};

use super::layout::{self, At, Parts};
use super::typed::to_flat;
use super::{Local, Message, Proxy};

/// Writes a tuple. Core values that a variant's case leaves unused keep what `flat` had.
pub(super) fn write<T>(
    cx: &mut LowerContext<'_, T>,
    ty: InterfaceType,
    message: &Message<Local>,
    flat: &mut [ValRaw],
    at: At,
) -> Result<()> {
    let is_utf8 = cx.options().string_encoding == StringEncoding::Utf8;
    let (tape, handles) = (&message.tape[message.start..], &*message.handles);
    Writer { cx, is_utf8, flat, staged: Vec::new(), tape, handles }.value(ty, at)
}

/// `tape` and `handles` are the parts of the message that have not been written yet.
struct Writer<'a, 'cx, T: 'static> {
    cx: &'a mut LowerContext<'cx, T>,
    is_utf8: bool,
    flat: &'a mut [ValRaw],
    /// Finding a guest's memory costs more than writing a field, so a list is laid out here and copied whole.
    /// Within one, addresses are places in this.
    staged: Vec<u8>,
    tape: &'a [u8],
    handles: &'a [Local],
}

impl<'a, T> Writer<'a, '_, T> {
    fn value(&mut self, ty: InterfaceType, at: At) -> Result<()> {
        use InterfaceType::*;
        let types = self.cx.types;
        match ty {
            Bool | S8 | U8 | S16 | U16 | S32 | U32 | S64 | U64 | Float32 | Float64 | Char | Flags(_) => {
                let word = self.word()?;
                self.put(at, layout::size(types, ty), word);
            }
            // It was validated as it was read.
            String if self.is_utf8 => self.list(U8, at)?,
            String => {
                let length = self.word()? as usize;
                let text = str::from_utf8(self.bytes(length)?)?;
                let [pointer, length] = to_flat(text, self.cx, ty)?;
                self.put(at, 4, pointer.get_u32().into());
                self.put(at.second_half(), 4, length.get_u32().into());
            }
            List(list) => self.list(types[list].element, at)?,
            Record(_) | Tuple(_) => layout::fields(types, ty, at).try_for_each(|(ty, at)| self.value(ty, at))?,
            Own(_) | Borrow(_) => {
                let handle = self.handles.split_off_first().ok_or_else(|| format_err!("a message lacks a resource"))?;
                let index = match *handle {
                    Local::Native(resource) => to_flat(resource, self.cx, ty),
                    Local::Proxy { rep, owned: true } => to_flat(Resource::<Proxy>::new_own(rep), self.cx, ty),
                    Local::Proxy { rep, owned: false } => to_flat(Resource::<Proxy>::new_borrow(rep), self.cx, ty),
                }?;
                self.put(at, 4, index.get_u32().into());
            }
            _ => {
                let (width, payload_at) = layout::cases(types, ty, at)?;
                let case = self.word()?;
                self.put(at, width, case);
                if let Some(payload) = layout::payload(types, ty, case)? {
                    self.value(payload, payload_at)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn list(&mut self, element: InterfaceType, at: At) -> Result<()> {
        let (types, length) = (self.cx.types, self.word()? as usize);
        let size = length * layout::size(types, element);
        let address = self.cx.realloc(0, 0, types.canonical_abi(&element).align32, size)?;
        if length == 0 || layout::is_packed(types, element) {
            let bytes = self.bytes(size)?;
            self.cx.as_slice_mut()[address..][..size].copy_from_slice(bytes);
        } else {
            self.elements(element, address, length)?;
        }
        self.put(at, 4, address as u64);
        self.put(at.second_half(), 4, length as u64);
        Ok(())
    }

    /// Writes so many values, one after another, at an address in the guest.
    fn elements(&mut self, ty: InterfaceType, address: usize, count: usize) -> Result<()> {
        let (types, start) = (self.cx.types, self.staged.len());
        let (size, parts) = (layout::size(types, ty), Parts::of(types, ty, count));
        self.staged.extend_from_slice(&self.cx.as_slice_mut()[address..][..count * size]);
        (0..count).try_for_each(|index| parts.each(start + index * size, |ty, at| self.value(ty, at)))?;
        self.cx.as_slice_mut()[address..][..count * size].copy_from_slice(&self.staged[start..]);
        self.staged.truncate(start);
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.tape.split_off(..count).ok_or_else(|| format_err!("a message is shorter than its type"))
    }

    fn word(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.bytes(8)?.try_into()?))
    }

    #[inline]
    fn put(&mut self, at: At, width: usize, word: u64) {
        match at {
            At::Flat(index) => self.flat[index] = ValRaw::u64(word),
            At::Memory(address) => {
                let memory = if self.staged.is_empty() { self.cx.as_slice_mut() } else { &mut self.staged };
                // A width that is known here makes a move, where any other makes a call.
                let (memory, bytes) = (&mut memory[address..], word.to_le_bytes());
                match width {
                    1 => memory[0] = bytes[0],
                    4 => memory[..4].copy_from_slice(&bytes[..4]),
                    _ => memory[..width].copy_from_slice(&bytes[..width]),
                }
            }
        }
    }
}
