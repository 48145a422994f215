//! Messages as parameters and results in wasmtime's typed API.
//!
//! These are the traits that wasmtime's derive macros implement. They are hidden from its docs, so before changing
//! its version, check this file against its `component/func/{typed,host}.rs` and `component/concurrent/func.rs`.
//!
//! Wasmtime trusts `Lower`, the array of core values, to be as long as a call needs. It does not rely on `ABI` for
//! safety, since every access to guest memory, there and here, is bounds-checked.
#![expect(unsafe_code, reason = "wasmtime's ABI traits are unsafe to implement")]

use std::mem::MaybeUninit;

use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LiftContext, LowerContext};
use wasmtime::component::{ComponentNamedList, ComponentType, Lift, Lower};
use wasmtime::{Error, Result, ValRaw, bail, ensure};

use super::layout::{At, MOST_FLAT};
use super::{Local, Message, lift, lower};

/// All the parameters of an import, or all the results of any function. It must not be nested in another type.
///
/// `FLAT` is their [`flat_count`](super::flat_count). Results that take several core values are returned in memory,
/// so for those it is 0 for an import, and may be 17 for an export that is not async.
pub(crate) struct Values<const FLAT: usize>(pub Message<Local>);

/// All the parameters of an export, of any types. It must not be nested in another type.
pub(crate) struct Arguments(pub Message<Local>);

/// A `String` or `Vec<u8>`, or `None` if it is over the store's hostcall fuel, where a plain `T` would trap.
pub(crate) struct Bounded<T>(pub Option<T>);

/// Evaluates `$body` with a flat count as the constant `$name`.
macro_rules! with_flat_count {
    ($count:expr, $name:ident => $body:expr) => {
        $crate::value::with_flat_count!($count, $name => $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17)
    };
    ($count:expr, $name:ident => $body:expr, $($flat:literal)*) => {
        match $count {
            $($flat => { const $name: usize = $flat; $body })*
            _ => unreachable!("a flat count is at most 17"),
        }
    };
}
pub(crate) use with_flat_count;

/// Lowers one of wasmtime's own types to core values.
pub(super) fn to_flat<V: Lower, T>(value: V, cx: &mut LowerContext<'_, T>, ty: InterfaceType) -> Result<V::Lower> {
    let mut flat = MaybeUninit::uninit();
    value.linear_lower_to_flat(cx, ty, &mut flat)?;
    // SAFETY: `Lower` is an unsafe trait, whose implementations must initialise the destination when they succeed.
    Ok(unsafe { flat.assume_init() })
}

// SAFETY: `Lower` is made only of `ValRaw`s. If `FLAT` is not the real count, `typecheck` ensures that the call has
// at least the one initialised core value that wasmtime may then read as a pointer. Any flat access to it panics.
unsafe impl<const FLAT: usize> ComponentType for Values<FLAT> {
    type Lower = [ValRaw; FLAT];
    const ABI: CanonicalAbiInfo = CanonicalAbiInfo::ZERO;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        let count = types.types.canonical_abi(ty).flat_count(MOST_FLAT).unwrap_or(MOST_FLAT + 1);
        ensure!(FLAT == count || count > 1 && matches!(FLAT, 0 | 17), "expected {FLAT} core values, found {count}");
        Ok(())
    }
}

// SAFETY: It is read and written by the function's own tuple type.
unsafe impl<const FLAT: usize> ComponentNamedList for Values<FLAT> {}

// SAFETY: Reading is safe code, and checks the address against the real type, as wasmtime cannot with `ABI` zero.
unsafe impl<const FLAT: usize> Lift for Values<FLAT> {
    fn linear_lift_from_flat(cx: &mut LiftContext<'_>, ty: InterfaceType, flat: &Self::Lower) -> Result<Self> {
        lift::read(cx, ty, flat, At::Flat(0)).map(Self)
    }

    fn linear_lift_from_memory(cx: &mut LiftContext<'_>, ty: InterfaceType, empty: &[u8]) -> Result<Self> {
        // Wasmtime passes the empty slice of guest memory that begins at the guest's pointer.
        let address = empty.as_ptr().addr().wrapping_sub(cx.memory().as_ptr().addr());
        lift::read(cx, ty, &[], At::Memory(address)).map(Self)
    }
}

// SAFETY: All of `to` is initialised first. `FLAT` is too small for wasmtime to spill these as an export's
// parameters, where it would allocate by `ABI` and leave core values uninitialised.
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
        const { assert!(FLAT <= 1, "an import returns at most one core value") };
        lower::write(cx, ty, &self.0, &mut [], At::Memory(address))
    }
}

// SAFETY: `Lower` is as many `ValRaw`s as any export takes, and it ignores those it does not take. So any type fits.
unsafe impl ComponentType for Arguments {
    type Lower = [ValRaw; MOST_FLAT];
    const ABI: CanonicalAbiInfo = CanonicalAbiInfo::ZERO;

    fn typecheck(_: &InterfaceType, _: &InstanceType<'_>) -> Result<()> {
        Ok(())
    }
}

// SAFETY: It is written by the function's own tuple type.
unsafe impl ComponentNamedList for Arguments {}

// SAFETY: All of `to` is initialised first. Wasmtime never spills 16 core values, so this does it by the real type.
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
        lower::write(cx, ty, &self.0, &mut [], At::Memory(address))
    }

    fn linear_lower_to_memory<T>(&self, _: &mut LowerContext<'_, T>, _: InterfaceType, _: usize) -> Result<()> {
        bail!("`Arguments` must be all the parameters of an export")
    }
}

// SAFETY: It has exactly the layout and the type check of `T`.
unsafe impl<T: ComponentType> ComponentType for Bounded<T> {
    type Lower = T::Lower;
    const ABI: CanonicalAbiInfo = T::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        T::typecheck(ty, types)
    }
}

// SAFETY: Reading is safe code.
unsafe impl<T: ComponentType<Lower = [ValRaw; 2]> + TryFrom<Vec<u8>, Error: Into<Error>>> Lift for Bounded<T> {
    fn linear_lift_from_flat(cx: &mut LiftContext<'_>, ty: InterfaceType, flat: &Self::Lower) -> Result<Self> {
        let bytes = lift::Reader::new(cx, flat).bytes(ty, At::Flat(0))?;
        bytes.map(|bytes| bytes.into_owned().try_into()).transpose().map(Self).map_err(Into::into)
    }

    fn linear_lift_from_memory(cx: &mut LiftContext<'_>, ty: InterfaceType, pair: &[u8]) -> Result<Self> {
        let half = |index: usize| ValRaw::u32(u32::from_le_bytes(pair.as_chunks().0[index]));
        Self::linear_lift_from_flat(cx, ty, &[half(0), half(1)])
    }
}
