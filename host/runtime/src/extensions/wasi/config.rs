//! `wasi:config`, from the component's `config` table.

use wasmtime::component::{HasSelf, LinkerInstance};

use self::wasi::config::store::{Error, Host, add_to_linker_instance};
use crate::instance::StoreData;

wasmtime::component::bindgen!({
    path: "wit/config",
    inline: "package cotillion:host; world imports { import wasi:config/store@0.2.0-rc.1; }",
});

pub(super) fn define(interface: &mut LinkerInstance<'_, StoreData>) -> wasmtime::Result<()> {
    add_to_linker_instance::<_, HasSelf<StoreData>>(interface, |data| data)
}

impl Host for StoreData {
    fn get(&mut self, key: String) -> Result<Option<String>, Error> {
        Ok(self.instance.definition.settings().config.get(&key).map(|value| value.expose().to_owned()))
    }

    fn get_all(&mut self) -> Result<Vec<(String, String)>, Error> {
        let config = &self.instance.definition.settings().config;
        Ok(config.iter().map(|(key, value)| (key.clone(), value.expose().to_owned())).collect())
    }
}
