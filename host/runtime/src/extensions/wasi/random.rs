//! `limits.message`, on the random bytes that a guest may ask for at once.

use wasmtime::Result;
use wasmtime::component::Linker;
use wasmtime_wasi::p2::bindings::random::{insecure, random};
use wasmtime_wasi::random::{WasiRandomCtx, WasiRandomView};

use super::P2;
use crate::instance::StoreData;

/// Wasmtime's own error for this has no type.
#[derive(Debug, thiserror::Error)]
#[error("asked for more random bytes in one call than limits.message")]
pub(super) struct TooManyBytes;

type GetBytes = fn(&mut WasiRandomCtx, u64) -> Result<Vec<u8>>;

/// WASI 0.3 needs none, as it returns fewer bytes instead.
pub(super) fn shadow_p2(linker: &mut Linker<StoreData>) -> Result<()> {
    let functions: [(_, _, GetBytes); 2] = [
        ("random", "get-random-bytes", random::Host::get_random_bytes),
        ("insecure", "get-insecure-random-bytes", insecure::Host::get_insecure_random_bytes),
    ];
    functions.into_iter().try_for_each(|(interface, name, get)| {
        linker
            .instance(&format!("wasi:random/{interface}@{P2}"))?
            .func_wrap(name, move |mut store, (count,): (u64,)| {
                Ok((get(store.data_mut().random(), count).map_err(|_| TooManyBytes)?,))
            })
    })
}
