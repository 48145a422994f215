//! A world's exports, in the few terms that the stubs of every language need.

use anyhow::{Context, bail, ensure};
use heck::ToSnakeCase;
use wit_parser::{Function, Handle, InterfaceId, Resolve, Type, TypeDefKind, TypeOwner, WorldId, WorldItem, WorldKey};

pub struct World<'a> {
    pub resolve: &'a Resolve,
    /// Such as `local:app/app`.
    pub id: String,
    /// Every interface that it imports or exports.
    pub interfaces: Vec<Interface>,
    pub exports: Vec<Export<'a>>,
}

#[derive(Clone, PartialEq)]
pub struct Interface {
    key: InterfaceId,
    /// Such as `acme:shop/hook@1.0.0`.
    pub id: String,
    pub name: String,
    /// The namespace and the name of its package, unless the world itself defines it.
    pub package: Option<[String; 2]>,
    /// That of its package, in snake case, if there are several.
    pub version: Option<String>,
    pub is_exported: bool,
}

pub struct Export<'a> {
    /// `None` for the functions that the world exports outside any.
    pub interface: Option<Interface>,
    pub functions: Vec<Signature<'a>>,
}

pub struct Signature<'a> {
    pub function: &'a Function,
    pub params: Vec<(&'a str, Ty)>,
    pub result: Option<Ty>,
}

/// A type with its aliases followed.
pub enum Ty {
    Bool,
    /// Such as `u8` or `f64`.
    Number(&'static str),
    Char,
    String,
    List(Box<Ty>),
    Option(Box<Ty>),
    Result(Option<Box<Ty>>, Option<Box<Ty>>),
    Tuple(Vec<Ty>),
    /// Its interface, unless the world defines it, and its name.
    Named(Option<Interface>, String, Definition),
}

pub enum Definition {
    Record(Vec<(String, Ty)>),
    /// Only the case that a stub returns: its place, its name and its payload.
    Variant(usize, String, Option<Box<Ty>>),
    /// Only its first case.
    Enum(String),
    Flags,
    Resource {
        is_borrowed: bool,
    },
}

const BY_HAND: &str = "make a project without --wit, and add this export by hand";

impl Interface {
    /// Such as `acme_shop_hook`, which is what wit-bindgen calls it in C and in Go.
    pub fn flat_name(&self) -> String {
        let words = self.package.iter().flatten().chain(&self.version).chain([&self.name]);
        words.map(|it| it.to_snake_case()).collect::<Vec<_>>().join("_")
    }
}

impl<'a> World<'a> {
    pub fn new(resolve: &'a Resolve, id: WorldId) -> anyhow::Result<Self> {
        let source = &resolve.worlds[id];
        let items = source.exports.iter().map(|it| (it, true)).chain(source.imports.iter().map(|it| (it, false)));
        let interfaces = items.filter_map(|((key, item), is_exported)| {
            let &WorldItem::Interface { id, .. } = item else { return None };
            let own = &resolve.interfaces[id];
            let package =
                own.package.filter(|_| matches!(key, WorldKey::Interface(_))).map(|it| &resolve.packages[it].name);
            let version = package.and_then(|own| {
                let mut all = resolve.packages.iter().map(|(_, it)| &it.name);
                all.any(|it| (&it.namespace, &it.name) == (&own.namespace, &own.name) && it != own).then_some(())?;
                Some(own.version.as_ref()?.to_string().to_snake_case())
            });
            let (package, full) =
                (package.map(|it| [it.namespace.clone(), it.name.clone()]), resolve.name_world_key(key));
            let name = own.name.clone().filter(|_| package.is_some()).unwrap_or_else(|| full.clone());
            Some(Interface { key: id, id: full, name, package, version, is_exported })
        });
        let id = resolve.id_of_name(source.package.context("the world has no package")?, &source.name);
        let mut world = Self { resolve, id, interfaces: interfaces.collect(), exports: Vec::new() };

        let loose =
            source.exports.values().filter_map(|it| if let WorldItem::Function(it) = it { Some(it) } else { None });
        let exported = world.interfaces.iter().filter(|it| it.is_exported);
        let all = exported.map(|it| (Some(it.clone()), resolve.interfaces[it.key].functions.values().collect()));
        for (interface, functions) in all.chain([(None, loose.collect::<Vec<_>>())]).collect::<Vec<_>>() {
            let signature = |it: &'a Function| {
                world.signature(it).with_context(|| format!("cannot write a stub for `{}`", it.name))
            };
            let functions = functions.into_iter().map(signature).collect::<anyhow::Result<Vec<_>>>()?;
            world.exports.extend((!functions.is_empty()).then_some(Export { interface, functions }));
        }
        ensure!(!world.exports.is_empty(), "that world exports no function: name the one that a plugin implements");
        Ok(world)
    }

    /// A name for an interface that no other has.
    pub fn alias(&self, interface: &Interface) -> String {
        let has_namesake = self.interfaces.iter().any(|it| it.name == interface.name && it.key != interface.key);
        if has_namesake { interface.flat_name() } else { interface.name.to_snake_case() }
    }

    fn signature(&self, function: &'a Function) -> anyhow::Result<Signature<'a>> {
        ensure!(function.kind.resource().is_none(), "a member of a set cannot export a resource; {BY_HAND}");
        ensure!(!function.kind.is_async(), "it is async; {BY_HAND}");
        let params =
            function.params.iter().map(|it| Ok((&*it.name, self.ty(&it.ty)?))).collect::<anyhow::Result<_>>()?;
        Ok(Signature { function, params, result: function.result.as_ref().map(|it| self.ty(it)).transpose()? })
    }

    pub fn ty(&self, ty: &Type) -> anyhow::Result<Ty> {
        let boxed = |ty: &Option<Type>| ty.as_ref().map(|it| self.ty(it).map(Box::new)).transpose();
        let definition = match ty {
            Type::Id(id) => &self.resolve.types[*id],
            Type::Bool => return Ok(Ty::Bool),
            Type::Char => return Ok(Ty::Char),
            Type::String => return Ok(Ty::String),
            number => {
                use Type::*;
                let names = ["u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f32", "f64"];
                let place = [U8, U16, U32, U64, S8, S16, S32, S64, F32, F64].iter().position(|it| it == number);
                return Ok(Ty::Number(names[place.with_context(|| format!("it has an error-context; {BY_HAND}"))?]));
            }
        };
        let owner = self.interfaces.iter().find(|it| definition.owner == TypeOwner::Interface(it.key));
        let named = |it| Ty::Named(owner.cloned(), definition.name.clone().unwrap_or_default(), it);
        Ok(match &definition.kind {
            TypeDefKind::Type(it) => self.ty(it)?,
            TypeDefKind::List(it) => Ty::List(self.ty(it)?.into()),
            TypeDefKind::Option(it) => Ty::Option(self.ty(it)?.into()),
            TypeDefKind::Result(it) => Ty::Result(boxed(&it.ok)?, boxed(&it.err)?),
            TypeDefKind::Tuple(it) => Ty::Tuple(it.types.iter().map(|it| self.ty(it)).collect::<Result<_, _>>()?),
            TypeDefKind::Record(it) => {
                let fields = it.fields.iter().map(|it| Ok((it.name.clone(), self.ty(&it.ty)?)));
                named(Definition::Record(fields.collect::<anyhow::Result<_>>()?))
            }
            TypeDefKind::Variant(it) => {
                // A worker whose stub said anything else would be called for ever.
                let is_work = owner.is_some_and(|it| it.id.starts_with("cotillion:lifecycle/worker"));
                let place = it.cases.iter().position(|it| is_work && it.name == "done").unwrap_or(0);
                named(Definition::Variant(place, it.cases[place].name.clone(), boxed(&it.cases[place].ty)?))
            }
            TypeDefKind::Enum(it) => named(Definition::Enum(it.cases[0].name.clone())),
            TypeDefKind::Flags(_) => named(Definition::Flags),
            TypeDefKind::Resource if !owner.is_some_and(|it| it.is_exported) => {
                named(Definition::Resource { is_borrowed: false })
            }
            TypeDefKind::Handle(Handle::Own(it)) => self.ty(&Type::Id(*it))?,
            TypeDefKind::Handle(Handle::Borrow(it)) => match self.ty(&Type::Id(*it))? {
                Ty::Named(owner, name, _) => Ty::Named(owner, name, Definition::Resource { is_borrowed: true }),
                other => other,
            },
            other => bail!("it has a {} of its own; {BY_HAND}", other.as_str()),
        })
    }
}
