//! Whether an import and an export have the same types.

use wasmtime::component::types::ComponentFunc;
use wasmtime::component::{ResourceType, Type};

use crate::program::Interface;

/// Who makes a resource.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Host,
    /// The component at this place in the manifest, and the type as it knows it.
    Component(usize, ResourceType),
    /// The native provider at this place, which has one resource at most.
    Native(usize),
}

/// The origins of the resource types that one component imports, as far as they are known.
#[derive(Clone, Default)]
pub(super) struct Origins(Vec<(ResourceType, Origin)>);

impl Origins {
    pub fn new<'a>(from_host: impl Iterator<Item = &'a Interface>) -> Self {
        Self(from_host.flat_map(|it| it.resources.values()).map(|resource| (*resource, Origin::Host)).collect())
    }

    /// Notes that the resources of `import` are those of the native provider at this place.
    pub fn take_from_native(&mut self, import: &Interface, provider: usize) {
        self.0.extend(import.resources.values().map(|resource| (*resource, Origin::Native(provider))));
    }

    fn get(&self, resource: ResourceType) -> Option<Origin> {
        self.0.iter().find(|(known, _)| *known == resource).map(|(_, origin)| *origin)
    }
}

/// The first way in which two interfaces differ.
#[derive(Debug, thiserror::Error)]
#[error("{} is {problem}", place.join(" of "))]
pub(super) struct Difference {
    /// From the inside out.
    place: Vec<String>,
    problem: String,
    pub help: &'static str,
}

type Compared = Result<(), Difference>;

const SAME_WIT: &str = "build both against the same WIT";
const SAME_PROVIDER: &str = "use `links` so that both take the resource from one component";

fn differ(problem: &str, help: &'static str) -> Compared {
    Err(Difference { place: Vec::new(), problem: problem.to_owned(), help })
}

fn cannot_cross(what: &str) -> Compared {
    let help = "pass the data as a list, or wrap it in a resource that the provider exports";
    differ(&format!("{what}, which cannot cross a link"), help)
}

fn within(compared: Compared, place: impl FnOnce() -> String) -> Compared {
    compared.map_err(|mut difference| {
        difference.place.push(place());
        difference
    })
}

fn same(wanted: String, found: String) -> Compared {
    if wanted == found { Ok(()) } else { differ(&format!("imported as {wanted}, but exported as {found}"), SAME_WIT) }
}

/// Compares by structure, and learns the origins of the importer's resources on the way.
pub(super) struct Comparison<'a> {
    pub importer: &'a mut Origins,
    pub provider: (usize, &'a Origins),
}

impl Comparison<'_> {
    /// The export may have more than the import.
    pub fn interfaces(&mut self, wanted: &Interface, found: &Interface) -> Compared {
        for (name, function) in &wanted.functions {
            let compared = match found.functions.get(name) {
                Some(export) => self.functions(function, export),
                None => differ("not exported", SAME_WIT),
            };
            within(compared, || format!("the function `{name}`"))?;
        }
        for (name, resource) in &wanted.resources {
            let compared = match found.resources.get(name) {
                _ if self.importer.get(*resource) == Some(Origin::Host) => Ok(()),
                Some(export) => self.resources(*resource, *export),
                None => differ("not exported", SAME_WIT),
            };
            within(compared, || format!("the resource `{name}`"))?;
        }
        Ok(())
    }

    /// Either may be `async` without the other.
    pub fn functions(&mut self, wanted: &ComponentFunc, found: &ComponentFunc) -> Compared {
        self.signatures(wanted.params().collect(), wanted.results().next(), found)
    }

    /// `wanted` has a member's name before the parameters of `found`, and a `result` around its result.
    pub fn dispatch(&mut self, wanted: &ComponentFunc, found: &ComponentFunc) -> Compared {
        let result = wanted.results().next().and_then(|it| if let Type::Result(it) = it { it.ok() } else { None });
        self.signatures(wanted.params().skip(1).collect(), result, found)
    }

    /// Parameters go by position.
    fn signatures(&mut self, params: Vec<(&str, Type)>, result: Option<Type>, found: &ComponentFunc) -> Compared {
        let count = |count| format!("taking {count} parameter(s)");
        same(count(params.len()), count(found.params().len()))?;
        for ((name, wanted), (_, found)) in params.into_iter().zip(found.params()) {
            within(self.types(&wanted, &found), || format!("the parameter `{name}`"))?;
        }
        within(self.payloads(result, found.results().next()), || "the result".to_owned())
    }

    fn payloads(&mut self, wanted: Option<Type>, found: Option<Type>) -> Compared {
        let describe = |payload: &Option<Type>| payload.as_ref().map_or("nothing".into(), outline);
        match (&wanted, &found) {
            (Some(wanted), Some(found)) => self.types(wanted, found),
            _ => same(describe(&wanted), describe(&found)),
        }
    }

    fn types(&mut self, wanted: &Type, found: &Type) -> Compared {
        same(outline(wanted), outline(found))?;
        match (wanted, found) {
            (Type::List(a), Type::List(b)) => within(self.types(&a.ty(), &b.ty()), || "an element".to_owned()),
            (Type::Option(a), Type::Option(b)) => within(self.types(&a.ty(), &b.ty()), || "the `some` case".to_owned()),
            (Type::Result(a), Type::Result(b)) => {
                within(self.payloads(a.ok(), b.ok()), || "the `ok` case".to_owned())?;
                within(self.payloads(a.err(), b.err()), || "the error".to_owned())
            }
            (Type::Record(a), Type::Record(b)) => (a.fields().zip(b.fields()))
                .try_for_each(|(a, b)| within(self.types(&a.ty, &b.ty), || format!("the field `{}`", a.name))),
            (Type::Tuple(a), Type::Tuple(b)) => (a.types().zip(b.types()).enumerate())
                .try_for_each(|(index, (a, b))| within(self.types(&a, &b), || format!("item {index}"))),
            (Type::Variant(a), Type::Variant(b)) => (a.cases().zip(b.cases()))
                .try_for_each(|(a, b)| within(self.payloads(a.ty, b.ty), || format!("the case `{}`", a.name))),
            (Type::Own(a), Type::Own(b)) | (Type::Borrow(a), Type::Borrow(b)) => self.resources(*a, *b),
            (Type::Stream(_), _) => cannot_cross("a stream"),
            (Type::Future(_), _) => cannot_cross("a future"),
            (Type::Map(_) | Type::FixedLengthList(_) | Type::ErrorContext, _) => {
                cannot_cross("of an experimental type")
            }
            _ => Ok(()),
        }
    }

    fn resources(&mut self, wanted: ResourceType, found: ResourceType) -> Compared {
        let (provider, imported) = self.provider;
        let origin = imported.get(found).unwrap_or(Origin::Component(provider, found));
        match (self.importer.get(wanted), origin) {
            (Some(Origin::Host), _) | (_, Origin::Host) => cannot_cross("one of the host's resources"),
            (Some(known), _) if known != origin => differ("a different resource on each side", SAME_PROVIDER),
            (Some(_), _) => Ok(()),
            (None, _) => {
                self.importer.0.push((wanted, origin));
                Ok(())
            }
        }
    }
}

/// A type's outermost layer, with every name in it.
fn outline(ty: &Type) -> String {
    let named = |kind: &str, names: Vec<&str>| format!("`{kind} {{ {} }}`", names.join(", "));
    let word = match ty {
        Type::Record(record) => return named("record", record.fields().map(|field| field.name).collect()),
        Type::Variant(variant) => return named("variant", variant.cases().map(|case| case.name).collect()),
        Type::Enum(cases) => return named("enum", cases.names().collect()),
        Type::Flags(flags) => return named("flags", flags.names().collect()),
        Type::Tuple(tuple) => return format!("a `tuple` of {}", tuple.types().len()),
        Type::Bool => "bool",
        Type::S8 => "s8",
        Type::U8 => "u8",
        Type::S16 => "s16",
        Type::U16 => "u16",
        Type::S32 => "s32",
        Type::U32 => "u32",
        Type::S64 => "s64",
        Type::U64 => "u64",
        Type::Float32 => "f32",
        Type::Float64 => "f64",
        Type::Char => "char",
        Type::String => "string",
        Type::List(_) => "list",
        Type::FixedLengthList(_) => "list<_, N>",
        Type::Map(_) => "map",
        Type::Option(_) => "option",
        Type::Result(_) => "result",
        Type::Own(_) => "own",
        Type::Borrow(_) => "borrow",
        Type::Future(_) => "future",
        Type::Stream(_) => "stream",
        Type::ErrorContext => "error-context",
    };
    format!("`{word}`")
}
