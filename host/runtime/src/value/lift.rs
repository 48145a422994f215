//! Reading a message out of a guest.

use wasmtime::component::__internal::wasmtime_environ::component::StringEncoding;
use wasmtime::component::__internal::{ComponentTypes, InterfaceType, LiftContext};
use wasmtime::component::{Lift, Resource, ResourceAny, ResourceType};
use wasmtime::{Result, ValRaw, ensure, format_err};

use super::layout::{self, At};
use super::{Local, Message};
use crate::call::Proxy;

/// What each value that is visited costs, beside its bytes. It bounds the time and the tape.
const FUEL_PER_VALUE: usize = 8;

/// How many values of a message that is too large are searched for its resources.
const MOST_SEARCHED: u32 = 1 << 20;

/// Most messages fit in this many bytes, and so never have to be moved as they grow.
const FIRST_TAPE: usize = 256;

/// Reads a tuple. A message that is too large is not an error, as that would kill its sender.
pub(super) fn read(cx: &mut LiftContext<'_>, ty: InterfaceType, flat: &[ValRaw], at: At) -> Result<Message<Local>> {
    let message = Message { tape: Vec::with_capacity(FIRST_TAPE), ..Message::default() };
    let mut reader = Reader { types: cx.types, memory: cx.memory(), cx, flat, message, searches: None };
    if let At::Memory(address) = at {
        reader.elements(ty, address, 1)?;
    }
    reader.value(ty, at)?;
    Ok(match reader.searches {
        None => reader.message,
        Some(_) => Message { tape: Vec::new(), size: u64::MAX, ..reader.message },
    })
}

/// Wasmtime does not export the error's type.
pub(super) fn is_out_of_fuel(error: &wasmtime::Error) -> bool {
    error.to_string().contains("fuel allocated for hostcalls")
}

struct Reader<'a, 'cx> {
    cx: &'a mut LiftContext<'cx>,
    types: &'cx ComponentTypes,
    memory: &'cx [u8],
    flat: &'a [ValRaw],
    message: Message<Local>,
    /// `Some` once the message is too large. Its sender has let go of its resources, so the rest are still
    /// looked for, to be dropped. This is how many more values may be visited for that.
    searches: Option<u32>,
}

impl<'cx> Reader<'_, 'cx> {
    fn value(&mut self, ty: InterfaceType, at: At) -> Result<()> {
        use InterfaceType::*;
        if !self.charge(FUEL_PER_VALUE) && !self.search() {
            return Ok(());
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
            String => return self.string(at),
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

    /// `width` bytes of memory, or a whole core value.
    fn word(&self, at: At, width: usize) -> u64 {
        match at {
            At::Flat(index) if width == 8 => self.flat[index].get_u64(),
            At::Flat(index) => self.flat[index].get_u32().into(),
            At::Memory(address) => {
                self.memory[address..][..width].iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))
            }
        }
    }

    fn pointer_and_length(&self, at: At) -> [u32; 2] {
        [at, at.second_half()].map(|at| self.word(at, 4) as u32)
    }

    fn string(&mut self, at: At) -> Result<()> {
        let [pointer, length] = self.pointer_and_length(at);
        if self.cx.options().string_encoding == StringEncoding::Utf8 {
            let bytes = self.elements(InterfaceType::U8, pointer as usize, length as usize)?;
            self.message.size += bytes.len() as u64;
            if self.charge(bytes.len()) {
                self.message.push_text(str::from_utf8(bytes)?);
            }
        } else if self.searches.is_none() {
            match String::linear_lift_from_flat(self.cx, InterfaceType::String, &[pointer, length].map(ValRaw::u32)) {
                Err(error) if is_out_of_fuel(&error) => self.searches = Some(MOST_SEARCHED),
                text => {
                    let text = text?;
                    self.message.size += text.len() as u64;
                    self.message.push_text(&text);
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, element: InterfaceType, at: At) -> Result<()> {
        let [address, length] = self.pointer_and_length(at).map(|half| half as usize);
        let bytes = self.elements(element, address, length)?;
        self.message.size += bytes.len() as u64;
        let fits = self.charge(bytes.len());
        self.message.push_word(length as u64);
        if length == 0 || layout::is_packed(self.types, element) {
            self.message.tape.extend_from_slice(if fits { bytes } else { &[] });
            return Ok(());
        }
        for element_address in (address..).step_by(layout::size(self.types, element)).take(length) {
            self.value(element, At::Memory(element_address))?;
            if self.searches == Some(0) {
                break;
            }
        }
        Ok(())
    }

    /// The memory of `count` values. Every `At::Memory` is within a range that has been checked here.
    fn elements(&self, ty: InterfaceType, address: usize, count: usize) -> Result<&'cx [u8]> {
        let abi = self.types.canonical_abi(&ty);
        ensure!(address.is_multiple_of(abi.align32 as usize), "a pointer is not aligned");
        let bytes = self.memory.get(address..).and_then(|rest| rest.get(..count.checked_mul(abi.size32 as usize)?));
        bytes.ok_or_else(|| format_err!("a pointer is out of bounds"))
    }

    /// Whether the message still fits.
    fn charge(&mut self, fuel: usize) -> bool {
        if self.searches.is_none() && self.cx.consume_fuel(fuel).is_err() {
            self.searches = Some(MOST_SEARCHED);
        }
        self.searches.is_none()
    }

    /// Whether one more value may be searched.
    fn search(&mut self) -> bool {
        self.searches.as_mut().is_some_and(|left| left.checked_sub(1).map(|fewer| *left = fewer).is_some())
    }
}
