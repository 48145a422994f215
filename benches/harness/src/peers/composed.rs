//! Two components composed into one, where wasmtime compiles the copy between them. They share a store, and a fate.

use wasmtime::component::{Component, Linker, TypedFunc};
use wasmtime::{Engine, Store};

pub const ECHO: &str = include_str!("../../../records/echo.wat");
pub const SENDER: &str = include_str!("../../../records/sender.wat");
pub const CHECKSUM: u32 = 999 + 16;

pub struct Pair {
    store: Store<()>,
    send: TypedFunc<(u32,), (u32,)>,
}

impl Pair {
    pub fn new() -> wasmtime::Result<Self> {
        let text = format!(
            r#"(component {ECHO} {SENDER}
                (instance $echo (instantiate 0))
                (instance $sender (instantiate 1 (with "bench:calls/records" (instance $echo "bench:calls/records"))))
                (export "send" (func $sender "send")))"#
        );
        let engine = Engine::new(&super::bare::config())?;
        let mut store = Store::new(&engine, ());
        store.set_epoch_deadline(1);
        let instance = Linker::new(&engine).instantiate(&mut store, &Component::new(&engine, text)?)?;
        Ok(Self { send: instance.get_typed_func(&mut store, "send")?, store })
    }

    pub fn send(&mut self, calls: u32) -> u32 {
        self.send.call(&mut self.store, (calls,)).unwrap().0
    }
}
