//! Where the canonical ABI puts the parts of a value.

use wasmtime::component::__internal::{ComponentTypes, InterfaceType};
use wasmtime::component::Type;
use wasmtime::{Result, bail, format_err};

/// The most core values that parameters may take before they go in memory instead.
pub(super) const MOST_FLAT: usize = 16;

/// The place of a value.
#[derive(Clone, Copy)]
pub(super) enum At {
    /// An index into the core parameters or results.
    Flat(usize),
    /// An address, with room for the value.
    Memory(usize),
}

impl At {
    /// The place of the length that follows a pointer.
    pub fn second_half(self) -> Self {
        match self {
            Self::Flat(index) => Self::Flat(index + 1),
            Self::Memory(address) => Self::Memory(address + 4),
        }
    }
}

#[inline]
pub(super) fn size(types: &ComponentTypes, ty: InterfaceType) -> usize {
    types.canonical_abi(&ty).size32 as usize
}

/// The fields of a record or tuple, each with its place. Other types have none.
pub(super) fn fields(types: &ComponentTypes, ty: InterfaceType, at: At) -> impl Iterator<Item = (InterfaceType, At)> {
    let (named, numbered) = match ty {
        InterfaceType::Record(record) => (&types[record].fields[..], &[][..]),
        InterfaceType::Tuple(tuple) => (&[][..], &types[tuple].types[..]),
        _ => Default::default(),
    };
    let mut used = 0;
    (0..named.len() + numbered.len()).map(move |index| {
        let field = named.get(index).map_or_else(|| numbered[index], |field| field.ty);
        let abi = types.canonical_abi(&field);
        let place = match at {
            At::Memory(address) => At::Memory(address + abi.next_field32_size(&mut used)),
            At::Flat(index) => {
                let place = At::Flat(index + used);
                used += abi.flat_count(MOST_FLAT).unwrap_or(MOST_FLAT);
                place
            }
        };
        (field, place)
    })
}

/// The fields of a list's elements with their offsets, worked out once for all of them.
pub(super) struct Parts(InterfaceType, Vec<(InterfaceType, usize)>);

impl Parts {
    #[inline]
    pub fn of(types: &ComponentTypes, ty: InterfaceType, count: usize) -> Self {
        let offset = |(ty, at)| if let At::Memory(offset) = at { Some((ty, offset)) } else { None };
        Self(ty, if count > 1 { fields(types, ty, At::Memory(0)).filter_map(offset).collect() } else { Vec::new() })
    }

    /// Visits the fields of the element at an address, or else that element whole.
    #[inline]
    pub fn each(&self, address: usize, mut visit: impl FnMut(InterfaceType, At) -> Result<()>) -> Result<()> {
        match &self.1[..] {
            [] => visit(self.0, At::Memory(address)),
            fields => fields.iter().try_for_each(|(ty, offset)| visit(*ty, At::Memory(address + offset))),
        }
    }
}

/// For a variant, enum, option or result: the bytes of its case number, and the place of its payload.
pub(super) fn cases(types: &ComponentTypes, ty: InterfaceType, at: At) -> Result<(usize, At)> {
    let info = match ty {
        InterfaceType::Variant(variant) => &types[variant].info,
        InterfaceType::Enum(names) => &types[names].info,
        InterfaceType::Option(option) => &types[option].info,
        InterfaceType::Result(result) => &types[result].info,
        _ => bail!("a value of this type cannot cross a link"),
    };
    let payload = match at {
        At::Flat(index) => At::Flat(index + 1),
        At::Memory(address) => At::Memory(address + info.payload_offset32 as usize),
    };
    Ok((info.size.byte_size() as usize, payload))
}

/// The type of a case's payload, if it has one.
pub(super) fn payload(types: &ComponentTypes, ty: InterfaceType, case: u64) -> Result<Option<InterfaceType>> {
    let found = match (ty, case as usize) {
        (InterfaceType::Variant(variant), case) => types[variant].cases.get_index(case).map(|(_, payload)| *payload),
        (InterfaceType::Enum(names), case) => (case < types[names].names.len()).then_some(None),
        (InterfaceType::Option(_), 0) => Some(None),
        (InterfaceType::Option(option), 1) => Some(Some(types[option].ty)),
        (InterfaceType::Result(result), 0) => Some(types[result].ok),
        (InterfaceType::Result(result), 1) => Some(types[result].err),
        _ => None,
    };
    found.ok_or_else(|| format_err!("a variant has no case {case}"))
}

/// Whether any bytes are a value of this type, and none is padding, so that a list of it crosses as one copy.
#[inline(always)]
pub(super) fn is_packed(types: &ComponentTypes, ty: InterfaceType) -> bool {
    use InterfaceType::*;
    match ty {
        S8 | U8 | S16 | U16 | S32 | U32 | S64 | U64 | Float32 | Float64 => true,
        Record(_) | Tuple(_) => has_packed_fields(types, ty),
        _ => false,
    }
}

fn has_packed_fields(types: &ComponentTypes, ty: InterfaceType) -> bool {
    let sizes = fields(types, ty, At::Memory(0)).map(|(it, _)| is_packed(types, it).then(|| size(types, it)));
    sizes.sum::<Option<usize>>() == Some(size(types, ty))
}

/// How many core values these types take, or 17 for any number above the 16 that may be flat.
pub(crate) fn flat_count(types: impl IntoIterator<Item = Type>) -> usize {
    let widest = |payloads: &mut dyn Iterator<Item = Option<Type>>| 1 + payloads.map(flat_count).max().unwrap_or(0);
    let counts = types.into_iter().map(|ty| match ty {
        Type::String | Type::List(_) => 2,
        Type::Record(record) => flat_count(record.fields().map(|field| field.ty).collect::<Vec<_>>()),
        Type::Tuple(tuple) => flat_count(tuple.types().collect::<Vec<_>>()),
        Type::Variant(variant) => widest(&mut variant.cases().map(|case| case.ty)),
        Type::Option(option) => widest(&mut [Some(option.ty())].into_iter()),
        Type::Result(result) => widest(&mut [result.ok(), result.err()].into_iter()),
        _ => 1,
    });
    counts.sum::<usize>().min(MOST_FLAT + 1)
}
