//! Stubs in Go, for the bindings of wit-bindgen 0.51.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use anyhow::ensure;
use heck::{ToLowerCamelCase, ToUpperCamelCase};

use super::world::{Definition, Interface, Signature, Ty, World};
use super::{comment, escape, join, try_join};

const KEYWORDS: &str = "break case chan const continue default defer else fallthrough false for func go goto if import \
    interface map nil package range return select struct switch type var wit";

struct Writer<'a> {
    world: &'a World<'a>,
    /// The name of each package, by its path.
    imports: RefCell<BTreeMap<String, String>>,
}

pub fn stubs(world: &World<'_>) -> anyhow::Result<String> {
    let (writer, mut names) = (Writer { world, imports: RefCell::default() }, HashSet::new());
    let mut functions = String::new();
    for signature in world.exports.iter().flat_map(|export| &export.functions) {
        let name = &signature.function.name;
        ensure!(names.insert(name), "two exports have a function `{name}`, and in Go all exports share one package");
        functions += &writer.function(signature);
    }
    let imports: String = writer.imports.take().iter().map(|(path, name)| format!("\t{name} \"{path}\"\n")).collect();
    let imports = if imports.is_empty() { imports } else { format!("\nimport (\n{imports})\n") };
    Ok(format!(
        "// Package app has a function for each function that wit/world.wit exports.\npackage app\n{imports}{functions}"
    ))
}

impl Writer<'_> {
    fn package(&self, interface: &Option<Interface>) -> String {
        let own = || "wit_world".to_owned();
        let name = escape(interface.as_ref().map_or_else(own, |it| self.world.alias(it)), KEYWORDS);
        let path = format!("wit_component/{}", interface.as_ref().map_or_else(own, Interface::flat_name));
        self.imports.borrow_mut().entry(path).or_insert(name).clone()
    }

    fn wit(&self) -> &str {
        self.imports
            .borrow_mut()
            .insert("github.com/bytecodealliance/wit-bindgen/wit_types".to_owned(), "wit".to_owned());
        "wit"
    }

    fn function(&self, Signature { function, params, result }: &Signature<'_>) -> String {
        let (returns, value) = match result {
            Some(Ty::Tuple(items)) => {
                (format!(" ({})", join(items, |it| self.ty(it))), try_join(items, |it| self.value(it)))
            }
            Some(ty) => (format!(" {}", self.ty(ty)), self.value(ty)),
            None => (String::new(), None),
        };
        let otherwise = if result.is_some() { "\tpanic(\"not implemented\")\n" } else { "" };
        let body = value.map_or(otherwise.to_owned(), |it| format!("\treturn {it}\n"));
        // A parameter must not hide a package from the body.
        let param = |name: String| if body.contains(&format!("{name}.")) { name + "_" } else { escape(name, KEYWORDS) };
        let params = join(params, |(name, ty)| format!("{} {}", param(name.to_lower_camel_case()), self.ty(ty)));
        format!(
            "\n{}func {}({params}){returns} {{\n{body}}}\n",
            comment(function, "//"),
            function.name.to_upper_camel_case()
        )
    }

    fn cases(&self, ok: &Option<Box<Ty>>, error: &Option<Box<Ty>>) -> String {
        join([ok, error], |it| it.as_ref().map_or_else(|| format!("{}.Unit", self.wit()), |it| self.ty(it)))
    }

    fn ty(&self, ty: &Ty) -> String {
        match ty {
            Ty::Bool => "bool".to_owned(),
            Ty::Number(name) => name.replace('u', "uint").replace('s', "int").replace('f', "float"),
            Ty::Char => "rune".to_owned(),
            Ty::String => "string".to_owned(),
            Ty::List(item) => format!("[]{}", self.ty(item)),
            Ty::Option(item) => format!("{}.Option[{}]", self.wit(), self.ty(item)),
            Ty::Result(ok, error) => format!("{}.Result[{}]", self.wit(), self.cases(ok, error)),
            Ty::Tuple(items) => format!("{}.Tuple{}[{}]", self.wit(), items.len(), join(items, |it| self.ty(it))),
            Ty::Named(owner, name, definition) => {
                let pointer = if matches!(definition, Definition::Resource { .. }) { "*" } else { "" };
                format!("{pointer}{}.{}", self.package(owner), name.to_upper_camel_case())
            }
        }
    }

    fn value(&self, ty: &Ty) -> Option<String> {
        Some(match ty {
            Ty::Bool => "false".to_owned(),
            Ty::Number(_) | Ty::Char | Ty::Named(.., Definition::Enum(_) | Definition::Flags) => "0".to_owned(),
            Ty::String => r#""""#.to_owned(),
            Ty::List(_) => "nil".to_owned(),
            Ty::Option(item) => format!("{}.None[{}]()", self.wit(), self.ty(item)),
            Ty::Result(ok, error) => {
                let value = ok.as_ref().map_or(Some("wit.Unit{}".to_owned()), |it| self.value(it))?;
                format!("{}.Ok[{}]({value})", self.wit(), self.cases(ok, error))
            }
            Ty::Tuple(items) => {
                let fields =
                    try_join(items.iter().enumerate(), |(at, it)| Some(format!("F{at}: {}", self.value(it)?)))?;
                format!("{}{{{fields}}}", self.ty(ty))
            }
            Ty::Named(.., Definition::Record(fields)) => {
                let fields = try_join(fields, |(name, it)| {
                    Some(format!("{}: {}", name.to_upper_camel_case(), self.value(it)?))
                })?;
                format!("{}{{{fields}}}", self.ty(ty))
            }
            Ty::Named(owner, name, Definition::Variant(_, case, payload)) => {
                let payload = try_join(payload, |it| self.value(it))?;
                format!(
                    "{}.Make{}{}({payload})",
                    self.package(owner),
                    name.to_upper_camel_case(),
                    case.to_upper_camel_case()
                )
            }
            Ty::Named(.., Definition::Resource { .. }) => return None,
        })
    }
}
