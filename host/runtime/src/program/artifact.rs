//! Compiled code as bytes, which is how it comes from a compiler and how the cache keeps it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wasmparser::BinaryReader;
use wasmtime::Engine;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use super::libraries::{self, Library};
use super::{Engines, Flavor, Footprint};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Wasmtime's serialized code, then its [`Metadata`] in JSON, then the length of that in 4 bytes.
/// The host runs it as native code, so only [`compile`](Self::compile) may be the origin of these bytes.
pub(super) struct Artifact(pub Vec<u8>);

/// What is compiled.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Unit {
    Component,
    /// One of a component's libraries, for the same engine as the component.
    Library {
        is_async: bool,
    },
}

/// What only the compiler's reading of a component shows.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Metadata {
    pub is_async: bool,
    pub footprint: Footprint,
    pub libraries: Vec<Library>,
}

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
    pub const FORMAT: u32 = 3;

    pub fn compile(engines: &Engines, file: &[u8], unit: Unit) -> Result<Self, Rejection> {
        let (mut bytes, metadata) = match unit {
            Unit::Component => compile_component(engines, file)?,
            Unit::Library { is_async } => {
                (engines.get(Flavor::of(is_async))?.precompile_module(file)?, Metadata::default())
            }
        };
        let metadata = serde_json::json!(metadata).to_string();
        bytes.extend(metadata.bytes().chain((metadata.len() as u32).to_le_bytes()));
        Ok(Self(bytes))
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        let (rest, length) = self.0.split_last_chunk().unwrap_or((&[], &[0; 4]));
        rest.split_at(rest.len().saturating_sub(u32::from_le_bytes(*length) as usize))
    }

    pub fn metadata(&self) -> wasmtime::Result<Metadata> {
        Ok(serde_json::from_slice(self.parts().1)?)
    }

    /// `deserialize` is that of `Component` or of `Module`. It copies the code, so nothing that happens to the file
    /// later can reach a running host.
    pub fn load<'a, T>(
        &'a self,
        engine: &Engine,
        deserialize: unsafe fn(&Engine, &'a [u8]) -> wasmtime::Result<T>,
    ) -> wasmtime::Result<T> {
        #[expect(unsafe_code, reason = "wasmtime cannot verify compiled code")]
        // SAFETY: The bytes are from `compile`: in this process, in its child, or by way of a cache entry whose checksum
        // holds and which only this user or root can have written.
        unsafe {
            deserialize(engine, self.parts().0)
        }
    }
}

fn compile_component(engines: &Engines, file: &[u8]) -> Result<(Vec<u8>, Metadata), Rejection> {
    let binary = binary(file)?;
    // A library is known by its place in the file, which one in text does not have.
    let (rest, libraries) = libraries::split(file).unzip();
    let compile = |flavor| Component::from_binary(engines.get(flavor)?, rest.as_deref().unwrap_or(&binary));
    // What needs the async engine either fails quickly in the plain one, or says so in its names.
    let plain = compile(Flavor::Plain).ok().filter(|component| !names_async(component));
    let is_async = plain.is_none();
    let code = plain.map_or_else(|| compile(Flavor::Async), Ok)?.serialize()?;
    let footprint = Footprint::of(&binary).map_err(wasmtime::Error::new)?;
    Ok((code, Metadata { is_async, footprint, libraries: libraries.unwrap_or_default() }))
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
