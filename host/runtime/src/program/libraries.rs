//! Taking the shared libraries out of a component, so that each is compiled, cached and mapped once.
//!
//! Nearly all the code of a Python or QuickJS guest is its interpreter: core modules that are the same bytes in every
//! guest from one toolchain, with the guest's own state in another module's memory. Each becomes an import here.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{
    Alias, Component, ComponentAliasSection, ComponentImportSection, ComponentOuterAliasKind, ComponentSectionId,
    ComponentTypeRef, CoreTypeSection, ModuleType, RawSection,
};
use wasmparser::types::{EntityType, Types};
use wasmparser::{BinaryReader, ComponentAlias, ComponentExternalKind, Parser, Payload, ValidPayload, Validator};

use super::engine::FEATURES;
use super::sha256;

/// A smaller module compiles in less time than a child process and a cache entry take.
const LEAST_BYTES: usize = 128 << 10;
const MOST_LIBRARIES: usize = 8;
const HEADER: usize = 8;

/// A core module of a file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Library {
    pub range: Range<usize>,
    pub sha256: String,
}

/// The name under which the library at this place is imported.
pub(crate) fn import_name(place: usize) -> String {
    format!("cotillion-library{place}")
}

/// The component without its libraries, and those. Returns `None` if it has none, or is not a valid plain one.
pub(super) fn split(binary: &[u8]) -> Option<(Vec<u8>, Vec<Library>)> {
    let found = find(Some(binary).filter(|it| Parser::is_component(it))?).filter(|found| !found.is_empty())?;
    let library = |(range, _): &Found| Library { range: range.clone(), sha256: sha256(&binary[range.clone()]) };
    Some((rewrite(binary, 0..binary.len(), &found)?.finish(), found.iter().map(library).collect()))
}

type Found = (Range<usize>, ModuleType);

/// The imports add core types and modules to the outermost component. So nothing is found where that would renumber
/// others, and a module one level down is found only if the outermost has no module at all.
fn find(binary: &[u8]) -> Option<Vec<Found>> {
    let (mut validator, mut depth, mut module) = (Validator::new_with_features(FEATURES), 0, None);
    let (mut found, mut has_modules) = ([Vec::new(), Vec::new()], false);
    for payload in Parser::new(0).parse_all(binary) {
        let payload = payload.ok()?;
        match (&payload, validator.payload(&payload).ok()?) {
            (Payload::Version { .. }, _) => depth += 1,
            (Payload::CoreTypeSection(_), _) if depth == 1 => return None,
            (Payload::ComponentAliasSection(aliases), _) if depth == 1 => {
                let is_module =
                    |it| matches!(it, Ok(ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. }));
                has_modules |= aliases.clone().into_iter().any(is_module);
            }
            (Payload::ModuleSection { unchecked_range, .. }, _) => {
                has_modules |= depth == 1;
                module = Some(unchecked_range.clone()).filter(|range| range.len() >= LEAST_BYTES && depth <= 2);
            }
            // Its data is its guest's own.
            (Payload::MemorySection(memories), _) if memories.count() > 0 => module = None,
            (_, ValidPayload::End(types)) => {
                depth -= 1;
                if let Some(range) = module.take().filter(|_| found[depth - 1].len() < MOST_LIBRARIES) {
                    found[depth - 1].push((range, module_type(&types)?));
                }
            }
            _ => {}
        }
    }
    let [outermost, nested] = found;
    Some(if has_modules { outermost } else { nested })
}

fn module_type(types: &Types) -> Option<ModuleType> {
    let (types, mut module) = (types.as_ref(), ModuleType::new());
    let imports = types.core_imports()?.map(|(from, name, ty)| (Some(from), name, ty));
    for (from, name, ty) in imports.chain(types.core_exports()?.map(|(name, ty)| (None, name, ty))) {
        let ty = match ty {
            EntityType::Func(id) => {
                module.ty().func_type(&RoundtripReencoder.func_type(types[id].unwrap_func().clone()).ok()?);
                wasm_encoder::EntityType::Function(module.type_count() - 1)
            }
            EntityType::Table(ty) => RoundtripReencoder.table_type(ty).ok()?.into(),
            EntityType::Memory(ty) => RoundtripReencoder.memory_type(ty).ok()?.into(),
            EntityType::Global(ty) => RoundtripReencoder.global_type(ty).ok()?.into(),
            _ => return None,
        };
        match from {
            Some(from) => module.import(from, name, ty),
            None => module.export(name, ty),
        };
    }
    Some(module)
}

/// Copies the component in a range of the file. The outermost imports each library, and one within it takes an alias.
fn rewrite(binary: &[u8], range: Range<usize>, found: &[Found]) -> Option<Component> {
    let (mut output, is_outermost, start) = (Component::new(), range.start == 0, range.start + HEADER);
    let mut sections = BinaryReader::new(&binary[start..range.end], start);
    while !sections.eof() {
        let (id, section) = (sections.read_u8().ok()?, sections.read_reader().ok()?.range());
        let mut within = (0..).zip(found).filter(|(_, (it, _))| section.contains(&it.start));
        for (place, (_, ty)) in within.clone().filter(|_| is_outermost) {
            let mut types = CoreTypeSection::new();
            types.ty().module(ty);
            let name = import_name(place as usize);
            output
                .section(&types)
                .section(ComponentImportSection::new().import(&*name, ComponentTypeRef::Module(place)));
        }
        match within.next() {
            None => output.section(&RawSection { id, data: &binary[section] }),
            Some(_) if id == u8::from(ComponentSectionId::Component) => {
                output.section(&RawSection { id, data: &rewrite(binary, section, found)?.finish() })
            }
            Some(_) if is_outermost => continue,
            Some((index, _)) => {
                let alias = Alias::Outer { kind: ComponentOuterAliasKind::CoreModule, count: 1, index };
                output.section(ComponentAliasSection::new().alias(alias))
            }
        };
    }
    Some(output)
}

#[cfg(test)]
mod tests {
    use wasmparser::Validator;

    #[test]
    fn a_large_module_with_no_memory_is_taken_out_unless_that_would_renumber_another() {
        let large = |own: &str| {
            let padding = "x".repeat(super::LEAST_BYTES);
            format!(
                r#"(core module $m {own} (func (export "f") (param i64)) (@custom "padding" "{padding}"))
                   (core instance $i (instantiate $m)) (alias core export $i "f" (core func))"#
            )
        };
        let (library, inner) = (large(""), format!("(component (core module) {})", large("")));
        for (body, libraries) in [
            (format!("(core module) {library} (core module)"), 1),
            (format!("{inner} {inner}"), 2),
            (large("(memory 1)"), 0),
            (format!("{library} (core type (func))"), 0),
            (format!("{inner} (core module)"), 0),
            (format!("(component {inner})"), 0),
        ] {
            let binary = wat::parse_str(format!("(component {body})")).unwrap();
            let (rest, found) = super::split(&binary).unwrap_or((binary.clone(), Vec::new()));
            assert_eq!(found.len(), libraries);
            assert!(libraries == 0 || rest.len() < 1000);
            for part in found.iter().map(|it| &binary[it.range.clone()]).chain([&rest[..]]) {
                Validator::new().validate_all(part).unwrap();
            }
        }
    }
}
