//! Bounds the method, authority and path of a request, which the host would otherwise keep at any length.

use wasmtime::component::{Lift, Linker, LinkerInstance, Resource};
use wasmtime_wasi_http::p2::bindings::http::types as p2;
use wasmtime_wasi_http::p3::bindings::http::types as p3;
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use crate::extensions::wasi::holdings::MAX_TARGET;
use crate::extensions::wasi::{P2, P3};
use crate::instance::StoreData;

type Outcome = wasmtime::Result<Result<(), ()>>;

pub(in crate::extensions::wasi) fn shadow_p2(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    use p2::HostOutgoingRequest;
    let types = &mut linker.instance(&format!("wasi:http/types@{P2}"))?;
    let method_length = |method: &p2::Method| if let p2::Method::Other(name) = method { name.len() } else { 0 };
    bound(types, "outgoing-request.set-method", method_length, |http, to, value| http.set_method(to, value))?;
    bound(types, "outgoing-request.set-authority", length, |http, to, value| http.set_authority(to, value))?;
    bound(types, "outgoing-request.set-path-with-query", length, |http, to, value| http.set_path_with_query(to, value))
}

pub(in crate::extensions::wasi) fn shadow_p3(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    use p3::HostRequest;
    let types = &mut linker.instance(&format!("wasi:http/types@{P3}"))?;
    let method_length = |method: &p3::Method| if let p3::Method::Other(name) = method { name.len() } else { 0 };
    bound(types, "request.set-method", method_length, |http, to, value| http.set_method(to, value))?;
    bound(types, "request.set-authority", length, |http, to, value| http.set_authority(to, value))?;
    bound(types, "request.set-path-with-query", length, |http, to, value| http.set_path_with_query(to, value))
}

fn length(text: &Option<String>) -> usize {
    text.as_ref().map_or(0, String::len)
}

fn bound<R: 'static, V: Lift + 'static>(
    types: &mut LinkerInstance<'_, StoreData>,
    setter: &str,
    length: fn(&V) -> usize,
    set: fn(&mut WasiHttpCtxView<'_>, Resource<R>, V) -> Outcome,
) -> wasmtime::Result<()> {
    types.func_wrap(&format!("[method]{setter}"), move |mut store, (request, value): (Resource<R>, V)| {
        Ok((if length(&value) > MAX_TARGET { Err(()) } else { set(&mut store.data_mut().http(), request, value)? },))
    })
}
