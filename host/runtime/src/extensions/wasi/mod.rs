//! WASI, within a component's grants and limits.

mod config;
mod folders;
mod holdings;
mod locks;
mod logging;
mod lookup;
mod outgoing;
mod output;
mod random;
mod sandbox;
mod sockets;
mod tls;

use std::sync::atomic::AtomicU16;
use std::sync::{Arc, OnceLock};

use wasmtime::Result;
use wasmtime::component::Linker;

use self::sandbox::Sandbox;
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Definer, Extension, InstanceInfo, StoreData};
use crate::manifest::Settings;
use crate::net::{Network, Resolver, Trust};
use crate::telemetry::Log;

/// The exact versions that wasmtime-wasi defines. A function is replaced only under the very same name.
const P2: &str = "0.2.12";
const P3: &str = "0.3.0";

const PACKAGES: [&str; 8] =
    ["wasi:cli", "wasi:clocks", "wasi:filesystem", "wasi:http", "wasi:io", "wasi:random", "wasi:sockets", "wasi:tls"];

pub(crate) struct Wasi {
    /// No grant covers it unless it is named. It is 0 while there is no admin listener.
    pub admin_port: Arc<AtomicU16>,
}

/// The grants and limits that the instances of one version of a component share.
pub(crate) struct Policy {
    settings: Arc<Settings>,
    log: Arc<Log>,
    trust: Trust,
    network: Arc<Network>,
    resolver: Resolver,
    descriptors: Arc<holdings::Descriptors>,
    client: OnceLock<outgoing::Client>,
}

impl Policy {
    /// Logs a denial, with the line that would allow it.
    fn deny(&self, action: &str, key: &str, pattern: &str) {
        self.log.warn(&format!("was denied {action}; to allow it, add {key} = [\"{pattern}\"]"));
    }
}

impl Extension for Wasi {
    type Config = Policy;
    type State = Sandbox;

    fn provides(&self, interface: &str) -> bool {
        interface.split_once('/').is_some_and(|(package, _)| PACKAGES.contains(&package))
            || self.draft(interface).is_some()
    }

    fn draft(&self, interface: &str) -> Option<Definer> {
        match interface {
            "wasi:config/store" | "wasi:config/runtime" => Some(config::define),
            "wasi:logging/logging" => Some(logging::define),
            _ => None,
        }
    }

    /// Defines WASI 0.2 with `wasi:http` and `wasi:tls`, and for an async engine WASI 0.3 too.
    fn link(&self, linker: &mut Linker<StoreData>, is_async: bool) -> Result<()> {
        wasmtime_wasi::p2::add_to_linker_async(linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
        if is_async {
            wasmtime_wasi::p3::add_to_linker(linker)?;
            wasmtime_wasi_http::p3::add_to_linker(linker)?;
        }

        linker.allow_shadowing(true);
        tls::add_to_linker(linker)?;
        folders::shadow_p2(linker)?;
        locks::shadow_p2(linker)?;
        lookup::shadow_p2(linker)?;
        outgoing::shadow_p2(linker)?;
        random::shadow_p2(linker)?;
        if is_async {
            folders::shadow_p3(linker)?;
            lookup::shadow_p3(linker)?;
            outgoing::shadow_p3(linker)?;
        }
        linker.allow_shadowing(false);
        Ok(())
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Policy, LoadError> {
        let (settings, log) = (component.settings.clone(), component.log.clone());
        folders::check(&settings.allow)?;
        let (trust, network) = (Trust::load(&settings.tls)?, Network::new(&settings.allow, self.admin_port.clone()));
        let (resolver, descriptors, client) = Default::default();
        Ok(Policy { settings, log, trust, network: Arc::new(network), resolver, descriptors, client })
    }

    fn has_changed(running: &Policy, new: &Policy) -> bool {
        running.trust != new.trust
    }

    fn prepare(policy: &Arc<Policy>, instance: &InstanceInfo<'_>) -> Result<Sandbox> {
        Sandbox::new(policy, instance.context().instance())
    }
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
