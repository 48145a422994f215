//! The least that a call, and a message, can cost.

use std::hint::black_box;
use std::time::Instant;

use tokio::runtime::{Builder, Runtime};
use wasmtime::component::{Component, Linker, TypedFunc};
use wasmtime::{Config, Engine, Store};

const ADD: &str = r#"(component
    (core module $adder
        (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1))))
    (core instance $adder (instantiate $adder))
    (func (export "add") (param "a" u32) (param "b" u32) (result u32) (canon lift (core func $adder "add"))))"#;

/// Its `send` calls `add` so many times, and returns the count.
const SEND: &str = r#"(component
    (import "add" (func $add (param "a" u32) (param "b" u32) (result u32)))
    (core func $add (canon lower (func $add)))
    (core module $sender
        (import "" "add" (func $add (param i32 i32) (result i32)))
        (func (export "send") (param $calls i32) (result i32) (local $sum i32)
            (loop (br_if 0 (i32.lt_u (local.tee $sum (call $add (local.get $sum) (i32.const 1))) (local.get $calls))))
            (local.get $sum)))
    (core instance $sender (instantiate $sender (with "" (instance (export "add" (func $add))))))
    (func (export "send") (param "calls" u32) (result u32) (canon lift (core func $sender "send"))))"#;

/// As the host's engine has it.
pub fn config() -> Config {
    Config::new().wasm_component_model_async(false).concurrency_support(false).epoch_interruption(true).clone()
}

/// A function like the callee's `add`, called straight from Rust.
pub struct Call {
    runtime: Runtime,
    store: Store<()>,
    add: TypedFunc<(u32, u32), (u32,)>,
}

impl Call {
    pub fn new() -> wasmtime::Result<Self> {
        let engine = Engine::new(&config())?;
        let component = Component::new(&engine, ADD)?;
        let mut store = Store::new(&engine, ());
        store.set_epoch_deadline(1);

        let runtime = Builder::new_current_thread().build()?;
        let instance = runtime.block_on(Linker::new(&engine).instantiate_async(&mut store, &component))?;
        Ok(Call { add: instance.get_typed_func(&mut store, "add")?, runtime, store })
    }

    /// The seconds that each of so many calls takes.
    pub fn time(&mut self, calls: u32) -> f64 {
        let began = Instant::now();
        self.runtime.block_on(async {
            for call in 0..calls {
                assert_eq!(self.add.call_async(&mut self.store, (call, 1)).await.unwrap(), (call + 1,));
            }
        });
        began.elapsed().as_secs_f64() / f64::from(calls)
    }

    /// The same from a guest in another store, with nothing but a host function in between.
    pub fn time_from_guest(self, calls: u32) -> wasmtime::Result<f64> {
        let Self { runtime, store, add } = self;
        let (engine, mut linker) = (store.engine().clone(), Linker::<Store<()>>::new(store.engine()));
        linker.root().func_wrap_async("add", move |mut store, arguments| {
            Box::new(async move { add.call_async(store.data_mut(), arguments).await })
        })?;
        let mut store = Store::new(&engine, store);
        store.set_epoch_deadline(1);
        let instance = runtime.block_on(linker.instantiate_async(&mut store, &Component::new(&engine, SEND)?))?;
        let (send, began) = (instance.get_typed_func::<_, (u32,)>(&mut store, "send")?, Instant::now());
        assert_eq!(runtime.block_on(send.call_async(&mut store, (calls,)))?, (calls,));
        Ok(began.elapsed().as_secs_f64() / f64::from(calls))
    }
}

/// The seconds that it takes to copy so many bytes to a second buffer, and from there to a third.
pub fn copy(size: usize, times: u32) -> f64 {
    // Filled, so that their pages exist before the clock starts.
    let [sent, mut received, mut returned] = [1_u8, 2, 3].map(|byte| vec![byte; size]);
    let began = Instant::now();
    for _ in 0..times {
        black_box(&mut received).copy_from_slice(black_box(&sent));
        black_box(&mut returned).copy_from_slice(black_box(&received));
    }
    began.elapsed().as_secs_f64() / f64::from(times)
}
