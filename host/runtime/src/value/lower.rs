//! Writing a message into a guest.

use std::slice;

use wasmtime::component::__internal::{InterfaceType, LowerContext};
use wasmtime::component::{Lower, Resource};
use wasmtime::{Result, ValRaw, format_err};

use super::layout::{self, At};
use super::typed::to_flat;
use super::{Local, Message, Tape};
use crate::call::Proxy;

/// Writes a tuple. Core values that a variant's case leaves unused keep what `flat` had.
pub(super) fn write<T>(
    cx: &mut LowerContext<'_, T>,
    ty: InterfaceType,
    message: &Message<Local>,
    flat: &mut [ValRaw],
    at: At,
) -> Result<()> {
    Writer { cx, flat, tape: Tape(&message.tape), handles: message.handles.iter() }.value(ty, at)
}

struct Writer<'a, 'cx, T: 'static> {
    cx: &'a mut LowerContext<'cx, T>,
    flat: &'a mut [ValRaw],
    tape: Tape<'a>,
    handles: slice::Iter<'a, Local>,
}

impl<T> Writer<'_, '_, T> {
    fn value(&mut self, ty: InterfaceType, at: At) -> Result<()> {
        use InterfaceType::*;
        let types = self.cx.types;
        match ty {
            Bool | S8 | U8 | S16 | U16 | S32 | U32 | S64 | U64 | Float32 | Float64 | Char | Flags(_) => {
                let word = self.tape.word()?;
                self.put(at, layout::size(types, ty), word);
            }
            String => {
                let text = self.tape.text()?;
                let [pointer, length] = to_flat([ValRaw::u32(0); 2], |to| text.linear_lower_to_flat(self.cx, ty, to))?;
                self.put(at, 4, pointer.get_u32().into());
                self.put(at.second_half(), 4, length.get_u32().into());
            }
            List(list) => self.list(types[list].element, at)?,
            Record(_) | Tuple(_) => layout::fields(types, ty, at).try_for_each(|(ty, at)| self.value(ty, at))?,
            Own(_) | Borrow(_) => {
                let handle = self.handles.next().ok_or_else(|| format_err!("a message lacks a resource"))?;
                let index = to_flat(ValRaw::u32(0), |to| match *handle {
                    Local::Native(resource) => resource.linear_lower_to_flat(self.cx, ty, to),
                    Local::Proxy { rep, owned } => {
                        let proxy = if owned { Resource::<Proxy>::new_own(rep) } else { Resource::new_borrow(rep) };
                        proxy.linear_lower_to_flat(self.cx, ty, to)
                    }
                })?;
                self.put(at, 4, index.get_u32().into());
            }
            _ => {
                let (width, payload_at) = layout::cases(types, ty, at)?;
                let case = self.tape.word()?;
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
        let (length, size) = (self.tape.word()? as usize, layout::size(types, element));
        let address = self.cx.realloc(0, 0, types.canonical_abi(&element).align32, length * size)?;
        if length == 0 || layout::is_packed(types, element) {
            self.cx.as_slice_mut()[address..][..length * size].copy_from_slice(self.tape.bytes(length * size)?);
        } else {
            (0..length).try_for_each(|index| self.value(element, At::Memory(address + index * size)))?;
        }
        self.put(at, 4, address as u64);
        self.put(at.second_half(), 4, length as u64);
        Ok(())
    }

    fn put(&mut self, at: At, width: usize, word: u64) {
        match at {
            At::Flat(index) => self.flat[index] = ValRaw::u64(word),
            At::Memory(address) => {
                self.cx.as_slice_mut()[address..][..width].copy_from_slice(&word.to_le_bytes()[..width]);
            }
        }
    }
}
