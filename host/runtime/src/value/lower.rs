//! Writing a message into a guest.

use wasmtime::component::__internal::{InterfaceType, LowerContext};
use wasmtime::component::Resource;
use wasmtime::{Result, ValRaw, format_err};

use super::layout::{self, At};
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
    Writer { cx, flat, tape: &message.tape[message.start..], handles: &message.handles }.value(ty, at)
}

/// `tape` and `handles` are the parts of the message that have not been written yet.
struct Writer<'a, 'cx, T: 'static> {
    cx: &'a mut LowerContext<'cx, T>,
    flat: &'a mut [ValRaw],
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

    fn list(&mut self, element: InterfaceType, at: At) -> Result<()> {
        let types = self.cx.types;
        let (length, size) = (self.word()? as usize, layout::size(types, element));
        let address = self.cx.realloc(0, 0, types.canonical_abi(&element).align32, length * size)?;
        if length == 0 || layout::is_packed(types, element) {
            let bytes = self.bytes(length * size)?;
            self.cx.as_slice_mut()[address..][..bytes.len()].copy_from_slice(bytes);
        } else {
            (0..length).try_for_each(|index| self.value(element, At::Memory(address + index * size)))?;
        }
        self.put(at, 4, address as u64);
        self.put(at.second_half(), 4, length as u64);
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.tape.split_off(..count).ok_or_else(|| format_err!("a message is shorter than its type"))
    }

    fn word(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.bytes(8)?.try_into()?))
    }

    fn put(&mut self, at: At, width: usize, word: u64) {
        match at {
            At::Flat(index) => self.flat[index] = ValRaw::u64(word),
            At::Memory(address) => {
                // A width that is known here makes a move, where any other makes a call.
                let (memory, bytes) = (&mut self.cx.as_slice_mut()[address..], word.to_le_bytes());
                match width {
                    1 => memory[0] = bytes[0],
                    4 => memory[..4].copy_from_slice(&bytes[..4]),
                    _ => memory[..width].copy_from_slice(&bytes[..width]),
                }
            }
        }
    }
}
