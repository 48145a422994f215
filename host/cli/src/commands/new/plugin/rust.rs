//! Stubs in Rust.

use std::cell::RefCell;
use std::collections::BTreeSet;

use heck::{ToSnakeCase, ToUpperCamelCase};

use super::world::{Definition, Interface, Signature, Ty, World};
use super::{comment, escape, join, try_join};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final \
    fn for if impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true \
    try type typeof unsafe unsized use virtual where while yield";

struct Writer<'a> {
    world: &'a World<'a>,
    uses: RefCell<BTreeSet<String>>,
}

pub fn stubs(world: &World<'_>) -> String {
    let writer = Writer { world, uses: RefCell::default() };
    let blocks = world.exports.iter().map(|export| {
        let functions: Vec<_> = export.functions.iter().map(|it| writer.function(it)).collect();
        format!("impl {}Guest for Plugin {{\n{}}}\n\n", writer.module(&export.interface), functions.join("\n"))
    });
    let (blocks, uses) = (blocks.collect::<String>(), writer.uses.take().into_iter().collect::<String>());
    let generate = "wit_bindgen::generate!({ world: \"app\", generate_all });";
    format!(
        "{generate}\n\n{uses}{}struct Plugin;\n\n{blocks}export!(Plugin);\n",
        if uses.is_empty() { "" } else { "\n" }
    )
}

fn ident(name: &str) -> String {
    escape(name.to_snake_case(), KEYWORDS)
}

fn camel(name: &str) -> String {
    escape(name.to_upper_camel_case(), "Guest")
}

impl Writer<'_> {
    /// What goes before the names in an interface.
    fn module(&self, interface: &Option<Interface>) -> String {
        let Some(it) = interface else { return String::new() };
        let (name, root) = (ident(&it.name), if it.is_exported { "exports::" } else { "" });
        let Some([namespace, package]) = &it.package else { return format!("{root}{name}::") };
        let package = ident(&(package.to_snake_case() + it.version.as_deref().unwrap_or_default()));
        let path = format!("{root}{}::{package}::{name}", ident(namespace));
        // A short name must not be that of another interface, or of a namespace.
        if self.world.interfaces.iter().any(|other| other.package.as_ref().is_some_and(|[its, _]| *its == it.name))
            || ident(&self.world.alias(it)) != name
        {
            return path + "::";
        }
        self.uses.borrow_mut().insert(format!("use {path};\n"));
        name + "::"
    }

    fn function(&self, Signature { function, params, result }: &Signature<'_>) -> String {
        let returns = result.as_ref().map(|it| format!(" -> {}", self.ty(it))).unwrap_or_default();
        let value = result.as_ref().map(|it| self.value(it).unwrap_or_else(|| "todo!()".to_owned()));
        let unused = params.iter().map(|(name, _)| format!("let _ = {};", ident(name)));
        format!(
            "{}    fn {}({}){returns} {{\n{}    }}\n",
            comment(function, "    //"),
            ident(&function.name),
            join(params, |(name, ty)| format!("{}: {}", ident(name), self.ty(ty))),
            unused.chain(value).map(|line| format!("        {line}\n")).collect::<String>()
        )
    }

    fn ty(&self, ty: &Ty) -> String {
        let or_unit = |ty: &Option<Box<Ty>>| ty.as_ref().map_or("()".to_owned(), |it| self.ty(it));
        match ty {
            Ty::Bool => "bool".to_owned(),
            Ty::Number(name) => name.replace('s', "i"),
            Ty::Char => "char".to_owned(),
            Ty::String => "String".to_owned(),
            Ty::List(item) => format!("Vec<{}>", self.ty(item)),
            Ty::Option(item) => format!("Option<{}>", self.ty(item)),
            Ty::Result(ok, error) => format!("Result<{}, {}>", or_unit(ok), or_unit(error)),
            Ty::Tuple(items) => {
                format!("({}{})", join(items, |it| self.ty(it)), if items.len() == 1 { "," } else { "" })
            }
            Ty::Named(owner, name, definition) => {
                let is_borrowed = matches!(definition, Definition::Resource { is_borrowed: true });
                format!("{}{}{}", if is_borrowed { "&" } else { "" }, self.module(owner), camel(name))
            }
        }
    }

    fn value(&self, ty: &Ty) -> Option<String> {
        Some(match ty {
            Ty::Bool => "false".to_owned(),
            Ty::Number(name) => if name.starts_with('f') { "0.0" } else { "0" }.to_owned(),
            Ty::Char => r"'\0'".to_owned(),
            Ty::String => "String::new()".to_owned(),
            Ty::List(_) => "Vec::new()".to_owned(),
            Ty::Option(_) => "None".to_owned(),
            Ty::Result(ok, _) => format!("Ok({})", ok.as_ref().map_or(Some("()".to_owned()), |it| self.value(it))?),
            Ty::Tuple(items) => {
                format!("({}{})", try_join(items, |it| self.value(it))?, if items.len() == 1 { "," } else { "" })
            }
            Ty::Named(.., Definition::Record(fields)) => {
                let fields = try_join(fields, |(name, it)| Some(format!("{}: {}", ident(name), self.value(it)?)))?;
                format!("{} {{ {fields} }}", self.ty(ty))
            }
            Ty::Named(.., Definition::Variant(_, case, Some(it))) => {
                format!("{}::{}({})", self.ty(ty), case.to_upper_camel_case(), self.value(it)?)
            }
            Ty::Named(.., Definition::Variant(_, case, None) | Definition::Enum(case)) => {
                format!("{}::{}", self.ty(ty), case.to_upper_camel_case())
            }
            Ty::Named(.., Definition::Flags) => format!("{}::empty()", self.ty(ty)),
            Ty::Named(.., Definition::Resource { .. }) => return None,
        })
    }
}
