//! What an instance takes of the host's memory from its start, some of which wasmtime's limiter does not see.
//!
//! Each core instance has its own globals, passive element segments and function references, and a component may
//! instantiate one module a thousand times.

use serde::{Deserialize, Serialize};
use wasmparser::{
    ComponentAlias, ComponentExternalKind, ComponentInstance, ComponentOuterAliasKind, ComponentTypeRef, ElementItems,
    ElementKind, Instance, Parser, Payload, Result,
};

/// A global, or an item of a segment.
const VALUE: u64 = 16;
/// A function reference, an import, or the record of a segment.
const RECORD: u64 = 32;
/// The most core instances that a store may have.
pub(crate) const MAX_CORE_INSTANCES: usize = 1_000;

/// In bytes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Footprint {
    /// What it takes beside its memories and tables, at most.
    pub unseen: u64,
    /// The first size of its memories, at least.
    pub memory: u64,
}

impl Footprint {
    /// `binary` has been validated.
    pub(super) fn of(binary: &[u8]) -> Result<Self> {
        let (Cost { bytes, unknown, memory }, largest) = measure(binary)?;
        Ok(Self { unseen: bytes.saturating_add(unknown.min(MAX_CORE_INSTANCES as u64) * largest), memory })
    }
}

/// Of instantiating a module or a component once.
#[derive(Clone, Copy, Default)]
struct Cost {
    bytes: u64,
    /// Instances of modules that were passed in, each of which may be the largest that there is.
    unknown: u64,
    memory: u64,
}

const UNKNOWN_MODULE: Cost = Cost { bytes: 0, unknown: 1, memory: 0 };
const UNKNOWN_COMPONENT: Cost = Cost { bytes: 0, unknown: MAX_CORE_INSTANCES as u64, memory: 0 };

/// A module or a component that is being read, with its index spaces.
#[derive(Default)]
struct Scope {
    is_module: bool,
    cost: Cost,
    modules: Vec<Cost>,
    components: Vec<Cost>,
}

impl Scope {
    fn add(&mut self, cost: Cost) {
        self.cost.bytes = self.cost.bytes.saturating_add(cost.bytes);
        self.cost.unknown = self.cost.unknown.saturating_add(cost.unknown);
        self.cost.memory = self.cost.memory.saturating_add(cost.memory);
    }

    fn add_items(&mut self, count: u32, size: u64) {
        self.add(Cost { bytes: u64::from(count) * size, ..Cost::default() });
    }
}

/// The cost of the whole, and the bytes of its largest module.
fn measure(binary: &[u8]) -> Result<(Cost, u64)> {
    let (mut outer, mut scope, mut largest) = (Vec::<Scope>::new(), Scope::default(), 0);
    for payload in Parser::new(0).parse_all(binary) {
        match payload? {
            Payload::ModuleSection { .. } => {
                outer.push(std::mem::replace(&mut scope, Scope { is_module: true, ..Scope::default() }));
            }
            Payload::ComponentSection { .. } => outer.push(std::mem::take(&mut scope)),
            Payload::End(_) if let Some(parent) = outer.pop() => {
                let Scope { is_module, cost, .. } = std::mem::replace(&mut scope, parent);
                largest = largest.max(if is_module { cost.bytes } else { 0 });
                if is_module { &mut scope.modules } else { &mut scope.components }.push(cost);
            }

            Payload::MemorySection(memories) => {
                for memory in memories {
                    scope.add(Cost { memory: memory?.initial << 16, ..Cost::default() });
                }
            }
            Payload::GlobalSection(globals) => scope.add_items(globals.count(), VALUE),
            Payload::ImportSection(imports) => scope.add_items(imports.count(), RECORD),
            Payload::FunctionSection(functions) => scope.add_items(functions.count(), RECORD),
            Payload::DataSection(segments) => scope.add_items(segments.count(), RECORD),
            Payload::ElementSection(segments) => {
                scope.add_items(segments.count(), RECORD);
                for segment in segments {
                    match segment.map(|it| (it.kind, it.items))? {
                        (ElementKind::Passive, ElementItems::Functions(items)) => scope.add_items(items.count(), VALUE),
                        (ElementKind::Passive, ElementItems::Expressions(_, items)) => {
                            scope.add_items(items.count(), VALUE)
                        }
                        _ => {}
                    }
                }
            }

            Payload::InstanceSection(instances) => {
                for instance in instances {
                    if let Instance::Instantiate { module_index, .. } = instance? {
                        scope.add(scope.modules[module_index as usize]);
                    }
                }
            }
            Payload::ComponentInstanceSection(instances) => {
                for instance in instances {
                    if let ComponentInstance::Instantiate { component_index, .. } = instance? {
                        scope.add(scope.components[component_index as usize]);
                    }
                }
            }
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    match import?.ty {
                        ComponentTypeRef::Module(_) => scope.modules.push(UNKNOWN_MODULE),
                        ComponentTypeRef::Component(_) => scope.components.push(UNKNOWN_COMPONENT),
                        _ => {}
                    }
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    match export.map(|it| (it.kind, it.index as usize))? {
                        (ComponentExternalKind::Module, index) => scope.modules.push(scope.modules[index]),
                        (ComponentExternalKind::Component, index) => scope.components.push(scope.components[index]),
                        _ => {}
                    }
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases {
                    match alias? {
                        ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. } => {
                            scope.modules.push(UNKNOWN_MODULE);
                        }
                        ComponentAlias::InstanceExport { kind: ComponentExternalKind::Component, .. } => {
                            scope.components.push(UNKNOWN_COMPONENT);
                        }
                        ComponentAlias::Outer { kind, count, index } => {
                            let from = outer.get(outer.len() - count as usize).unwrap_or(&scope);
                            match kind {
                                ComponentOuterAliasKind::CoreModule => scope.modules.push(from.modules[index as usize]),
                                ComponentOuterAliasKind::Component => {
                                    scope.components.push(from.components[index as usize])
                                }
                                _ => {}
                            }
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    Ok((scope.cost, largest))
}

#[cfg(test)]
mod tests {
    const MODULE: &str = "(core module $m (global i32 (i32.const 0)) (func $f) (elem func $f $f $f))";
    /// A global and three items; a function and a segment.
    const EACH: u64 = 4 * super::VALUE + 2 * super::RECORD;

    #[test]
    fn a_module_counts_once_for_each_of_its_instances_however_it_is_reached() {
        let twice = "(core instance (instantiate $m)) (core instance (instantiate $m))";
        for (body, instances) in [
            (String::new(), 0),
            (twice.to_owned(), 2),
            (format!("(component $c {twice}) (instance (instantiate $c)) (instance (instantiate $c))"), 4),
            (
                r#"(component $c (import "m" (core module $i)) (core instance (instantiate $i)))
                   (instance (instantiate $c (with "m" (core module $m))))"#
                    .to_owned(),
                1,
            ),
        ] {
            let binary = wat::parse_str(format!("(component {MODULE} {body})")).unwrap();
            assert_eq!(super::Footprint::of(&binary).unwrap().unseen, instances * EACH, "{body}");
        }
    }
}
