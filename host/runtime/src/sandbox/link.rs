//! Defines WASI in a linker.

use wasmtime::component::Linker;
use wasmtime_wasi::WasiView;
use wasmtime_wasi_http::WasiHttpView;

use super::{Sandboxed, folders, lookup, outgoing, tls};

/// The exact versions that wasmtime-wasi defines. A function is replaced only under the very same name.
pub(super) const P2: &str = "0.2.12";
pub(super) const P3: &str = "0.3.0";

/// Defines WASI 0.2 with `wasi:http` and `wasi:tls`, and for an async engine WASI 0.3 too.
pub(crate) fn add_to_linker<T>(linker: &mut Linker<T>, is_async: bool) -> wasmtime::Result<()>
where
    T: Sandboxed + WasiView + WasiHttpView,
{
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    if is_async {
        wasmtime_wasi::p3::add_to_linker(linker)?;
        wasmtime_wasi_http::p3::add_to_linker(linker)?;
    }

    linker.allow_shadowing(true);
    tls::add_to_linker(linker)?;
    folders::shadow_p2(linker)?;
    lookup::shadow_p2(linker)?;
    outgoing::shadow_p2(linker)?;
    if is_async {
        folders::shadow_p3(linker)?;
        lookup::shadow_p3(linker)?;
        outgoing::shadow_p3(linker)?;
    }
    linker.allow_shadowing(false);
    Ok(())
}

#[cfg(test)]
mod tests {
    use wasmtime::component::Linker;
    use wasmtime::{Config, Engine};
    use wasmtime_wasi::{WasiCtxView, WasiView};

    use super::{P2, P3};

    struct NoStore;

    impl WasiView for NoStore {
        fn ctx(&mut self) -> WasiCtxView<'_> {
            unreachable!("nothing is instantiated")
        }
    }

    #[test]
    fn the_versions_are_those_that_wasmtime_defines() {
        let mut linker = Linker::<NoStore>::new(&Engine::new(Config::new().concurrency_support(true)).unwrap());
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).unwrap();
        wasmtime_wasi::p3::add_to_linker(&mut linker).unwrap();
        for version in [P2, P3] {
            let mut lookup = linker.instance(&format!("wasi:sockets/ip-name-lookup@{version}")).unwrap();
            let again = lookup.func_wrap("resolve-addresses", |_, ()| Ok(()));
            assert!(again.is_err(), "wasmtime-wasi no longer defines {version}");
        }
    }
}
