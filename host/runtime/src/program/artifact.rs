//! Compiled code as bytes, which is how it comes from a compiler and how the cache keeps it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wasmparser::BinaryReader;
use wasmtime::Engine;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use super::{Engines, Flavor, footprint};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Wasmtime's serialized code, then the footprint in 8 bytes, then a byte that says whether it is async.
/// The host runs it as native code, so only [`compile`](Self::compile) may be the origin of these bytes.
pub(super) struct Artifact(pub Vec<u8>);

/// Why a file gives no code.
#[derive(Serialize, Deserialize)]
pub(super) struct Rejection {
    /// It follows the file's name.
    pub problem: String,
    pub help: Option<String>,
}

impl Rejection {
    pub fn new(problem: String, help: &str) -> Self {
        Self { problem, help: Some(help.to_owned()) }
    }
}

impl From<wasmtime::Error> for Rejection {
    fn from(error: wasmtime::Error) -> Self {
        Self { problem: format!("is not a component that can run here: {error:#}"), help: None }
    }
}

impl Artifact {
    /// It is part of the name of each entry in the cache.
    pub const FORMAT: u32 = 2;

    pub fn compile(engines: &Engines, file: &[u8]) -> Result<Self, Rejection> {
        let binary = binary(file)?;
        let compile = |flavor| Component::from_binary(engines.get(flavor)?, &binary);
        // What needs the async engine either fails quickly in the plain one, or says so in its names.
        let plain = compile(Flavor::Plain).ok().filter(|component| !names_async(component));
        let is_async = plain.is_none();
        let mut bytes = plain.map_or_else(|| compile(Flavor::Async), Ok)?.serialize()?;
        bytes.extend(footprint::of(&binary).map_err(wasmtime::Error::new)?.to_le_bytes());
        bytes.push(is_async.into());
        Ok(Self(bytes))
    }

    fn parts(&self) -> (&[u8], u64, bool) {
        let (code, [footprint @ .., is_async]) = self.0.split_last_chunk::<9>().unwrap_or((&[], &[0; 9]));
        (code, u64::from_le_bytes(*footprint), *is_async != 0)
    }

    pub fn footprint(&self) -> u64 {
        self.parts().1
    }

    pub fn is_async(&self) -> bool {
        self.parts().2
    }

    /// The code is copied, so nothing that happens to its file later can reach a running host.
    pub fn load(&self, engine: &Engine) -> wasmtime::Result<Component> {
        #[expect(unsafe_code, reason = "wasmtime cannot verify compiled code")]
        // SAFETY: The bytes are from `compile`: in this process, in its child, or by way of a cache entry whose checksum
        // holds and which only this user or root can have written.
        unsafe {
            Component::deserialize(engine, self.parts().0)
        }
    }
}

/// The binary form of a component.
fn binary(file: &[u8]) -> Result<Cow<'_, [u8]>, Rejection> {
    let binary = wat::parse_bytes(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file)).map_err(|error| {
        // The rest of the error quotes the file, which could be anything.
        let reason = error.to_string().lines().take(2).map(str::trim).collect::<Vec<_>>().join(" ");
        let help = "`wasm` names a built component, such as the `.wasm` file that its build prints";
        Rejection::new(format!("is not WebAssembly, in binary or in text: {reason}"), help)
    })?;
    if binary.starts_with(CORE_MODULE_HEADER) {
        let help = "build it for wasm32-wasip2 rather than wasip1, or wrap it with \
                    `wasm-tools component new --adapt wasi_snapshot_preview1.command.wasm`";
        return Err(Rejection::new("is a core WebAssembly module, not a component".to_owned(), help));
    }
    // After the header, each section is a byte, a length and so many more.
    let mut sections = BinaryReader::new(binary.get(CORE_MODULE_HEADER.len()..).unwrap_or(&[0]), 0);
    while !sections.eof() {
        if sections.read_u8().and_then(|_| sections.read_reader()).is_err() {
            return Err(Rejection::new(format!("is cut short, at {} bytes", binary.len()), "copy or upload it again"));
        }
    }
    Ok(binary)
}

fn names_async(component: &Component) -> bool {
    let (engine, ty) = (component.engine(), component.component_type());
    let is_async = |name: &str| {
        name.starts_with("cotillion:lifecycle-async/") || name.starts_with("wasi:") && name.contains("@0.3.")
    };
    let mut items = ty.imports(engine).chain(ty.exports(engine));
    items.any(|(name, item)| matches!(item.ty, ComponentItem::ComponentInstance(_)) && is_async(name))
}
