//! Messages as parameters and results in wasmtime's typed API.
//!
//! These are the traits that wasmtime's derive macros implement. They are hidden from its docs,
//! so check this file against `component/func/{typed,host}.rs` with each new major version.
#![expect(unsafe_code, reason = "wasmtime's ABI traits are unsafe to implement")]

use std::mem::MaybeUninit;

use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LiftContext, LowerContext};
use wasmtime::component::{ComponentNamedList, ComponentType, Lift, Lower};
use wasmtime::{Result, ValRaw};

use super::layout::{At, MOST_FLAT};
use super::{Local, Message, lift, lower};

/// The parameters of an import, or any function's results, of whatever type takes `FLAT` core values.
///
/// Wasmtime copies `FLAT` values to or from the guest's call, so it must come from
/// [`flat_count`](super::flat_count). What is in memory is checked against the real type as it is read.
pub(crate) struct Values<const FLAT: usize>(pub Message<Local>);

/// The parameters of an export, of any type. They fill the largest array, and the guest reads those that it takes.
pub(crate) struct Arguments(pub Message<Local>);

/// A `T`, or `None` if it is over the limit on one call's data, where a plain `T` would trap.
pub(crate) struct Bounded<T>(pub Option<T>);

/// Evaluates `$body` with a flat count as the constant `$name`.
macro_rules! with_flat_count {
    ($count:expr, $name:ident => $body:expr) => {
        $crate::value::with_flat_count!($count, $name => $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
    };
    ($count:expr, $name:ident => $body:expr, $($flat:literal)*) => {
        match $count {
            $($flat => {
                const $name: usize = $flat;
                $body
            })*
            _ => {
                const $name: usize = 17;
                $body
            }
        }
    };
}
pub(crate) use with_flat_count;

/// Lets wasmtime lower one of its own types over `initial`.
pub(super) fn to_flat<L: Copy>(initial: L, lower: impl FnOnce(&mut MaybeUninit<L>) -> Result<()>) -> Result<L> {
    let mut place = MaybeUninit::new(initial);
    lower(&mut place)?;
    // SAFETY: it began initialised, and lowering writes only whole values.
    Ok(unsafe { place.assume_init() })
}

// SAFETY: `Lower` is made only of `ValRaw`s, and a size of zero promises no memory.
unsafe impl<const FLAT: usize> ComponentType for Values<FLAT> {
    type Lower = [ValRaw; FLAT];
    const ABI: CanonicalAbiInfo = CanonicalAbiInfo::ZERO;

    fn typecheck(_: &InterfaceType, _: &InstanceType<'_>) -> Result<()> {
        Ok(())
    }
}

// SAFETY: it is always read and written as a tuple.
unsafe impl<const FLAT: usize> ComponentNamedList for Values<FLAT> {}

// SAFETY: reading is all safe code.
unsafe impl<const FLAT: usize> Lift for Values<FLAT> {
    fn linear_lift_from_flat(cx: &mut LiftContext<'_>, ty: InterfaceType, flat: &Self::Lower) -> Result<Self> {
        lift::read(cx, ty, flat, At::Flat(0)).map(Self)
    }

    fn linear_lift_from_memory(cx: &mut LiftContext<'_>, ty: InterfaceType, empty: &[u8]) -> Result<Self> {
        let address = empty.as_ptr().addr() - cx.memory().as_ptr().addr();
        lift::read(cx, ty, &[], At::Memory(address)).map(Self)
    }
}

// SAFETY: success initialises all of `to`. Wasmtime has checked `address` against the real type.
unsafe impl<const FLAT: usize> Lower for Values<FLAT> {
    fn linear_lower_to_flat<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        to: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        lower::write(cx, ty, &self.0, to.write([ValRaw::u64(0); FLAT]), At::Flat(0))
    }

    fn linear_lower_to_memory<T>(&self, cx: &mut LowerContext<'_, T>, ty: InterfaceType, address: usize) -> Result<()> {
        lower::write(cx, ty, &self.0, &mut [], At::Memory(address))
    }
}

// SAFETY: as for `Values`.
unsafe impl ComponentType for Arguments {
    type Lower = [ValRaw; MOST_FLAT];
    const ABI: CanonicalAbiInfo = CanonicalAbiInfo::ZERO;

    fn typecheck(_: &InterfaceType, _: &InstanceType<'_>) -> Result<()> {
        Ok(())
    }
}

// SAFETY: it is always written as a tuple.
unsafe impl ComponentNamedList for Arguments {}

// SAFETY: success initialises all of `to`, and no function takes more core parameters than that.
unsafe impl Lower for Arguments {
    fn linear_lower_to_flat<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        to: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        let (flat, abi) = (to.write([ValRaw::u64(0); MOST_FLAT]), cx.types.canonical_abi(&ty));
        if abi.flat_count(MOST_FLAT).is_some() {
            return lower::write(cx, ty, &self.0, flat, At::Flat(0));
        }
        let address = cx.realloc(0, 0, abi.align32, abi.size32 as usize)?;
        flat[0] = ValRaw::u64(address as u64);
        self.linear_lower_to_memory(cx, ty, address)
    }

    fn linear_lower_to_memory<T>(&self, cx: &mut LowerContext<'_, T>, ty: InterfaceType, address: usize) -> Result<()> {
        lower::write(cx, ty, &self.0, &mut [], At::Memory(address))
    }
}

// SAFETY: it has exactly the layout of `T`.
unsafe impl<T: ComponentType> ComponentType for Bounded<T> {
    type Lower = T::Lower;
    const ABI: CanonicalAbiInfo = T::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        T::typecheck(ty, types)
    }
}

// SAFETY: `T` does the reading.
unsafe impl<T: Lift> Lift for Bounded<T> {
    fn linear_lift_from_flat(cx: &mut LiftContext<'_>, ty: InterfaceType, flat: &Self::Lower) -> Result<Self> {
        bounded(T::linear_lift_from_flat(cx, ty, flat))
    }

    fn linear_lift_from_memory(cx: &mut LiftContext<'_>, ty: InterfaceType, bytes: &[u8]) -> Result<Self> {
        bounded(T::linear_lift_from_memory(cx, ty, bytes))
    }
}

fn bounded<T>(lifted: Result<T>) -> Result<Bounded<T>> {
    match lifted {
        Err(error) if lift::is_out_of_fuel(&error) => Ok(Bounded(None)),
        other => other.map(|value| Bounded(Some(value))),
    }
}
