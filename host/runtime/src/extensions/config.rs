//! `wasi:config`, from the component's `config` table.

use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, LinkerInstance};

use self::wasi::config::store::{Error, Host, add_to_linker_instance};
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Extension, ExtensionState, InstanceInfo, StoreData};
use crate::manifest::Settings;

wasmtime::component::bindgen!({
    inline: "
        package wasi:config@0.2.0-rc.1;
        interface store {
            variant error { upstream(string), io(string) }
            get: func(key: string) -> result<option<string>, error>;
            get-all: func() -> result<list<tuple<string, string>>, error>;
        }
        world imports { import store; }",
    path: [],
});

pub(crate) struct Config;

pub(crate) struct Table(Arc<Settings>);

impl Extension for Config {
    type Config = Arc<Settings>;
    type State = Table;

    fn provides(&self, interface: &str) -> bool {
        matches!(interface, "wasi:config/store" | "wasi:config/runtime")
    }

    fn link(&self, _: &mut Linker<StoreData>, _: bool) -> Result<()> {
        Ok(())
    }

    fn draft(&self, _: &str) -> Option<fn(&mut LinkerInstance<'_, StoreData>) -> Result<()>> {
        Some(|interface| add_to_linker_instance::<_, HasSelf<Table>>(interface, StoreData::state))
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Arc<Settings>, LoadError> {
        Ok(component.settings.clone())
    }

    fn prepare(settings: &Arc<Arc<Settings>>, _: &InstanceInfo<'_>) -> Result<Table> {
        Ok(Table(Arc::clone(settings)))
    }
}

impl ExtensionState for Table {}

impl Host for Table {
    fn get(&mut self, key: String) -> Result<Option<String>, Error> {
        Ok(self.0.config.get(&key).map(|value| value.expose().to_owned()))
    }

    fn get_all(&mut self) -> Result<Vec<(String, String)>, Error> {
        Ok(self.0.config.iter().map(|(key, value)| (key.clone(), value.expose().to_owned())).collect())
    }
}
