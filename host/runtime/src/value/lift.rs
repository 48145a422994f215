//! Reading a message out of a guest.

use std::borrow::Cow;

use wasmtime::component::__internal::wasmtime_environ::component::StringEncoding::{CompactUtf16, Utf8, Utf16};
use wasmtime::component::__internal::{ComponentTypes, InterfaceType, LiftContext};
use wasmtime::component::{Lift, Resource, ResourceAny, ResourceType};
use wasmtime::{Result, ValRaw, ensure, format_err};

use super::layout::{self, At, Parts};
use super::{Local, Message, Proxy};

/// What each value that is visited costs, beside its bytes. It bounds the time and the tape.
const FUEL_PER_VALUE: usize = 8;

/// How many values of a message that is too large are searched for its resources.
const MOST_SEARCHED: u32 = 1 << 20;

/// Most messages fit in this many bytes, and so never have to be moved as they grow.
const FIRST_TAPE: usize = 256;

/// In the `latin1+utf16` encoding, this bit of a string's length says that it is UTF-16.
const UTF16_TAG: usize = 1 << 31;

/// Reads a tuple. A message that is too large is not an error, as that would kill its sender.
pub(super) fn read(cx: &mut LiftContext<'_>, ty: InterfaceType, flat: &[ValRaw], at: At) -> Result<Message<Local>> {
    let mut reader = Reader::new(cx, flat);
    reader.message.tape.reserve(FIRST_TAPE);
    reader.message.push_word(0);
    reader.message.start = super::WORD;
    if let At::Memory(address) = at {
        reader.range(ty, address, 1)?;
    }
    reader.value(ty, at)?;
    Ok(match reader.searches {
        None => reader.message,
        Some(_) => Message { tape: Vec::new(), start: 0, size: u64::MAX, ..reader.message },
    })
}

pub(super) struct Reader<'a, 'cx> {
    cx: &'a mut LiftContext<'cx>,
    types: &'cx ComponentTypes,
    memory: &'cx [u8],
    flat: &'a [ValRaw],
    message: Message<Local>,
    /// This is `Some` once the message is too large, and counts how many more values may be visited. The sender
    /// has given up its resources, so the rest of them must still be found and dropped.
    searches: Option<u32>,
}

impl<'a, 'cx> Reader<'a, 'cx> {
    pub fn new(cx: &'a mut LiftContext<'cx>, flat: &'a [ValRaw]) -> Self {
        Self { types: cx.types, memory: cx.memory(), cx, flat, message: Message::default(), searches: None }
    }

    fn value(&mut self, ty: InterfaceType, at: At) -> Result<()> {
        use InterfaceType::*;
        if !self.charge(FUEL_PER_VALUE) {
            let Some(left @ 1..) = &mut self.searches else { return Ok(()) };
            *left -= 1;
        }
        let types = self.types;
        // Narrow values are widened as they would be in a core `i32`.
        let word = match ty {
            Bool => (self.word(at, 1) != 0).into(),
            U8 => (self.word(at, 1) as u8).into(),
            S8 => (self.word(at, 1) as i8 as u32).into(),
            U16 => (self.word(at, 2) as u16).into(),
            S16 => (self.word(at, 2) as i16 as u32).into(),
            U32 | S32 | Float32 => self.word(at, 4),
            U64 | S64 | Float64 => self.word(at, 8),
            Char => char::try_from(self.word(at, 4) as u32)?.into(),
            Flags(flags) => self.word(at, layout::size(types, ty)) & ((1 << types[flags].names.len()) - 1),
            String => {
                let bytes = self.bytes(ty, at)?.unwrap_or_default();
                self.message.push_text(str::from_utf8(&bytes)?);
                return Ok(());
            }
            List(list) => return self.list(types[list].element, at),
            Record(_) | Tuple(_) => return layout::fields(types, ty, at).try_for_each(|(ty, at)| self.value(ty, at)),
            Own(resource) | Borrow(resource) => {
                let index = ValRaw::u32(self.word(at, 4) as u32);
                let handle = if self.cx.resource_type(resource) == ResourceType::host::<Proxy>() {
                    let proxy = Resource::<Proxy>::linear_lift_from_flat(self.cx, ty, &index)?;
                    Local::Proxy { rep: proxy.rep(), owned: proxy.owned() }
                } else {
                    Local::Native(ResourceAny::linear_lift_from_flat(self.cx, ty, &index)?)
                };
                self.message.handles.push(handle);
                return Ok(());
            }
            _ => {
                let (width, payload_at) = layout::cases(types, ty, at)?;
                let case = self.word(at, width);
                self.message.push_word(case);
                return layout::payload(types, ty, case)?.map_or(Ok(()), |payload| self.value(payload, payload_at));
            }
        };
        self.message.push_word(word);
        Ok(())
    }

    /// Reads `width` bytes of memory, or a whole core value.
    #[inline(always)]
    fn word(&self, at: At, width: usize) -> u64 {
        match at {
            At::Flat(index) if width == 8 => self.flat[index].get_u64(),
            At::Flat(index) => self.flat[index].get_u32().into(),
            At::Memory(address) if width == 4 => u32::from_le_bytes(self.memory[address..].as_chunks().0[0]).into(),
            At::Memory(address) => {
                self.memory[address..][..width].iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))
            }
        }
    }

    #[inline(always)]
    fn pointer_and_length(&self, at: At) -> [usize; 2] {
        [self.word(at, 4) as usize, self.word(at.second_half(), 4) as usize]
    }

    /// Reads a `list<u8>`, or a string as UTF-8 that the caller must validate. Returns `None` if it is too large.
    /// Wasmtime could decode it, but its error for too large a value has no public type to tell it from the others.
    #[inline(always)]
    pub fn bytes(&mut self, ty: InterfaceType, at: At) -> Result<Option<Cow<'cx, [u8]>>> {
        let [address, length] = self.pointer_and_length(at);
        let encoding = if ty == InterfaceType::String { self.cx.options().string_encoding } else { Utf8 };
        ensure!(encoding == Utf8 || address.is_multiple_of(2), "a pointer is not aligned");
        let (is_utf16, length) = match encoding {
            Utf16 => (true, length),
            CompactUtf16 if length & UTF16_TAG != 0 => (true, length ^ UTF16_TAG),
            Utf8 | CompactUtf16 => (false, length),
        };
        let unit = if is_utf16 { InterfaceType::U16 } else { InterfaceType::U8 };
        let Some(bytes) = self.elements(unit, address, length)? else { return Ok(None) };
        let units = bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit));
        Ok(Some(match encoding {
            Utf8 => bytes.into(),
            _ if is_utf16 => char::decode_utf16(units).collect::<Result<String, _>>()?.into_bytes().into(),
            _ => bytes.iter().copied().map(char::from).collect::<String>().into_bytes().into(),
        }))
    }

    fn list(&mut self, element: InterfaceType, at: At) -> Result<()> {
        let [address, length] = self.pointer_and_length(at);
        let bytes = self.elements(element, address, length)?;
        self.message.push_word(length as u64);
        if length == 0 || layout::is_packed(self.types, element) {
            self.message.tape.extend_from_slice(bytes.unwrap_or_default());
            return Ok(());
        }
        let parts = Parts::of(self.types, element, length);
        for element_address in (address..).step_by(layout::size(self.types, element)).take(length) {
            parts.each(element_address, |ty, at| self.value(ty, at))?;
            if self.searches == Some(0) {
                break;
            }
        }
        Ok(())
    }

    /// Adds the contents of a string or list to the message's size, and returns them if the message still fits.
    #[inline(always)]
    fn elements(&mut self, ty: InterfaceType, address: usize, count: usize) -> Result<Option<&'cx [u8]>> {
        let bytes = self.range(ty, address, count)?;
        self.message.size += bytes.len() as u64;
        Ok(self.charge(bytes.len()).then_some(bytes))
    }

    /// Returns the memory of `count` values, if it is aligned and in bounds.
    #[inline(always)]
    fn range(&self, ty: InterfaceType, address: usize, count: usize) -> Result<&'cx [u8]> {
        let abi = self.types.canonical_abi(&ty);
        ensure!(address.is_multiple_of(abi.align32 as usize), "a pointer is not aligned");
        let bytes = self.memory.get(address..).and_then(|rest| rest.get(..count.checked_mul(abi.size32 as usize)?));
        bytes.ok_or_else(|| format_err!("a pointer is out of bounds"))
    }

    /// Consumes hostcall fuel, and returns whether the message still fits.
    fn charge(&mut self, fuel: usize) -> bool {
        if self.searches.is_none() && self.cx.consume_fuel(fuel).is_err() {
            self.searches = Some(MOST_SEARCHED);
        }
        self.searches.is_none()
    }
}
