//! Stubs in Python. Modules are named as guests/python/cotillion/tools/world.py names them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};

use super::world::{Definition, Interface, Signature, Ty, World};
use super::{comment, escape, join, try_join};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except finally \
    for from global if import in is lambda nonlocal not or pass raise return try while with yield";

struct Writer<'a> {
    world: &'a World<'a>,
    imports: RefCell<BTreeSet<String>>,
}

pub fn stubs(world: &World<'_>) -> String {
    let writer = Writer { world, imports: RefCell::default() };
    let classes = world.exports.iter().map(|export| {
        let (name, about) = match &export.interface {
            Some(it) => (camel(&writer.module_name(it)), format!("The export {}", it.id)),
            None => ("WitWorld".to_owned(), "The functions that the world itself exports".to_owned()),
        };
        let methods: String = export.functions.iter().map(|it| writer.method(it)).collect();
        format!("\n\nclass {name}:\n    \"\"\"{about}.\"\"\"\n{methods}")
    });
    let classes: String = classes.collect();
    // A method may have the name of a module that a later annotation uses.
    format!("from __future__ import annotations\n\n{}{classes}", writer.imports.take().into_iter().collect::<String>())
}

fn ident(name: &str) -> String {
    escape(name.to_snake_case(), KEYWORDS)
}

fn camel(name: &str) -> String {
    escape(name.to_upper_camel_case(), KEYWORDS)
}

impl Writer<'_> {
    fn module_name(&self, own: &Interface) -> String {
        let all = self.world.interfaces.iter();
        let namesakes: Vec<_> =
            all.filter(|it| (&it.name, it.is_exported) == (&own.name, own.is_exported) && *it != own).collect();
        match &*own.id {
            "cotillion:lifecycle/types@0.1.0" => "cotillion_types".to_owned(),
            "wasi:http/types@0.2.6" => "http_types".to_owned(),
            id if namesakes.iter().any(|it| it.package == own.package) => ident(id),
            id if !namesakes.is_empty() => ident(id.split('@').next().unwrap_or(id)),
            _ => ident(&own.name),
        }
    }

    fn module(&self, interface: &Option<Interface>) -> String {
        let Some(it) = interface else { return self.import("", "wit_world", "wit_world") };
        // The types of one that is both are among the imports.
        let it = self.world.interfaces.iter().rfind(|other| other.id == it.id).unwrap_or(it);
        let package = if it.is_exported { "wit_world.exports" } else { "wit_world.imports" };
        self.import(package, &self.module_name(it), &ident(&self.world.alias(it)))
    }

    fn import(&self, from: &str, name: &str, alias: &str) -> String {
        let from = if from.is_empty() { String::new() } else { format!("from {from} ") };
        let renamed = if name == alias { String::new() } else { format!(" as {alias}") };
        self.imports.borrow_mut().insert(format!("{from}import {name}{renamed}\n"));
        alias.to_owned()
    }

    fn helper(&self, name: &str) -> String {
        self.import("componentize_py_types", name, name)
    }

    fn method(&self, Signature { function, params, result }: &Signature<'_>) -> String {
        // An export returns the value of its result, and raises the error.
        let result = if let Some(Ty::Result(ok, _)) = result { ok.as_deref() } else { result.as_ref() };
        let body = match result.map(|it| self.value(it)) {
            Some(Some(value)) => format!("return {value}"),
            Some(None) => "raise NotImplementedError".to_owned(),
            None => "pass".to_owned(),
        };
        // A parameter must not hide a module from the body.
        let param = |name| {
            Some(ident(name))
                .filter(|it| !body.contains(&format!("{it}.")) && it != "self")
                .unwrap_or(ident(name) + "_")
        };
        let params: String =
            params.iter().map(|(name, ty)| format!(", {}: {}", param(name), self.ty(Some(ty)))).collect();
        let (docs, name) = (comment(function, "        #"), ident(&function.name));
        format!("\n    def {name}(self{params}) -> {}:\n{docs}        {body}\n", self.ty(result))
    }

    fn ty(&self, ty: Option<&Ty>) -> String {
        match ty {
            None => "None".to_owned(),
            Some(Ty::Bool) => "bool".to_owned(),
            Some(Ty::Number(name)) => if name.starts_with('f') { "float" } else { "int" }.to_owned(),
            Some(Ty::Char | Ty::String) => "str".to_owned(),
            Some(Ty::List(item)) if matches!(**item, Ty::Number("u8" | "s8")) => "bytes".to_owned(),
            Some(Ty::List(item)) => format!("list[{}]", self.ty(Some(item))),
            Some(Ty::Option(item)) if matches!(**item, Ty::Option(_)) => {
                format!("{}[{}] | None", self.helper("Some"), self.ty(Some(item)))
            }
            Some(Ty::Option(item)) => format!("{} | None", self.ty(Some(item))),
            Some(Ty::Result(ok, error)) => {
                format!("{}[{}, {}]", self.helper("Result"), self.ty(ok.as_deref()), self.ty(error.as_deref()))
            }
            Some(Ty::Tuple(items)) => format!("tuple[{}]", join(items, |it| self.ty(Some(it)))),
            Some(Ty::Named(owner, name, _)) => format!("{}.{}", self.module(owner), camel(name)),
        }
    }

    fn value(&self, ty: &Ty) -> Option<String> {
        let payload =
            |ty: &Option<Box<Ty>>, absent: &str| ty.as_ref().map_or(Some(absent.to_owned()), |it| self.value(it));
        Some(match ty {
            Ty::Bool => "False".to_owned(),
            Ty::Number(name) => if name.starts_with('f') { "0.0" } else { "0" }.to_owned(),
            Ty::Char => r#""\0""#.to_owned(),
            Ty::String => r#""""#.to_owned(),
            Ty::List(item) => if matches!(**item, Ty::Number("u8" | "s8")) { r#"b"""# } else { "[]" }.to_owned(),
            Ty::Option(_) => "None".to_owned(),
            Ty::Result(ok, _) => format!("{}({})", self.helper("Ok"), payload(ok, "None")?),
            Ty::Tuple(items) => {
                format!("({}{})", try_join(items, |it| self.value(it))?, if items.len() == 1 { "," } else { "" })
            }
            Ty::Named(.., definition) => match (self.ty(Some(ty)), definition) {
                (class, Definition::Record(fields)) => {
                    format!(
                        "{class}({})",
                        try_join(fields, |(name, it)| Some(format!("{}={}", ident(name), self.value(it)?)))?
                    )
                }
                (class, Definition::Variant(_, case, it)) => format!("{class}_{}({})", camel(case), payload(it, "")?),
                (class, Definition::Enum(case)) => format!("{class}.{}", case.to_shouty_snake_case()),
                (class, Definition::Flags) => format!("{class}(0)"),
                (_, Definition::Resource { .. }) => return None,
            },
        })
    }
}
