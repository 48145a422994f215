//! Components that pass on whatever values they are given.

use std::sync::LazyLock;

use wasmtime::component::types::ComponentFunc;
use wasmtime::component::{Component, Func, Instance, Linker, LinkerInstance, Val};
use wasmtime::{Config, Engine, OptLevel, Result, Store};

use super::random::Signature;

pub const ENCODINGS: [&str; 3] = ["utf8", "utf16", "latin1+utf16"];

static PLAIN: LazyLock<Engine> = LazyLock::new(|| engine(false));
static ASYNC: LazyLock<Engine> = LazyLock::new(|| engine(true));

fn engine(is_async: bool) -> Engine {
    let mut config = Config::new();
    config.wasm_component_model_async(is_async).concurrency_support(is_async);
    Engine::new(config.cranelift_opt_level(OptLevel::None).parallel_compilation(false)).unwrap()
}

/// The allocator works down from the end of memory, so that a value ends exactly at the bound. New memory is not
/// zero, so that reading padding shows. `damage` overwrites one byte of what has been allocated, or of the first
/// `$extra` bytes of memory.
const MEMORY: &str = r#"
(core module $memory
  (memory (export "memory") 1)
  (global $heap (mut i32) (i32.const 65536))
  (global $stage (mut i32) (i32.const 0))
  (global $offset (mut i32) (i32.const 0))
  (global $byte (mut i32) (i32.const 0))
  (func (export "realloc") (param $old i32) (param $had i32) (param $align i32) (param $size i32) (result i32)
    (global.set $heap
      (i32.and (i32.sub (global.get $heap) (local.get $size)) (i32.sub (i32.const 0) (local.get $align))))
    (memory.fill (global.get $heap) (i32.const 0xaa) (local.get $size))
    (memory.copy (global.get $heap) (local.get $old)
      (select (local.get $had) (local.get $size) (i32.lt_u (local.get $had) (local.get $size))))
    (global.get $heap))
  (func (export "arm") (param i32 i32 i32)
    (global.set $stage (local.get 0)) (global.set $offset (local.get 1)) (global.set $byte (local.get 2)))
  (func (export "damage") (param $stage i32) (param $extra i32)
    (if (i32.eq (local.get $stage) (global.get $stage)) (then
      (i32.store8
        (i32.and (i32.const 0xffff) (i32.add (global.get $heap)
          (i32.rem_u (global.get $offset) (i32.sub (i32.add (i32.const 65537) (local.get $extra)) (global.get $heap)))))
        (global.get $byte)))))
  (func (export "dump") (result i32) (i64.store (i32.const 256) (i64.const 0x1000000000000)) (i32.const 256)))
(core instance $memory (instantiate $memory))
(alias core export $memory "memory" (core memory $bytes))
(alias core export $memory "realloc" (core func $realloc))
(func (export "arm") (param "stage" u32) (param "offset" u32) (param "byte" u8) (canon lift (core func $memory "arm")))
(func (export "dump") (result (list u8)) (canon lift (core func $memory "dump") (memory $bytes)))"#;

/// Which values a relay damages, just before the host reads them.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    Arguments = 1,
    Result,
}

/// A component whose export `run` calls its import `next` with the same arguments, and returns the same result.
/// Core values are kept at the start of memory on the way, where they can be damaged and compared.
pub fn relay(signature: &Signature, encoding: &str) -> Component {
    let params = core_params(signature);
    let slots = || params.iter().zip(0..).map(|(core, n)| (core, n, n * 8));
    let save: String = slots().map(|(ty, n, at)| format!("({ty}.store (i32.const {at}) (local.get {n}))")).collect();
    let load: String = slots().map(|(ty, _, at)| format!("({ty}.load (i32.const {at}))")).collect();
    // A result of several core values goes in memory, at an address that the caller of an import passes last.
    let (next, result, call) = match signature.result.as_ref().map_or(&[][..], |it| &it.flat) {
        [] => (String::new(), None, format!("(call $next {load})")),
        [ty] => (format!("(result {ty})"), Some(*ty), format!("({ty}.store (i32.const 0) (call $next {load}))")),
        flat => {
            let area =
                format!("(call $realloc (i32.const 0) (i32.const 0) (i32.const 8) (i32.const {}))", flat.len() * 8);
            let call =
                format!("(call $next {load} (local.tee $area {area})) (i32.store (i32.const 0) (local.get $area))");
            ("(param i32)".to_owned(), Some("i32"), call)
        }
    };
    let (returns, give) = result.map(|ty| (ty, format!("({ty}.load (i32.const 0))"))).unwrap_or_default();
    let (definitions, ty, options) = (signature.definitions.join("\n"), function_type(signature), options(encoding));
    let (saved, params) = (params.len() * 8, params.join(" "));
    let text = format!(
        r#"(component {definitions} (import "next" (func $next {ty})) {MEMORY}
          (core func $next (canon lower (func $next) {options} (realloc $realloc)))
          (core module $relay
            (import "memory" "memory" (memory 1))
            (import "memory" "realloc" (func $realloc (param i32 i32 i32 i32) (result i32)))
            (import "memory" "damage" (func $damage (param i32 i32)))
            (import "host" "next" (func $next (param {params}) {next}))
            (func (export "run") (param {params}) (result {returns}) (local $area i32)
              {save} (call $damage (i32.const 1) (i32.const {saved}))
              {call} (call $damage (i32.const 2) (i32.const 4))
              {give}))
          (core instance $relay
            (instantiate $relay (with "memory" (instance $memory))
              (with "host" (instance (export "next" (func $next))))))
          (func (export "run") {ty} (canon lift (core func $relay "run") {options} (realloc $realloc))))"#
    );
    Component::new(&PLAIN, &text).unwrap_or_else(|error| panic!("{error:?}\n{text}"))
}

/// A component whose async export `run` returns its one argument with `task.return`, which takes up to 16 core values.
pub fn async_echo(signature: &Signature, encoding: &str) -> Component {
    let params = core_params(signature);
    let load: String = (0..params.len()).map(|n| format!("(local.get {n})")).collect();
    let (definitions, ty, options) = (signature.definitions.join("\n"), function_type(signature), options(encoding));
    let (result, params) = (&signature.params[0].text, params.join(" "));
    let text = format!(
        r#"(component {definitions} {MEMORY}
          (core func $return (canon task.return (result {result}) {options}))
          (core module $echo
            (import "host" "return" (func $return (param {params})))
            (func (export "run") (param {params}) (result i32) (call $return {load}) (i32.const 0))
            (func (export "callback") (param i32 i32 i32) (result i32) unreachable))
          (core instance $echo (instantiate $echo (with "host" (instance (export "return" (func $return))))))
          (alias core export $echo "callback" (core func $callback))
          (func (export "run") async {ty}
            (canon lift (core func $echo "run") {options} (realloc $realloc) async (callback $callback))))"#
    );
    Component::new(&ASYNC, &text).unwrap_or_else(|error| panic!("{error:?}\n{text}"))
}

fn core_params(signature: &Signature) -> Vec<&'static str> {
    let flat: Vec<_> = signature.params.iter().flat_map(|it| it.flat.clone()).collect();
    if flat.len() > 16 { vec!["i32"] } else { flat }
}

fn function_type(signature: &Signature) -> String {
    let params = signature.params.iter().zip(0..).map(|(it, n)| format!(r#"(param "p{n}" {})"#, it.text));
    params.chain(signature.result.iter().map(|it| format!("(result {})", it.text))).collect()
}

fn options(encoding: &str) -> String {
    format!("(memory $bytes) string-encoding={encoding}")
}

/// An instance of one of these components, in a store of its own.
pub struct Guest<T: 'static> {
    pub store: Store<T>,
    pub run: Func,
    instance: Instance,
}

impl<T> Guest<T> {
    pub fn new(component: &Component, data: T, link: impl FnOnce(LinkerInstance<'_, T>) -> Result<()>) -> Result<Self> {
        let (mut linker, mut store) = (Linker::new(component.engine()), Store::new(component.engine(), data));
        link(linker.root())?;
        let instance = linker.instantiate(&mut store, component)?;
        Ok(Self { run: instance.get_func(&mut store, "run").unwrap(), store, instance })
    }

    pub fn call(&mut self, arguments: &[Val]) -> Result<Vec<Val>> {
        let mut results = vec![Val::Bool(false); self.run.ty(&self.store).results().len()];
        self.run.call(&mut self.store, arguments, &mut results).map(|()| results)
    }

    /// Makes the next call overwrite a byte. The offset wraps around within the values.
    pub fn arm(&mut self, stage: Stage, offset: u32, byte: u8) {
        let arm = self.instance.get_typed_func::<_, ()>(&mut self.store, "arm").unwrap();
        arm.call(&mut self.store, (stage as u32, offset, byte)).unwrap();
    }

    pub fn memory(&mut self) -> Vec<u8> {
        let dump = self.instance.get_typed_func::<(), (Vec<u8>,)>(&mut self.store, "dump").unwrap();
        dump.call(&mut self.store, ()).unwrap().0
    }
}

pub fn type_of_run(component: &Component) -> ComponentFunc {
    match component.get_export(None, "run") {
        Some((wasmtime::component::types::ComponentItem::ComponentFunc(ty), _)) => ty,
        _ => unreachable!("every test component exports `run`"),
    }
}
